"""The farm is in test_ray.py, beside its cluster."""

import os
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from postgres import query
from support import ROOT, eventually, make_repository

# Not Ward: it only writes a log where Ward does.
STAND_IN = (
    '#!/bin/sh\nmkdir -p ~/.ward/audit && echo "{\\"argv\\": \\"$*\\"}" >~/.ward/audit/app.jsonl && exec make "$2"\n'
)


@pytest.fixture
def chat(folder, python, serve):
    for name in ("app", "private"):
        make_repository(folder / "git" / name, {"Makefile": "test:\n\t@printf 'tested \\033[2J\\n'\n"})
    (folder / "ward/bin").mkdir(parents=True)
    (folder / "ward/bin/ward").write_text(STAND_IN)
    (folder / "ward/bin/ward").chmod(0o755)
    policy = (ROOT / "examples/ward_bot/policy.toml").read_text()
    for theirs, ours in {"uid = 990": "uid = 0", "/srv/git": f"{folder}/git", "/opt/ward": f"{folder}/ward"}.items():
        policy = policy.replace(theirs, ours)
    server = serve(policy=policy)

    def send(*messages):
        bot = python(ROOT / "examples/ward_bot/bot.py", "--socket", server.socket, "--repositories", "git")
        replies = bot.communicate("".join(f"{message}\n" for message in messages))[0]
        assert bot.returncode == 0
        return sorted(replies.splitlines()), server.audit()

    return send


def test_the_bot_serves_two_requesters_and_is_denied_for_a_third(chat):
    (a, b, c), trail = chat("team-a test app", "team-b test app main", "team-c test app")
    assert c == "team-c: refused: the policy grants 'team-c' nothing"
    assert {event["caller"] for event in trail} == {"bot"}
    assert [event["event"] for event in trail if event["principal"] == "team-c"] == ["denied"]
    for requester, reply in (("team-a", a), ("team-b", b)):
        own = [event for event in trail if event["principal"] == requester]
        assert [event["event"] for event in own] == ["submitted", "started", "ended"]
        assert reply.startswith(f"{requester}: test passed at ")
        assert reply.endswith(f"job {own[0]['job']}, 0 files kept: tested \\x1b[2J")


def test_each_requester_has_only_their_own_grants(chat):
    replies, trail = chat("team-b test private", "team-b ward-test app", "team-a test ../ward", "bot test app", "hello")
    assert [reply.split(": ")[1] for reply in replies[:-1]] == ["refused"] * 4
    assert [event["event"] for event in trail] == ["denied"] * 4


def test_the_ward_verb_mounts_its_program_and_collects_its_log(chat):
    [reply], trail = chat("team-a ward-test app")
    assert "passed" in reply
    assert Path("evidence", trail[0]["job"], "_home/.ward/audit/app.jsonl").read_text() == '{"argv": "exec test"}\n'


def test_the_workflow_tests_through_workers_and_survives_a_kill(fence, folder, python, url, worker):
    make_repository(folder / "app", {"Makefile": "test:\n\t-sleep 999\n\techo '<testsuite/>' >report.xml\n"})
    worker()

    def start(run="7"):
        environment = os.environ | {"ENTOMB_DATABASE_URL": url}
        return python(ROOT / "examples/workflow/workflow.py", "app", "--run", run, env=environment)

    first = start()
    [sleeper] = eventually(lambda: fence.named("sleep"))
    first.kill()
    commit = subprocess.check_output(["git", "-C", "app", "rev-parse", "HEAD"], text=True).strip()
    make_repository(folder / "app", {"Makefile": "test:\n\tfalse\n"})
    second = start()
    os.kill(sleeper, signal.SIGKILL)
    verdict, report = second.communicate()[0].splitlines()
    assert (second.returncode, verdict.split(",")[0], report) == (
        0,
        f"passed at {commit}",
        "report: results/report.xml",
    )
    assert Path("results/report.xml").read_text() == "<testsuite/>\n"
    assert query(url, "SELECT key FROM entomb_jobs ORDER BY number") == [("7/checkout",), ("7/test",)]

    make_repository(folder / "app", {"Makefile": "test:\n\techo new >report.xml\n"})
    assert start(run="8").wait() == 0
    assert Path("results/report.xml").read_text() == "new\n"


