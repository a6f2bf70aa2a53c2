"""Tasks that were written for Inspect's Docker provider. The expected values are from that provider's source."""

import asyncio
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from inspect_ai.util import SandboxUnavailableError
from inspect_ai.util._sandbox import self_check

from compose_support import busybox_root, write
from entomb.compose import ComposeError
from entomb.inspect import EntombSandbox
from inspect_support import evaluate, sample, task_file
from support import PROGRAM, ROOT, asynchronous, eventually

IDLE = "image: busybox, command: sleep infinity"


@pytest.fixture
def busybox(folder):
    subprocess.run([PROGRAM, "image", "pull", folder / busybox_root(), "busybox"], check=True, capture_output=True)


@pytest.fixture(scope="module")
def debian_state(fence):
    with tempfile.TemporaryDirectory(prefix="entomb-test-") as name:
        os.chmod(name, 0o755)
        command = [
            PROGRAM,
            "build",
            "--state",
            f"{name}/entomb",
            "-t",
            "debian",
            "-f",
            "-",
            ROOT / "build/debian-image",
        ]
        subprocess.run(command, input=b"FROM scratch\nADD root.tar /", check=True)
        yield name


@pytest.fixture
def debian(folder, debian_state, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", debian_state)


def stored_images():
    return subprocess.check_output([PROGRAM, "image", "ls"], text=True)


@asynchronous
async def test_all_of_inspects_own_checks_pass_on_an_image(debian):
    """As under Docker, those that expect a refusal need a user other than root."""
    write({"Dockerfile": "FROM debian\nRUN useradd -m me\nUSER me\nWORKDIR /home/me"})
    checks = {name: check for name, check in vars(self_check).items() if name.startswith("test_")}

    async def outcome(check):
        async with sample("Dockerfile") as sandbox:
            await check(sandbox)

    outcomes = await asyncio.gather(*map(outcome, checks.values()), return_exceptions=True)
    assert len(checks) == 50
    assert {name: repr(error) for name, error in zip(checks, outcomes, strict=True) if error} == {}


def test_each_way_to_describe_an_environment_is_found(busybox, python):
    solver = "solver=shell('cat /mark; echo $MARK $(id -un) $(pwd)')"
    plain = f"[Sample('')], {solver}"
    decoy = "FROM busybox\nENV MARK=decoy"
    inline = "ComposeConfig(services={'default': {'build': 'env', 'command': 'sleep infinity'}})"
    samples = "[Sample('', metadata={'my mark': mark}) for mark in ('one', 2)]"
    tasks = {
        "dockerfile": f"{plain}, sandbox='docker'",
        "compose": f"{samples}, {solver}, sandbox='docker'",
        "named": f"{plain}, sandbox=('docker', 'env/big.Dockerfile')",
        "unusual": f"{plain}, sandbox=('docker', 'env/task.yaml')",
        "foreign": f"{plain}, sandbox=('k8s', 'env/compose.yaml')",
        "launched": f"{plain}, sandbox=('docker', 'stack.json')",
        "inline": f"{plain}, sandbox=SandboxEnvironmentSpec('docker', {inline})",
        "of_sample": f"[Sample('', sandbox=('docker', 'env/compose.yaml'))], {solver}",
        "configured": plain,
        "refused": plain,
    }
    write({f"{name}/task.py": task_file(name, arguments) for name, arguments in tasks.items()})
    for file in ("dockerfile/Dockerfile", "compose/Dockerfile", "named/env/big.Dockerfile", "inline/env/Dockerfile"):
        write({file: f"FROM busybox\nRUN echo {file.split('/')[0]} >/mark"})
    write(
        {
            "compose/docker-compose.yml": f"""
services:
  default: {{{IDLE}}}
  marked:
    build: .
    command: sleep infinity
    environment: ["MARK=${{SAMPLE_METADATA_MY_MARK:?}}"]
    working_dir: /app
    x-default: true
""",
            "of_sample/env/compose.yaml": f"services: {{default: {{{IDLE}, environment: [MARK=own]}}}}",
            "unusual/env/task.yaml": f"services: {{default: {{{IDLE}, environment: [MARK=unusual]}}}}",
            "foreign/env/compose.yaml": f"services: {{default: {{{IDLE}, environment: [MARK=foreign]}}}}",
            "stack.json": '{"services": {"default": {"image": "busybox", "command": "sleep infinity"}}}',
            **{f"{name}/Dockerfile": decoy for name in ("named", "unusual", "foreign", "launched", "inline")},
            "configured/Dockerfile": "",
            "configured/entomb.toml": "",
            "refused/compose.yaml": f"services: {{default: {{{IDLE}, privileged: true}}}}",
        }
    )
    logs = evaluate(python, *(f"{name}/task.py" for name in tasks))
    assert "services.default.privileged: is not supported" in logs.pop("refused").error.message
    assert {name: [one.metadata.get("printed") for one in log.samples] for name, log in logs.items()} == {
        "dockerfile": ["dockerfile\nroot /\n"],
        "compose": ["compose\none root /app\n", "compose\n2 root /app\n"],
        "named": ["named\nroot /\n"],
        "unusual": ["unusual root /\n"],
        "foreign": ["foreign root /\n"],
        "launched": ["root /\n"],
        "inline": ["inline\nroot /\n"],
        "of_sample": ["own root /\n"],
        "configured": ["job /workspace\n"],
    }
    assert "compose-" not in stored_images()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("[Sample(''), Sample('', sandbox=('docker', 'task.yaml'))]", "'task.yaml', which a sample names"),
        ("[Sample('')], sandbox=('docker', 'lost.yaml')", "'lost.yaml', which is missing"),
    ],
)
def test_no_sample_is_scored_without_the_file_that_was_named_for_it(python, arguments, cause):
    write({"task.py": task_file("task", arguments), "task.yaml": "", "Dockerfile": ""})
    log = evaluate(python, "task.py")["task"]
    assert cause in log.error.message
    assert not log.samples


