"""Compares 256 callers of the gateway's /run_code with 256 of the Python client, which run the same warm Python."""

import asyncio
import json
import subprocess
import sys
import time
import tomllib
from collections.abc import Awaitable, Callable
from importlib.resources import files

import entomb
from turns import compare

CALLERS, CALLS_EACH = 256, 6
CODE = "print(sum(map(int, input().split())))"
Call = Callable[[], Awaitable[str]]  # Runs the code, and gives its output.


async def rate(make_caller: Callable[[], Awaitable[Call]]) -> float:
    async def call_often(call: Call) -> None:
        for _ in range(CALLS_EACH):
            assert await call() == "3\n"

    callers = [await make_caller() for _ in range(CALLERS)]
    await callers[0]()  # It builds the warm template.
    start = time.perf_counter()
    await asyncio.gather(*map(call_often, callers))
    return CALLERS * CALLS_EACH / (time.perf_counter() - start)


async def through_client() -> float:
    request = tomllib.loads(files("entomb.http").joinpath("languages.toml").read_text())["python"]["run"]
    request |= {"inputs": [{"to": "main.py", "text": CODE}], "stdin": {"text": "1 2\n"}, "limits": {"wall": 10}}

    async def call() -> str:
        return (await supervisor.run(request)).stdout.text

    async def make_caller() -> Call:
        return call

    async with entomb.Supervisor() as supervisor:
        return await rate(make_caller)


async def through_gateway(port: int) -> float:
    """The callers speak HTTP by hand. A client library's work would take the gateway's cores from it."""
    body = json.dumps({"language": "python", "code": CODE, "stdin": "1 2\n"})
    request = f"POST /run_code HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    async def make_caller() -> Call:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def call() -> str:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.partition(b"content-length:")[2].split()[0])
            return str(json.loads(await reader.readexactly(length))["run_result"]["stdout"])

        return call

    return await rate(make_caller)


def gateway_rate() -> float:
    command = [sys.executable, "-m", "entomb.http", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as gateway:
        assert gateway.stdout
        try:
            return asyncio.run(through_gateway(int(gateway.stdout.readline().rpartition(":")[2])))
        finally:
            gateway.terminate()


if __name__ == "__main__":
    compare({"gateway": gateway_rate, "client": lambda: asyncio.run(through_client())}, goal=0.7)
