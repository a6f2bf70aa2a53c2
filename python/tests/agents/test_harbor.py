"""Whole trials, as Harbor runs them."""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harbor_support import ENVIRONMENT, make_task, reward, rewards_of_job, started, store_base_image, trial

from support import PROGRAM, asynchronous, eventually

SMALL = "[environment]\nstorage_mb = 16"


@pytest.fixture(autouse=True)
def base(folder, monkeypatch):
    monkeypatch.setenv("HARBOR_TELEMETRY", "off")
    monkeypatch.setenv("HOME", str(folder))
    store_base_image()


@pytest.fixture
def harbor_run(python):
    def start(job, *flags, **options):
        command = ["run", "-e", ENVIRONMENT, "-p", "task", "-o", "jobs", "--job-name", job, "--quiet", *flags]
        return python("-m", "harbor.cli.main", *command, **options)

    return start


def log_of(result, path):
    return Path("trials", result.trial_name, path).read_text()


def stored_images():
    return [json.loads(line)["name"] for line in subprocess.check_output([PROGRAM, "image", "ls", "--json"]).split()]


def test_runs_at_once_and_later_ones_share_a_build(harbor_run):
    dockerfile = "FROM base\nWORKDIR /app\nRUN cat /proc/sys/kernel/random/uuid >built\n"
    task = make_task(dockerfile=dockerfile, solve="cat built; touch done", check="test -f /app/done")
    runs = [harbor_run("oracle", "-k", "4"), harbor_run("nop", "-a", "nop")]
    assert [run.wait() for run in runs] == [0, 0]
    assert (rewards_of_job("jobs/oracle"), rewards_of_job("jobs/nop")) == ([1] * 4, [0])
    assert stored_images() == ["base"]

    later = asyncio.run(trial(task, delete=False))
    assert {file.read_text() for file in Path("jobs").glob("*/*/agent/oracle.txt")} == {
        log_of(later, "agent/oracle.txt")
    }
    assert len(stored_images()) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing(harbor_run, fence, folder, number):
    make_task(solve="trap '' TERM; echo begun; touch /written; setsid tail -f /written & tail -f /written")
    (folder / "tmp").mkdir()
    run = harbor_run("job", "-k", "2", env=os.environ | {"TMPDIR": str(folder / "tmp")}, stderr=subprocess.DEVNULL)
    assert eventually(lambda: len(fence.named("tail")) == 4)
    assert list(folder.glob("xdg/**/written"))
    run.send_signal(number)
    run.wait()
    assert eventually(lambda: not fence.processes() and not fence.job_groups())
    assert not [*folder.glob("xdg/**/written"), *(folder / "tmp").iterdir()]
    if number == signal.SIGINT:
        assert stored_images() == ["base"]
        assert [file.read_text() for file in Path("jobs").glob("*/*/agent/oracle.txt")] == ["begun\n"] * 2


@asynchronous
async def test_an_installed_agent_and_the_verifier_have_their_own_users():
    toml = "[agent]\nuser = 'agent'\n[verifier]\nenv = {ROLE = 'grader'}\n"
    check = '[ "$(stat -c %U /tmp/done) $(id -un) $ROLE" = "agent root grader" ]'
    result = await trial(make_task(toml=toml, check=check), "harbor_support:InstalledAgent")
    assert (reward(result), log_of(result, "agent/said.txt")) == (1, "agent\n")


@asynchronous
async def test_the_verifier_finds_the_server_of_an_agent_that_ran_out_of_time():
    task = make_task(
        toml="[agent]\ntimeout_sec = 0.3",
        solve="echo up >/tmp/page; httpd -p 80 -h /tmp; sleep 999",
        check="for i in $(seq 100); do wget -qO- 127.0.0.1/page && break; sleep 0.1; done | grep up",
    )
    result = await trial(task)
    assert (result.exception_info.exception_type, result.verifier_result.rewards) == (
        "AgentTimeoutError",
        {"reward": 1},
    )