@asynchronous
async def test_a_file_gets_only_the_variables_and_folders_that_the_user_names(busybox, folder, monkeypatch):
    service = f"{IDLE}, environment: [TOKEN], volumes: ['../shared:/shared:ro']"
    write({"task/compose.yaml": f"services: {{default: {{{service}}}}}", "shared/word": "shared\n"})
    monkeypatch.setenv("TOKEN", "secret")
    for variable, value in {"ENTOMB_COMPOSE_VARIABLES": "OTHER,TOKEN", "ENTOMB_COMPOSE_ROOT": str(folder)}.items():
        with pytest.raises(ComposeError, match=variable):
            await EntombSandbox.task_init("task", "task/compose.yaml")
        monkeypatch.setenv(variable, value)
    async with sample("task/compose.yaml") as sandbox:
        assert (await sandbox.exec(["sh", "-c", "echo $TOKEN; cat /shared/word"])).stdout == "secret\nshared\n"


@asynchronous
async def test_only_a_compose_file_gives_the_internet_and_a_stopped_service_is_unavailable(busybox):
    write({"Dockerfile": "FROM busybox", "compose.yaml": f"services: {{default: {{{IDLE}}}}}"})
    async with sample("Dockerfile") as closed, sample("compose.yaml") as online:
        assert EntombSandbox.default_concurrency() == 2 * len(os.sched_getaffinity(0))
        assert [
            (await one.exec(["grep", "-q", "nameserver", "/etc/resolv.conf"])).success for one in (closed, online)
        ] == [False, True]
        await closed.exec(["sh", "-c", "(sleep 0.1; killall tail) &"])
        with pytest.raises(SandboxUnavailableError):
            await closed.exec(["sleep", "999"])
    for services, complaint in {
        "a: {image: busybox}": "x-default",
        "default: {image: busybox, command: 'true'}": "exited",
    }.items():
        write({"compose.yaml": f"services: {{{services}}}"})
        with pytest.raises(ComposeError, match=complaint):
            async with sample("compose.yaml"):
                pass


