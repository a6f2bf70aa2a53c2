import asyncio
import os
import signal
from pathlib import Path

import pytest
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from entomb.inspect import EntombConfig
from inspect_support import sample
from support import ROOT, asynchronous, eventually

CHECKS = {name: check for name, check in vars(self_check).items() if name.startswith("test_")}


@asynchronous
async def test_inspects_own_checks_pass_but_for_those_that_need_a_second_user():
    async def outcome(check):
        async with sample() as sandbox:
            await check(sandbox)

    outcomes = await asyncio.gather(*map(outcome, CHECKS.values()), return_exceptions=True)
    failures = {name: error for name, error in zip(CHECKS, outcomes, strict=True) if error}
    assert len(CHECKS) == 50
    assert {
        name: repr(error) for name, error in failures.items() if type(error) is not SandboxUserUnsupportedError
    } == {}
    assert len(failures) <= 3
    assert all("user" in name for name in failures)


@asynchronous
async def test_the_configuration_sets_limits_and_allowed_targets(folder):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        target = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        fetch = ["curl", "-sf", "--noproxy", "", f"http://{target}/"]
        (folder / "entomb.toml").write_text(f'\ufeffallow = ["{target}"]\r\nlimits.memory = "64MiB"\r\n')
        async with sample("entomb.toml") as allowed, sample() as closed:
            assert (await allowed.exec(fetch)).stdout == "hi"
            assert not (await closed.exec(fetch)).success
            hog = await allowed.exec(["python3", "-c", "b'x' * (256 << 20)"])
            assert (hog.returncode, hog.stderr) == (137, "Killed: it passed its memory limit\n")
    (folder / "entomb.toml").write_text('imgae = "x"')
    with pytest.raises(ValueError, match=r"(?s)entomb\.toml.*imgae"):
        EntombConfig.of("entomb.toml")


@asynchronous
async def test_a_sample_runs_on_an_image_as_root_through_a_server(folder, serve):
    (folder / "root/bin").mkdir(parents=True)
    (folder / "root/bin/busybox").write_bytes(Path("/bin/busybox").read_bytes())
    (folder / "root/bin/busybox").chmod(0o755)
    for name in ("sh", "cat", "tee", "mkdir", "id"):
        (folder / "root/bin" / name).symlink_to("busybox")
    server = serve(
        policy=f'principals.me = {{ uid = 0, argv = true, root = true, max_open = 1, images = ["{folder}"] }}'
    )
    async with sample(EntombConfig(image=str(folder / "root"), user="root", socket=str(server.socket))) as sandbox:
        await sandbox.write_file("/etc/app/conf", "x=1")
        assert await sandbox.read_file("/etc/app/conf") == "x=1"
        with pytest.raises(FileNotFoundError):
            await sandbox.read_file("/usr/bin/python3")
        assert (await sandbox.exec(["id", "-u"], user="root")).stdout == "0\n"
        assert sandbox.box.id in (await sandbox.connection()).command
    assert "closed" in [event["event"] for event in server.audit()]


def test_the_example_task_runs_with_the_mock_model(folder, python):
    evaluation = python(ROOT / "examples/inspect/fix_the_bug.py", env=os.environ | {"XDG_DATA_HOME": str(folder)})
    assert evaluation.communicate()[0].splitlines() == ["add: C", "negate: I"]
    log = read_eval_log(list_eval_logs("logs")[0])
    assert (log.status, log.eval.sandbox.type) == ("success", "entomb")


def test_an_interrupted_evaluation_leaves_nothing(folder, python, fence):
    (folder / "hang.py").write_text("""
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample

samples = [Sample("hi", setup="trap '' TERM; setsid sleep 999 & sleep 999") for _ in range(2)]
eval(Task(samples, sandbox="entomb"), model="mockllm/model", display="none", max_subprocesses=2)
""")
    evaluation = python("hang.py", env=os.environ | {"XDG_DATA_HOME": str(folder)})
    assert eventually(lambda: len(fence.named("sleep")) == 4)
    evaluation.send_signal(signal.SIGINT)
    evaluation.wait()
    assert eventually(lambda: not fence.named("sleep") and not fence.job_groups())