@asynchronous
async def test_a_prebuilt_image_gets_the_folder_and_yields_to_a_forced_build():
    toml = "[environment]\ndocker_image = 'base'\nworkdir = '/app'"
    loose = make_task("loose", toml=toml, dockerfile=None, files={"environment/data": ""}, check="test -f data")
    both = make_task("both", toml=toml.replace("/app", "/"), dockerfile="FROM base\nRUN touch /b", check="test -f /b")
    results = await asyncio.gather(trial(loose), trial(both), trial(both, force_build=True))
    assert list(map(reward, results)) == [1, 0, 1]


COMPOSE = """
services:
  main:
    build: {context: "${CONTEXT_DIR}"}
    image: ${MAIN_IMAGE_NAME}
    environment: ["GIVEN=${WORD}", "STOLEN=${HOST_SECRET:-}"]
    depends_on: {web: {condition: service_healthy}}
  web:
    image: base
    command: sh -c 'echo $WORD >/tmp/page; httpd -f -p 80 -h /tmp'
    healthcheck: {test: wget -qO- 127.0.0.1/page, interval: 50ms, retries: 200}
"""
SEPARATE_VERIFIER = """
artifacts = ["/out", {source = "/tmp/evidence", service = "web"}]
[environment]
network_mode = "no-network"
env = {WORD = "hello"}
[verifier]
environment_mode = "separate"
collect = [{service = "web", command = "hostname >/tmp/evidence"}]
"""


@asynchronous
async def test_a_separate_verifier_grades_what_the_services_left(monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "secret")
    task = make_task(
        toml=SEPARATE_VERIFIER,
        solve="mkdir /out; cd /out; echo $(wget -qO- web/page) $GIVEN $STOLEN >got; chmod 600 got; ln -s got link",
        check="echo $(cat /out/link /tmp/evidence; stat -c %a /out/got) | grep -x 'hello hello web 600'",
        files={"environment/docker-compose.yaml": COMPOSE, "tests/Dockerfile": "FROM base\nCOPY . /tests"},
    )
    assert reward(await trial(task)) == 1


@asynchronous
async def test_a_writable_bind_is_a_private_copy():
    files = {
        "environment/docker-compose.yaml": "services: {main: {volumes: ['./list:/app/list']}}",
        "environment/list": "given\n",
    }
    task = make_task(files=files, solve="echo added >>/app/list", check="echo $(cat /app/list) | grep -x 'given added'")
    assert (reward(await trial(task)), (task / "environment/list").read_text()) == (1, "given\n")


@asynchronous
async def test_a_migrated_task_may_name_limits_that_it_does_not_set():
    text = "services: {main: {deploy: {resources: {limits: {cpus: '${CPUS}', memory: '${MEMORY}'}}}}}"
    assert reward(await trial(make_task(files={"environment/docker-compose.yaml": text}, check="true"))) == 1


@asynchronous
async def test_a_tasks_link_does_not_choose_what_is_read_of_the_host():
    task = make_task(toml="[environment]\ndocker_image = 'base'", dockerfile=None, files={"environment/secret": ""})
    (task / "environment").symlink_to((task / "environment").rename("outside").absolute())
    assert "leads out of the task" in (await trial(task)).exception_info.exception_message


@asynchronous
async def test_the_agents_logs_stay_its_own_files():
    solve = """umask 077; echo answer >/logs/agent/answer; mkfifo /tmp/asked /tmp/done
(cat /tmp/asked; echo >/tmp/done) >>/logs/agent/server.log 2>&1 &"""
    check = "echo served >/tmp/asked; cat /tmp/done /logs/agent/answer && grep served /logs/agent/server.log"
    assert reward(await trial(make_task(dockerfile="FROM base\nUSER agent\n", solve=solve, check=check))) == 1


LATE = "echo late | tee -a /logs/agent/{log,secret} /logs/artifacts/report"


@pytest.mark.parametrize("ending", ["true", "sleep 999"])
@asynchronous
async def test_what_is_logged_after_the_agents_phase_reaches_the_host(ending):
    task = make_task(toml="[verifier]\ntimeout_sec = 3", solve="echo early >/logs/agent/log", check=f"{LATE}; {ending}")
    result = await trial(task, exclude_logs=["secret"])
    assert log_of(result, "agent/log") == "early\nlate\n"
    assert [file.read_text() for file in Path("trials").rglob("report")] == ["late\n"]
    assert not list(Path("trials").rglob("secret"))


