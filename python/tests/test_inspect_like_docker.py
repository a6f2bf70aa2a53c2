"""What users of Inspect's Docker provider rely on. The expected values are from that provider's source."""

import asyncio
import errno
import subprocess

import pytest
from inspect_ai.util import SandboxTimeoutError, SandboxUnavailableError, SandboxUserUnsupportedError

from compose_support import write
from entomb import EntombError, Supervisor
from entomb.inspect import EntombConfig, _pool
from inspect_support import evaluate, sample, task_file
from support import ROOT, asynchronous, sh, until


def policy(grants):
    return f"principals.me = {{ uid = 0, argv = true, {grants} }}"


def test_samples_wait_for_a_sandbox_and_paths_start_from_the_files_folder(folder, python, serve):
    server = serve(policy=policy(f'max_open = 2, max_queued = 2, mounts = ["{folder}"]'))
    script = f"cat {folder}/task/data/word {folder}/shared/word"
    write(
        {
            "task/task.py": task_file(
                "six", f"[Sample('', setup='sleep 0.2') for _ in range(6)], solver=shell({script!r})"
            ),
            "task/entomb.toml": 'socket = "../sock"\nmounts = ["data", "../shared"]',
            "task/data/word": "right\n",
            "shared/word": "too\n",
            "data/word": "wrong\n",
        }
    )
    log = evaluate(python, "task/task.py")["six"]
    assert log.status == "success", log.error
    assert [sample.metadata["printed"] for sample in log.samples] == ["right\ntoo\n"] * 6
    assert "max_open" in server.log.read_text() + str(server.audit())


def test_an_image_in_a_file_is_found_from_its_folder(folder):
    def image_of(text):
        write({"task/entomb.toml": f'image = "{text}"'})
        return EntombConfig.of("task/entomb.toml").image

    assert list(map(image_of, ["debian:12", "docker://a/b", "a/root", "oci:a:1", "docker-archive:a", "/a"])) == [
        "debian:12",
        "docker://a/b",
        f"{folder}/task/a/root",
        f"oci:{folder}/task/a:1",
        f"docker-archive:{folder}/task/a",
        "/a",
    ]


@asynchronous
async def test_a_sample_waits_for_another_clients_sandbox_but_not_for_ever(serve, monkeypatch):
    server = serve(policy=policy("max_open = 1"))

    async def use_one():
        async with sample(EntombConfig(socket=str(server.socket))) as sandbox:
            return (await sandbox.exec(["true"])).success

    async with Supervisor.connect(server.socket) as other:
        async with other.open():
            waiting = asyncio.create_task(use_one())
            await until(lambda: server.logged("refused") >= 4)  # Two are for limits above the policy's.
        assert await waiting
        monkeypatch.setattr(_pool, "_STALL_SECONDS", 0.1)
        async with other.open():
            with pytest.raises(EntombError, match=r"no sandbox came free.*max_open"):
                await use_one()


@asynchronous
async def test_a_policy_lowers_the_defaults_and_a_full_queue_is_waited_for(serve):
    server = serve(policy=policy('max_open = 1, max_queued = 1, max = { wall = "90m", output = "1KiB" }'))
    async with sample(EntombConfig(socket=str(server.socket))) as sandbox:
        commands = [sandbox.exec(["cat"], input="x" * (2 << 20), timeout=7200, concurrency=False) for _ in range(3)]
        assert [len(result.stdout) for result in await asyncio.gather(*commands)] == [2 << 20] * 3
    with pytest.raises(EntombError, match=r"limits\.wall"):
        async with sample(EntombConfig(socket=str(server.socket), limits={"wall": "2h"})):
            pass


@asynchronous
async def test_a_sandbox_that_is_full_of_background_processes_is_not_waited_for():
    async with sample() as sandbox:
        for _ in range(256):
            await sandbox.exec(["sh", "-c", "sleep 999 >/dev/null 2>&1 &"])
        with pytest.raises(SandboxUnavailableError, match="background processes"):
            await sandbox.exec(["true"])