TOOLS = r'''
import json
from inspect_ai.agent import sandbox_agent_bridge
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.tool import text_editor

ASK = """
exec 3<>/dev/tcp/127.0.0.1/$1 || exit
printf 'POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nConnection: close\r\n' >&3
printf 'Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s' ${#2} "$2" >&3
cat <&3
"""

def reply(messages, *settings):
    output = ModelOutput.from_content("mockllm", "heard " + messages[-1].text)
    output.usage = ModelUsage()  # Otherwise Inspect downloads a tokenizer.
    return output

@solver
def tools():
    async def solve(state, generate):
        await text_editor()(command="create", path="/srv/note", file_text="a draft\n")
        await text_editor()(command="str_replace", path="/srv/note", old_str="draft", new_str="fact")
        shell = bash_session(wait_for_output=1)
        printed = await shell(action="type_submit", input="echo $(whoami) has $(cat /srv/note); echo end$((1 + 1))")
        while "end2" not in printed:
            printed += await shell(action="read")
        state.metadata["shell"] = printed
        mock = get_model("mockllm/model", custom_outputs=reply)
        async with sandbox_agent_bridge(model_aliases={"mock": mock}) as bridge:
            question = json.dumps({"model": "mock", "messages": [{"role": "user", "content": "hello"}]})
            script = 'until bash -c "$0" ask "$@"; do sleep 0.1; done'
            answer = await sandbox().exec(["sh", "-c", script, ASK, str(bridge.port), question])
        state.metadata["bridge"] = answer.stdout
        return state
    return solve
'''


def test_the_editor_a_shell_session_and_the_agent_bridge_work_on_an_image(debian, python):
    write(
        {
            "task.py": task_file("agent", "[Sample('')], solver=tools(), time_limit=120") + TOOLS,
            "Dockerfile": "FROM debian",
        }
    )
    log = evaluate(python, "task.py")["agent"]
    assert log.status == "success", log.error
    assert "root has a fact" in log.samples[0].metadata["shell"]
    assert "heard hello" in log.samples[0].metadata["bridge"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_evaluation_leaves_nothing(busybox, folder, python, fence, stop):
    """One sample is at work, and the other still waits for its service to be healthy."""
    write(
        {
            "Dockerfile": "FROM busybox\nRUN touch /one",
            "compose.yaml": f"""
services:
  side: {{{IDLE}}}
  default:
    build: .
    command: sleep infinity
    healthcheck: {{test: test -e /$SAMPLE_METADATA_FILE, interval: 50ms, retries: 9999}}
""",
            "hang.py": """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample

setup = "#!/bin/sh\\ntouch /written; trap '' TERM; setsid sleep 999 & sleep 999"
samples = [Sample("hi", setup=setup, metadata={"file": name}) for name in ("one", "two")]
eval(Task(samples, sandbox="docker"), sandbox="entomb", model="mockllm/model", display="none")
""",
        }
    )
    others = fence.processes().keys()  # Such as a helper of multiprocessing, which an earlier test has started.
    evaluation = python("hang.py", env=os.environ | {"XDG_DATA_HOME": str(folder)})
    assert eventually(lambda: len(fence.named("sleep")) == 6)
    assert list(Path("xdg").rglob("written"))
    evaluation.send_signal(stop)
    evaluation.wait()
    assert eventually(lambda: fence.processes().keys() <= others and not fence.job_groups()), fence.processes()
    assert not list(Path("xdg").rglob("written"))
    assert stop == signal.SIGKILL or "compose-" not in stored_images()


@asynchronous
async def test_a_timeout_spares_the_daemons_that_its_command_started(debian):
    write({"Dockerfile": "FROM debian"})
    async with sample("Dockerfile") as box:
        with pytest.raises(TimeoutError):
            await box.exec(["sh", "-c", "setsid sleep 999 >/dev/null 2>&1 & echo $! >/pid; sleep 999"], timeout=2)
        assert (await box.exec(["sh", "-c", "kill -0 $(cat /pid)"], timeout=60)).success
        assert (await box.exec(["sh", "-c", "exit 124"], timeout=60)).returncode == 124
        with pytest.raises(PermissionError):
            await box.exec(["/etc/passwd"], timeout=60)
