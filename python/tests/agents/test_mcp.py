import base64
import re
import shutil
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from support import PROGRAM, asynchronous, eventually, until


class Tools:
    def __init__(self, client):
        self.client = client

    async def __call__(self, name, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert not result.is_error, result.content
        texts = [block.text for block in result.content]
        return texts if name == "read_file" else texts[0]

    async def error(self, name, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def pages(self, path, **arguments):
        offset = 0
        while True:
            page, *note = await self("read_file", path=path, offset=offset, **arguments)
            yield page
            if not note:
                return
            offset = int(re.search(r"offset=(\d+)", note[0])[1])


@asynccontextmanager
async def connect(config=None):
    arguments = ["-P", "-m", "entomb.mcp"]
    if config:
        Path("given.toml").write_text(config)
        arguments += ["--config", "given.toml"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env={"XDG_STATE_HOME": f"{Path.cwd()}/xdg"})
    async with Client(server) as client:
        yield Tools(client)


async def check_files(tools):
    name, text = "-a b/$(id) 'é'.txt", "a" + "é€\r\n" * 9000
    assert await tools("write_file", path=name, content=text) == f"wrote {len(text.encode())} bytes"
    pages = [page async for page in tools.pages(name)]
    assert "".join(pages) == text
    assert max(len(page.encode()) for page in pages) <= 24 << 10
    assert (await tools("list_files", path="-a b")).count("$(id) '") == 1
    await tools("write_file", path=name, content="shorter")
    assert await tools("read_file", path=name) == ["shorter"]

    data = bytes(range(256)) * 200
    await tools("write_file", path="~/data", content=base64.encodebytes(data).decode(), encoding="base64")
    assert await tools("run", command="wc -c <~/data") == "51200\n[exit code 0]"
    assert b"".join([base64.b64decode(page) async for page in tools.pages("~/data", encoding="base64")]) == data
    assert "base64" in await tools.error("read_file", path="~/data")
    assert "not base64" in await tools.error("write_file", path="~/data", content="*", encoding="base64")

    await tools("run", command="mkfifo fifo; touch empty; mkdir many; cd many; seq 1000 1999 | xargs touch")
    assert "no bytes" in (await tools("read_file", path="empty"))[0]
    assert "No such file" in await tools.error("read_file", path="missing")
    assert "is a folder" in await tools.error("read_file", path="many")
    assert "not a regular file" in await tools.error("write_file", path="fifo", content="")
    assert "no such folder" in await tools.error("list_files", path="empty")
    names = []
    while "goes on" in (listed := await tools("list_files", path="many", offset=len(names))):
        names += re.findall(r"(?m) (\d+)$", listed)
        assert listed.endswith(f"offset={len(names)}]")
    assert names
    assert names + re.findall(r"(?m) (\d+)$", listed) == [str(number) for number in range(1000, 2000)]


@asynchronous
async def test_without_a_config_the_tools_work_and_the_folders_file_is_not_read(folder, fence):
    (folder / "entomb.toml").write_text('env = { FOUND = "yes" }')
    async with connect() as tools:
        listed = (await tools.client.list_tools()).tools
        assert {tool.name: set(tool.input_schema["properties"]) for tool in listed} == {
            "run": {"command", "timeout"},
            "read_file": {"path", "offset", "encoding"},
            "write_file": {"path", "content", "encoding"},
            "list_files": {"path", "offset"},
        }
        assert await tools("run", command="echo a$FOUND; echo b >&2; echo c; exit 3") == "a\nb\nc\n[exit code 3]"
        assert await tools("run", command=r"printf '\e[2J\0\xff'; kill -9 $$") == "␛[2J␀�\n[killed by SIGKILL]"
        flood = await tools("run", command="seq 1000000")
        assert re.fullmatch(r"(?s)1\n2\n.*\n\[6856128 bytes left out\]\n.*\n1000000\n\[exit code 0\]", flood)
        assert "early\n[timed out after 0.3 s" in await tools("run", command="echo early; sleep 99", timeout=0.3)
        assert "NUL" in await tools.error("run", command="\0")
        assert "No such file" in await tools.error("read_file", path=str(folder / "entomb.toml"))
        assert "Read-only" in await tools.error("write_file", path="/usr/new", content="x")
        await check_files(tools)

        async with anyio.create_task_group() as calls:
            calls.start_soon(lambda: tools("run", command="sleep 999", timeout=999))
            await until(lambda: fence.named("sleep"))
            calls.cancel_scope.cancel()
        await until(lambda: not fence.named("sleep"))
        assert await tools("run", command="sleep 999 &") == "[exit code 0]"
        await until(lambda: fence.named("sleep"))
    assert not fence.named("sleep")


@asynchronous
async def test_the_config_fixes_the_image_the_limits_and_the_network(folder):
    (folder / "root/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", folder / "root/bin/sh")
    with socket.create_server(("127.0.0.1", 0)) as allowed, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [listener.getsockname()[1] for listener in (allowed, other)]
        config = f"""
            image = "./root"
            user = "root"
            allow = ["127.0.0.1:{ports[0]}"]
            limits = {{ memory = "32MiB", disk = "8MiB", output = "8KiB" }}
        """
        async with connect(config) as tools:
            assert await tools("run", command="id -u; ls /usr/bin/python3 2>/dev/null") == "0\n[exit code 1]"
            await check_files(tools)
            reached = [await tools("run", command=f"nc 127.0.0.1 {port} -e true") for port in ports]
            assert reached[0] == "[exit code 0]"
            assert "refused" in reached[1]
            hog = await tools("run", command="dd if=/dev/zero of=/dev/null bs=100M count=1", memory="1GiB")
            assert "`memory` limit" in hog
            for command in ("dd if=/dev/zero of=big bs=1M count=32; sleep 99", "true"):
                assert re.search("has ended.*`disk` limit", await tools.error("run", command=command))


@asynchronous
async def test_a_write_that_does_not_fit_changes_nothing():
    async with connect('limits = { workspace = "1MiB" }') as tools:
        await tools("run", command="echo precious >file; chmod 751 file; ln file twin; truncate -s 8K sparse")
        await tools("run", command="cat /dev/zero >filler")
        for path in ("file", "sparse", "new"):
            assert "No space left" in await tools.error("write_file", path=path, content="x" * 8000)
        left = await tools("run", command="cat file; tr -d '\\0' <sparse; wc -c sparse; ls")
        assert left.startswith("precious\n8192 sparse\nfile\nfiller\nsparse\ntwin\n[")
        for content in ("short", "longer than before", ""):
            await tools("write_file", path="file", content=content)
            assert (await tools("run", command="cat twin; stat -c :%a file")).startswith(f"{content}:751\n")


@asynchronous
async def test_on_a_server_the_defaults_stay_within_the_policy(serve):
    server = serve(policy='principals.me = { uid = 0, argv = true, max_open = 1, max = { wall = "40s" } }')
    async with connect(f'socket = "{server.socket}"') as tools:
        assert await tools("run", command="echo hi") == "hi\n[exit code 0]"
        [box] = [event["job"] for event in server.audit() if event["event"] == "opened"]
        subprocess.run([PROGRAM, "cancel", "--socket", server.socket, box], check=True)
        assert "has ended" in await tools.error("list_files")


def test_a_bad_config_stops_the_server_with_the_cause(folder, python):
    (folder / "entomb.toml").write_text('alow = ["public"]')
    process = python("-m", "entomb.mcp", "--config", "entomb.toml", stderr=subprocess.PIPE)
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "")
    assert re.match(r"(?s)entomb.mcp: entomb.toml: .*alow", err)


def test_nothing_is_left_when_the_client_is_killed_during_a_command(fence, python):
    script = """
import anyio, mcp, sys
async def main():
    async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=["-m", "entomb.mcp"])) as client:
        await client.call_tool("run", {"command": "setsid sleep 999 & sleep 999", "timeout": 999})
anyio.run(main)
"""
    client = python("-c", script)
    assert eventually(lambda: len(fence.named("sleep")) == 2)
    client.kill()
    client.wait()
    assert eventually(lambda: not fence.processes())