@pytest.mark.parametrize("problem", ["sum", "factors", "guess"])
def test_the_judge_gives_each_submission_the_verdict_that_it_is_named_for(folder, python, serve, problem):
    judge = shutil.copytree(ROOT / "examples/judge", folder / "judge")
    policy = (judge / "policy.toml").read_text().replace("uid = 990", "uid = 0").replace("/srv/judge", str(judge))
    submissions = sorted(judge.glob(f"problems/{problem}/submissions/*"))
    assert {path.suffix for path in submissions} == {".cpp", ".java", ".py"}
    server = serve(policy=policy)
    verdicts = python(judge / "judge.py", "--socket", server.socket, judge / "problems" / problem, *submissions)
    assert verdicts.communicate()[0].splitlines() == [f"{path.stem} {path.name!r}" for path in submissions]


def test_the_judge_follows_a_packages_flags_and_names_what_it_cannot_judge(folder, python, serve):
    files = {
        "problem.yaml": "validator_flags: float_tolerance 0.01",
        "data/secret/group/1.in": "",
        "data/secret/group/1.ans": "Yes 1.0\n",
        "near.py": "print('YES', 1.001)",
        "far.py": "print('Yes', 1.1)",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    server = serve()

    def judge():
        arguments = ["--socket", server.socket, ".", "near.py", "far.py"]
        return python(ROOT / "examples/judge/judge.py", *arguments, stderr=subprocess.STDOUT).communicate()[0]

    assert judge() == "accepted 'near.py'\nwrong_answer 'far.py'\n"
    Path("data/secret/testdata.yaml").write_text("output_validator_flags: case_sensitive")
    assert judge() == "wrong_answer 'near.py'\nwrong_answer 'far.py'\n"
    Path("problem.yaml").write_text("type: scoring")
    assert judge() == "judge: . is a scoring problem, and this judge takes only pass-fail ones\n"


def test_the_agent_fixes_a_checkout_and_takes_the_diff(folder, python):
    with zipfile.ZipFile("answer-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "VALUE = 42\n")
        wheel.writestr("answer-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n")
        wheel.writestr("answer-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("answer-1.0.dist-info/RECORD", "")
    test = "import answer, app, unittest\nclass T(unittest.TestCase):\n  def test(self): assert app.X == answer.VALUE\n"
    make_repository(folder / "app", {"app.py": "X = 6 + 7\n", "test_app.py": test})
    agent = python(ROOT / "examples/agent/agent.py", "app", wheel.filename, "app.py", "6 + 7", "6 * 7")
    assert agent.communicate()[0].splitlines() == [
        "make a virtualenv: exited 0",
        "install the wheel: exited 0",
        "test: exited 1",
        "test again: exited 0",
        "fetch from the server: exited 0",
        "hang: wall_limit",
        "run out of memory: memory_limit",
        "fetch again: exited 0",
        "the server has the edit: True",
        "the diff: results/changes.patch",
    ]
    subprocess.run(["git", "-C", "app", "apply", "../results/changes.patch"], check=True)
    assert subprocess.check_output(["git", "-C", "app", "status", "--short"]) == b" M app.py\n"
    assert Path("app/app.py").read_text() == "X = 6 * 7\n"


def test_eight_rollouts_pass_or_fail_by_their_own_patches(folder, python):
    test = "import app, unittest\nclass T(unittest.TestCase):\n  def test(self): assert app.X == 42\n"
    make_repository(folder / "app", {"app.py": "X = 0\n", "test_app.py": test})
    values = ["42", "41", "6 * 7", "6 + 7", "0x2a", "1 / 0", "__import__('os').abort()", "int('42')"]
    for number, value in enumerate(values):
        Path(f"{number}.patch").write_text(f"--- a/app.py\n+++ b/app.py\n@@ -1 +1 @@\n-X = 0\n+X = {value}\n")
    rollouts = python(ROOT / "examples/rollouts/rollouts.py", "app", *(f"{number}.patch" for number in range(8)))
    outcomes = ["passes", "fails", "passes", "fails", "passes", "fails", "fails", "passes"]
    assert rollouts.communicate()[0].splitlines() == [f"{n}.patch {outcome}" for n, outcome in enumerate(outcomes)]
