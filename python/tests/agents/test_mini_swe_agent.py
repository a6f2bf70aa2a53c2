import json
import os
import shutil
import socket
import subprocess
import sys
import weakref

import pytest

from entomb import EntombError
from support import PROGRAM, eventually

# Importing the framework makes a folder for its settings, and reads the user's.
os.environ["MSWEA_GLOBAL_CONFIG_DIR"] = os.path.join(sys.prefix, "mini-swe-agent")
os.environ["MSWEA_SILENT_STARTUP"] = "1"

from minisweagent.environments import get_environment
from minisweagent.models.test_models import make_output

CLASS = "entomb.mini_swe_agent.EntombEnvironment"
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@pytest.fixture
def build(folder):
    """Stores an image with busybox as its bash, and these further lines of a Dockerfile."""
    (folder / "context/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "context/bin/sh")
    for name in ("sleep", "env"):
        (folder / "context/bin" / name).symlink_to("sh")
    (folder / "context/bin/bash").write_text('#!/bin/sh\nexec /bin/sh "$@"\n')
    (folder / "context/bin/bash").chmod(0o755)

    def store(name, lines=""):
        dockerfile = f"FROM scratch\nCOPY bin /bin\n{lines}"
        subprocess.run([PROGRAM, "build", "-t", name, "-f", "-", "context"], input=dockerfile, text=True, check=True)
        return name

    return store


@pytest.fixture
def environment(folder):
    alive = weakref.WeakSet()

    def start(**settings):
        alive.add(env := get_environment({"environment_class": CLASS, **settings}))
        return env

    yield start
    for env in alive:
        env.cleanup()


def outcome(env, command, **options):
    output = env.execute({"command": command}, **options)
    return output["returncode"], output["output"]


def test_the_swebench_runner_gives_each_instance_its_image(folder, build, python):
    instances = [
        {"instance_id": name, "problem_statement": "Fix it.", "image_name": build(name, f"ENV BUG={name}")}
        for name in ("first", "second")
    ]
    instances.append({"instance_id": "hostile", "problem_statement": "", "image_name": str(folder / "context")})
    (folder / "data").mkdir()
    (folder / "data/dev.jsonl").write_text("\n".join(map(json.dumps, instances)))
    commands = ["echo $BUG $PAGER $PWD >patch.txt", f"{SUBMIT} && cat patch.txt"]
    model = {"model_class": "deterministic", "outputs": [make_output("", [{"command": one}]) for one in commands]}
    (folder / "script.yaml").write_text(json.dumps({"model": model}))
    runner = python(
        *("-m", "minisweagent.run.benchmarks.swebench", "--subset", "data", "--split", "validation", "-o", "out"),
        *("-c", "swebench.yaml", "-c", "script.yaml", "--workers", "2", "--environment-class", CLASS),
        env=os.environ | {"HF_HOME": str(folder / "hf"), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
    )
    printed = runner.communicate()[0]
    predictions = json.loads((folder / "out/preds.json").read_text())
    assert {name: prediction["model_patch"] for name, prediction in predictions.items()} == {
        "first": "first cat /testbed\n",
        "second": "second cat /testbed\n",
        "hostile": "",
    }, printed
    assert "is no image's name" in (folder / "out/minisweagent.log").read_text()
    assert runner.returncode == 0


def test_commands_behave_as_in_the_docker_environment(build, environment, fence, monkeypatch):
    for name in ("PASSED", "BOTH", "KEPT"):
        monkeypatch.setenv(name, "host")
    env = environment(image=build("plain"), cwd="/new", env={"BOTH": "own"}, forward_env=["PASSED", "BOTH", "UNSET"])
    assert outcome(env, "echo $(id -u) $PWD $PASSED $BOTH $KEPT") == (0, "0 /new host own\n")
    assert outcome(env, r"echo a; echo b >&2; printf 'c\r\n\377'; exit 3") == (3, "a\nb\nc\n�")
    assert outcome(env, "pwd; kill -9 $$", cwd="/bin") == (137, "/bin\n")
    assert outcome(env, "true", cwd="/missing")[0] == 126
    assert outcome(env, "\0")[0] == -1
    late = env.execute({"command": "echo early; sleep 99"}, timeout=0.3)
    assert (late["returncode"], late["output"], late["extra"]["exception_type"]) == (-1, "early\n", "TimeoutExpired")
    assert outcome(env, f"{SUBMIT}; head -c 17000000 /dev/zero")[0] == -1
    del env  # The runners do no more than this.
    assert eventually(lambda: not fence.processes())


def test_run_args_and_the_network_hold_or_are_refused(build, environment):
    image = build("with-user", "USER 1234")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        allow = [f"127.0.0.1:{port}"]
        for settings, expected in [
            ({}, (1, "1234\n")),
            ({"allow": allow}, (0, "1234\n")),
            ({"allow": allow, "run_args": ["--rm", "--network=none", "-u", "0"]}, (1, "0\n")),
        ]:
            env = environment(image=image, **settings)
            assert outcome(env, f"id -u; nc 127.0.0.1 {port} -e true 2>/dev/null") == expected
    env = environment(image=image, run_args=["--memory", "32mb"])
    assert outcome(env, "dd if=/dev/zero of=/dev/null bs=100M count=1")[0] == 137
    for settings in ({"run_args": ["--privileged"]}, {"run_args": ["--network", "host"]}, {"alow": []}):
        with pytest.raises(ValueError, match=r"--privileged|'host'|alow"):
            environment(image=image, **settings)


def test_a_sandbox_that_has_ended_fails_the_run(build, environment):
    env = environment(image=build("plain"), container_timeout="1s")
    for command in ("sleep 99", "true"):
        with pytest.raises(EntombError, match="has ended"):
            outcome(env, command)