@asynchronous
async def test_a_limit_that_the_task_did_not_set_fails_the_sample(serve):
    server = serve(policy=policy('max_open = 1, max.idle = "50ms"'))
    for ended, (limits, error) in enumerate([({}, RuntimeError), ({"idle": "50ms"}, SandboxUnavailableError)], 1):
        async with sample(EntombConfig(socket=str(server.socket), limits=limits)) as sandbox:
            await until(lambda ended=ended: server.logged("ended") == ended)
            with pytest.raises(error) as raised:
                await sandbox.exec(["true"])
            assert type(raised.value) is error


@asynchronous
async def test_long_output_keeps_its_end_and_the_exit_code():
    async with sample() as sandbox:
        result = await sandbox.exec(sh("echo first; head -c 11M /dev/zero; echo last; echo err >&2; exit 3"))
    assert (result.returncode, len(result.stdout), result.stderr) == (3, 10 << 20, "err\n")
    assert result.stdout.lstrip("\0") == "last\n"


@asynchronous
async def test_timeouts_users_and_odd_files():
    async with sample() as sandbox:
        with pytest.raises(SandboxTimeoutError, match="timed out after 1 seconds") as timeout:
            await sandbox.exec(sh("echo so far; sleep 99"), timeout=1)
        assert (timeout.value.truncated_output, timeout.value.reason) == ("so far\n", "command")
        for user in ("", "job:job", "1000:1000"):
            assert (await sandbox.exec(["id", "-un"], user=user)).stdout == "job\n"
        with pytest.raises(SandboxUserUnsupportedError):
            await sandbox.exec(["true"], user="job:root")
        await sandbox.exec(["mkfifo", "pipe"])
        with pytest.raises(OSError, match="pipe") as error:
            await sandbox.read_file("pipe")
        assert error.value.errno == errno.EINVAL
        await sandbox.exec(["chmod", "0", "."])
        await sandbox.write_file("/tmp/note", "reached")
        assert await sandbox.read_file("/tmp/note") == "reached"


def test_max_subprocesses_bounds_the_commands_that_run_at_once(python):
    solver = """
import asyncio

@solver
def together():
    async def solve(state, generate):
        async def run(*scripts, **options):
            commands = [sandbox().exec(["sh", "-c", script], timeout=60, **options) for script in scripts]
            return [result.success for result in await asyncio.gather(*commands)]

        state.metadata["alone"] = await run(*["mkdir alone && sleep 0.1 && rmdir alone"] * 3)
        await run("mkfifo pipe")
        state.metadata["met"] = await run("cat pipe", "echo >pipe", concurrency=False)
        return state
    return solve
"""
    write({"task.py": task_file("slots", "[Sample('')], solver=together()") + solver})
    [outcome] = evaluate(python, "task.py", "--max-subprocesses", "1")["slots"].samples
    assert outcome.metadata == {"alone": [True] * 3, "met": [True] * 2}


def test_bash_session_works_on_an_image_and_outlives_a_memory_hog(folder, python):
    solver = """
@solver
def session():
    async def solve(state, generate):
        tool = bash_session(wait_for_output=1)

        async def enter(line):
            printed = await tool(action="type_submit", input=line + "; echo end$((1 + 1))")
            while "end2" not in printed:
                printed += await tool(action="read")
            return printed

        state.metadata["first"] = await enter("kept=$(id -un)@$(cat /etc/mark); echo $kept")
        state.metadata["hog"] = await enter("head -c 1G /dev/zero | tail; echo status $?")
        state.metadata["last"] = await enter("echo still $kept")
        return state
    return solve
"""
    write(
        {
            "task.py": task_file("hog", "[Sample('')], solver=session(), time_limit=120") + solver,
            "entomb.toml": 'image = "./root"\nlimits.memory = "400MiB"',
            "root/etc/mark": "image",
        }
    )
    subprocess.run(["tar", "-xf", ROOT / "build/debian-image/root.tar", "--exclude=./dev/*", "-C", "root"], check=True)
    log = evaluate(python, "task.py")["hog"]
    assert log.status == "success", log.error
    printed = log.samples[0].metadata
    assert "job@image" in printed["first"]
    assert "status 137" in printed["hog"]
    assert "still job@image" in printed["last"]
