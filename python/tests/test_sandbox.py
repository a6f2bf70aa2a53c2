import asyncio
import hashlib
import io
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import entomb
from entomb import EntombError, Job, Limits, Network, Supervisor
from support import asynchronous, eventually, sh


@asynchronous
async def test_commands_overlap_beyond_the_supervisors_concurrency():
    async with Supervisor(concurrency=1) as supervisor, supervisor.open(env={"A": "a"}, collect=["n*"]) as box:
        results = await asyncio.gather(*(box.run(sh(f"echo ${{A}}{n} | tee n{n}")) for n in range(300)))
        assert [result.stdout.text for result in results] == [f"a{n}\n" for n in range(300)]
        assert (await supervisor.run(["true"])).ok
    assert box.result.ok
    assert len(box.result.artifacts) == 300


@asynchronous
async def test_activity_tells_what_a_sandbox_and_its_command_do():
    async with Supervisor() as supervisor, supervisor.open() as box:
        await box.run(sh("head -c 4M /dev/zero >f; echo written"))
        command = await box.launch(["sleep", "999"])
        sandbox, sleeper = await supervisor.activity()
        assert (sandbox.id, sandbox.step, sleeper.id, sleeper.sandbox) == (box.id, "open", command.id, box.id)
        assert sandbox.memory_bytes >= sandbox.disk_bytes >= 4 << 20
        assert sandbox.last_output_ns is not None
        assert sleeper.last_output_ns is None


@asynchronous
async def test_cancelling_a_task_ends_its_command_and_nothing_else(fence):
    async with Supervisor() as supervisor, supervisor.open() as box:
        other = await box.launch(["cat"], interactive=True)
        task = asyncio.create_task(box.run(sh("setsid sleep 999 & echo; wait"), on_output=lambda _: task.cancel()))
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not fence.named("sleep")
        assert await box.send(other, b"still here", end=True)
        assert (await box.wait(other)).stdout.text == "still here"
        assert not await box.send(other, b"late")


@asynchronous
async def test_stdin_streams_both_ways_and_a_failing_source_is_no_end():
    async with Supervisor() as supervisor, supervisor.open() as box:
        answers = asyncio.Queue()

        async def questions():
            for word in (b"one\n", b"two\n"):
                yield word
                assert await answers.get() == word

        assert (await box.run(["cat"], stdin=questions(), on_output=lambda chunk: answers.put_nowait(chunk.data))).ok
        large = os.urandom(20 << 20)
        for runner in (box, supervisor):
            result = await runner.run(["sha256sum"], stdin=io.BytesIO(large))
            assert result.stdout.text[:64] == hashlib.sha256(large).hexdigest()
        assert (await box.run(["head", "-c", "3"], stdin=iter(lambda: b"y" * 4096, None))).stdout.text == "yyy"

        def broken():
            yield b"half"
            raise ValueError("the source broke")

        with pytest.raises(ValueError, match="broke"):
            await box.run(sh("cat && touch ended"), stdin=broken())
        assert (await box.run(["ls"])).stdout.text == ""


@asynchronous
async def test_files_go_in_and_out(folder):
    large = os.urandom(20 << 20)
    (folder / "tree/empty").mkdir(parents=True)
    (folder / "tree/large").write_bytes(large)
    (folder / os.fsdecode(b"tree/\xff")).touch(0o755)
    (folder / "tree/link").symlink_to("/etc/passwd")
    async with Supervisor() as supervisor, supervisor.open() as box:
        await box.put("tree")
        assert (await box.run(["readlink", "tree/link"])).stdout.text == "/etc/passwd\n"
        written = await box.get("tree/", "back")
        assert sorted(os.listdir(b"back")) == [b"empty", b"large", b"\xff"]
        assert sorted(written) == [Path("back/large"), Path(os.fsdecode(b"back/\xff"))]
        assert Path("back/large").read_bytes() == large == await box.read("tree/large")
        assert os.access(b"back/\xff", os.X_OK)
        with pytest.raises(EntombError, match="overwrite"):
            await box.get("tree/", "back")
        assert Path("named/tree/large") in await box.get("tree", "named")
        with pytest.raises(EntombError, match="is a folder"):
            await box.read("tree")
        with pytest.raises(EntombError) as missing:
            await box.read("missing")
        assert missing.value.code == "not_found"

        await box.write("~/bin/run", "#!/bin/sh\necho 1", executable=True)
        await box.write("~/bin/run", "#!/bin/sh\necho 2")
        assert (await box.run(["/home/job/bin/run"])).stdout.text == "2\n"

        (folder / "outside").mkdir()
        (folder / "trap").mkdir()
        (folder / "trap/empty").symlink_to("../outside")
        await box.write("tree/empty/file", "")
        with pytest.raises(EntombError, match="cannot write 'empty"):
            await box.get("tree/", "trap")
        assert os.listdir("outside") == []


