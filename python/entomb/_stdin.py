"""Streams bytes to an interactive job, as fast as it reads them."""

import asyncio
import io
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable
from concurrent.futures import Future
from functools import partial

from ._aliases import StdinStream
from ._connection import Connection
from ._json import Document, put_bytes

_PIECE_BYTES = 128 << 10


async def send(connection: Connection, address: Document, data: bytes, *, end: bool = False) -> bool:
    """False if the job has ended without taking all of it."""
    for start in range(0, len(data) or 1, _PIECE_BYTES):
        is_last = start + _PIECE_BYTES >= len(data)
        piece = put_bytes(data[start : start + _PIECE_BYTES]) | {"end": end and is_last}
        if not (await connection.start("write", address | piece).answer())["taken"]:
            return False
    return True


async def send_all(connection: Connection, address: Document, stream: StdinStream) -> None:
    async for data in _pieces_of(stream):
        if not await send(connection, address, data):
            return
    await send(connection, address, b"", end=True)


async def _pieces_of(stream: StdinStream) -> AsyncIterator[bytes]:
    if isinstance(stream, AsyncIterable):
        async for piece in stream:
            yield piece
        return
    # A file would otherwise be read line by line.
    if isinstance(stream, io.BufferedIOBase):
        stream = iter(partial(stream.read1, _PIECE_BYTES), b"")
    pieces = iter(stream)
    while (data := await _on_own_thread(lambda: next(pieces, None))) is not None:
        yield data


async def _on_own_thread(read: Callable[[], bytes | None]) -> bytes | None:
    """A read can block for ever, long after the job has ended. The loop's executor would wait for it at exit."""
    outcome: Future[bytes | None] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(read())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(outcome)
