"""Calls that last as long as a job."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from ._connection import Connection
from ._errors import EntombError, SupervisorError
from ._json import Document
from ._output import Chunk, Position
from ._result import Result
from ._waiting import outlast

OnOutput = Callable[[Chunk], object]

_MOST_UNREAD_BYTES = 8 << 20
_CHUNK_OVERHEAD = 200


async def run_tied(connection: Connection, request: Document, on_output: OnOutput | None) -> Result | EntombError:
    """The result, or why the request was not taken.

    A cancellation, or an exception in `on_output`, is raised only once the job is dead.
    """
    if inspect.iscoroutinefunction(on_output):
        raise TypeError("on_output must be a plain function; to await between chunks, use launch() and logs()")
    position = Position()
    address: Document | None = None
    unwanted = False
    complaint: BaseException | None = None

    def stop() -> None:
        nonlocal unwanted
        unwanted = True
        if address:
            connection.tell("cancel", address)

    def listen(method: str, notice: Document) -> None:
        nonlocal address, complaint
        if method == "accepted":
            address = {"id": notice["id"], "as": notice["principal"]}
            if unwanted:
                stop()
        elif method == "output" and on_output and not unwanted:
            try:
                for chunk in position.take(notice):
                    on_output(chunk)
            except BaseException as error:  # Even sys.exit() belongs to the task.
                complaint = error
                stop()

    try:
        call = connection.start("run", {"request": request, "announce": True, "stream": on_output is not None}, listen)
        result = Result.from_json(await call.answer())
    except SupervisorError:
        raise
    except EntombError as refusal:
        return refusal
    except asyncio.CancelledError:
        stop()
        await outlast(call.ended)
        raise
    if complaint:
        raise complaint
    if on_output:
        for chunk in _rest(position, result):
            on_output(chunk)
    return result


async def follow(connect: Callable[[], Awaitable[Connection]], address: Document) -> AsyncIterator[Chunk]:
    """A reader that falls behind misses output, so that a flood fills no memory and holds up no other call."""
    position = Position()
    unread: deque[Chunk] = deque()
    room = _MOST_UNREAD_BYTES
    news = asyncio.Event()

    def listen(method: str, notice: Document) -> None:
        nonlocal room
        if method == "output":
            for chunk in position.take(notice, room=room > 0):
                unread.append(chunk)
                room -= len(chunk.data) + _CHUNK_OVERHEAD
            news.set()

    call = (await connect()).start("logs", address | {"follow": True}, listen)
    call.ended.add_done_callback(lambda _: news.set())
    try:
        while unread or not call.ended.done():
            if unread:
                room += len(unread[0].data) + _CHUNK_OVERHEAD
                yield unread.popleft()
            else:
                news.clear()
                await news.wait()
    finally:
        room = 0  # The server sends the rest anyway.
        unread.clear()
    for chunk in _rest(position, Result.from_json(await call.answer())):
        yield chunk


def _rest(position: Position, result: Result) -> Iterator[Chunk]:
    yield from position.rest("stdout", result.stdout)
    yield from position.rest("stderr", result.stderr)