@asynchronous
async def test_a_sandbox_that_cannot_open_raises_and_a_closed_one_refuses():
    async with Supervisor() as supervisor:
        with pytest.raises(EntombError) as failure:
            await supervisor.open(inputs=["missing"])
        assert failure.value.code == "input_failed"
        box = await supervisor.open(limits=Limits(idle="50ms"))
        assert (await supervisor.wait(box.id)).limits_hit == ("idle",)
        assert (await box.run(["true"])).error.code == "sandbox_closed"
        assert (await box.close()).verdict == "wall_limit"


@asynchronous
async def test_only_a_detached_sandbox_outlives_its_connection(serve):
    server = serve()
    async with Supervisor.connect(server.socket) as first:
        tied = await first.open()
        await (await first.open(detach=True, key="kept")).write("note", "hello")
    async with Supervisor.connect(server.socket) as second:
        assert (await second.wait(tied.id)).verdict == "cancelled"
        box = await second.attach(Job(key="kept"))
        assert (await second.open(key="kept")).id == box.id
        assert await box.read("note") == b"hello"
        assert (await box.close()).ok


def test_the_blocking_sandbox_serves_threads_and_adopts_at_the_end():
    with entomb.open(collect=["out"], adopt_to="results") as box, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: box.run(["echo", str(n)]).stdout.text, range(8))) == [
            f"{n}\n" for n in range(8)
        ]
        box.write("in", "text")
        command = box.launch(sh("cat in - | tee out"), interactive=True)
        box.send(command, b"more", end=True)
        assert b"".join(chunk.data for chunk in box.logs(command)) == box.read("out") == b"textmore"
    assert Path("results/out").read_text() == "textmore"
    assert box.close() is box.result
    with pytest.raises(EntombError, match="closed"):
        box.run(["true"])


def test_closing_the_blocking_sandbox_ends_the_calls_of_other_threads():
    def keep_busy(box):
        while True:
            box.run(["true"])
            box.write("file", "")

    with ThreadPoolExecutor(4) as threads:
        for _ in range(5):
            with entomb.open() as box:
                calls = [threads.submit(keep_busy, box) for _ in range(4)]
                box.run(["true"])
            assert all(isinstance(call.exception(60), EntombError) for call in calls)


def test_cancel_kills_what_a_command_left_in_the_background(fence):
    with entomb.open() as box:
        result = box.run(sh("sleep 999 &"))
        eventually(lambda: fence.named("sleep"))
        assert box.cancel(result).ok
        eventually(lambda: not fence.named("sleep"))


def test_ctrl_c_ends_the_command_and_the_sandbox_stays_open(fence, python):
    program = python(
        "-c",
        "import entomb\nwith entomb.open() as box:\n try: box.run(['sleep', '999'])\n"
        " except KeyboardInterrupt: print(box.run(['sh', '-c', 'cat /proc/*/comm']).stdout.text)",
    )
    eventually(lambda: fence.named("sleep"))
    program.send_signal(signal.SIGINT)
    names = program.communicate()[0].split()
    assert "entomb-init" in names
    assert "sleep" not in names


def test_a_star_import_leaves_the_built_in_open_alone():
    assert "open" not in entomb.__all__


SERVE_ECHO = """import os, socket
server = socket.create_server(("", 8000))
while os.fork() == 0:
    client = server.accept()[0]
    client.sendall(client.recv(9))"""


def echo(address):
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as client:
        client.sendall(b"hello")
        return client.recv(9)


@asynchronous
async def test_a_port_is_forwarded_within_the_block_and_rules_change():
    async with Supervisor() as supervisor, supervisor.open() as server:
        await server.run(["python3", "-c", SERVE_ECHO])
        async with server.forward(8000) as address, supervisor.open(network=Network(["none"])) as box:
            assert await asyncio.to_thread(echo, address) == b"hello"
            reach = ["bash", "-c", f"exec 3<>/dev/tcp/{address.replace(':', '/')}; echo hi >&3; head -1 <&3"]
            await box.set_network(Network([address]))
            assert (await box.run(reach)).stdout.text == "hi\n"
            await box.set_network(None)
            assert "refused" in (await box.run(reach)).stderr.text
        with pytest.raises(ConnectionRefusedError):
            echo(address)
        with pytest.raises(EntombError, match="from 1 to 65535"):
            await server.forward(0).__aenter__()


def test_the_blocking_sandbox_forwards_until_it_is_closed():
    with entomb.open() as box, box.forward(8000) as address:
        box.run(["python3", "-c", SERVE_ECHO])
        assert echo(address) == b"hello"
        box.set_network(None)
        box.close()
        with pytest.raises(ConnectionRefusedError):
            echo(address)