@asynchronous
async def test_each_step_gets_its_own_late_logs():
    files = {f"steps/{step}/instruction.md": "go" for step in ("one", "two")}
    toml = "[[steps]]\nname = 'one'\n[[steps]]\nname = 'two'"
    result = await trial(make_task(toml=toml, solve="echo early >/logs/agent/log", check=LATE, files=files))
    assert reward(result) == 1
    assert {file.parts[2:]: file.read_text() for file in Path("trials").rglob("log")} == {
        ("steps", step, "agent", "log"): "early\nlate\n" for step in ("one", "two")
    }


@asynchronous
async def test_fetching_logs_again_spares_what_the_host_has_written(folder):
    mounts = [{"type": "bind", "source": str(folder / "copy"), "target": "/logs/agent"}]
    async with started(make_task(), auto_mounts=mounts) as environment:
        await environment.exec("echo early | tee /logs/agent/{log,edited}")
        await environment.download_dir("/logs/agent", "copy")
        Path("copy/edited").write_text("the host's")
        await environment.exec("echo late | tee -a /logs/agent/{log,edited}")
    assert (Path("copy/log").read_text(), Path("copy/edited").read_text()) == ("early\nlate\n", "the host's")


@pytest.mark.parametrize(
    ("hog", "phase"), [("/tmp/large", "solve"), ("/logs/agent/large", "solve"), ("/tmp/large", "check")]
)
@asynchronous
async def test_a_trial_that_passes_its_storage_ends_and_keeps_its_logs(hog, phase):
    solve = "echo solved; echo made | tee /logs/{artifacts/made,agent/secret} >/logs/verifier/reward.json"
    scripts = {"solve": f"{solve}; chmod 600 /logs/*/*", "check": "echo checked"}
    scripts[phase] += f"; head -c 32000000 /dev/zero >{hog} && sleep 999"
    task = make_task(toml=SMALL, dockerfile="FROM base\nUSER agent", **scripts)
    result = await trial(task, exclude_logs=["secret"] if phase == "solve" else [])
    assert not list(Path("trials").rglob("reward.*"))
    assert "storage_mb" in result.exception_info.exception_message
    assert log_of(result, "agent/oracle.txt") == "solved\n"
    assert [file.read_text() for file in Path("trials").rglob("made")] == ["made\n"]
    if phase == "check":
        assert log_of(result, "verifier/test-stdout.txt") == "checked\n"
    else:
        assert not list(Path("trials").rglob("secret"))


@pytest.mark.parametrize("toml", ["", SMALL])
@asynchronous
async def test_the_log_folders_work_from_the_start_with_or_without_a_storage_limit(toml):
    dockerfile = """FROM base
VOLUME /logs/artifacts/out
WORKDIR /logs/artifacts/work
USER agent
ENTRYPOINT ["sh", "-c", "echo up >/logs/agent/early && exec \\"$@\\"", "sh"]
"""
    solve = "head -c 9000000 /dev/urandom >/logs/agent/large"
    check = "grep up /logs/agent/early && [ $PWD = /logs/artifacts/work ]"
    task = make_task(
        toml=f"{toml}\n[agent]\nuser = 'root'", dockerfile=dockerfile, solve=f"{solve}; touch ../out/x", check=check
    )
    result = await trial(task, exclude_logs=["early"])
    assert reward(result) == 1
    logs = {file.name for file in Path("trials").rglob("*")}
    assert logs & {"early", "large", "x"} == {"large", "x"}


@asynchronous
async def test_a_sidecar_shares_the_logs_by_harbors_variables_and_its_files_outlast_it():
    compose = """
services:
  main:
    volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]
    depends_on: {side: {condition: service_completed_successfully}}
  side:
    image: base
    command: sh -c "echo evidence | tee /out.txt >/shared/word"
    volumes: ["${HOST_AGENT_LOGS_PATH}:/shared"]
"""
    toml = "artifacts = [{source = '/out.txt', service = 'side'}]"
    files = {"environment/docker-compose.yaml": compose}
    result = await trial(make_task(toml=toml, check="grep evidence /logs/agent/word", files=files))
    assert reward(result) == 1
    assert [file.read_text() for file in Path("trials").rglob("out.txt")] == ["evidence\n"]
