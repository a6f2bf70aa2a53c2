"""Calls that last as long as a job."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress

from ._aliases import StdinStream
from ._connection import Call, Connection
from ._errors import EntombError, SupervisorError
from ._job import address_of, read_job
from ._json import Document
from ._output import Chunk, Position
from ._result import Result
from ._stdin import send_all
from ._waiting import outlast

OnOutput = Callable[[Chunk], object]

_MOST_UNREAD_BYTES = 8 << 20
_CHUNK_OVERHEAD = 200


async def run_tied(
    connection: Connection, method: str, params: Document, on_output: OnOutput | None, stdin: StdinStream | None
) -> Result | EntombError:
    """The result of `run` or `exec`, or why the request was not taken.

    A cancellation, or an exception in `on_output` or `stdin`, is raised only once the job is dead.
    """
    if inspect.iscoroutinefunction(on_output):
        raise TypeError("on_output must be a plain function; to await between chunks, use launch() and logs()")
    position = Position()
    address: Document | None = None
    unwanted = False
    complaint: BaseException | None = None
    feeding: asyncio.Task[None] | None = None

    def stop() -> None:
        nonlocal unwanted
        unwanted = True
        if address:
            connection.tell("cancel", address)

    async def feed(job: Document, stream: StdinStream) -> None:
        nonlocal complaint
        try:
            await send_all(connection, job, stream)
        except Exception as error:  # The job must not take that for the end of its input.
            complaint = complaint or error
            stop()

    def listen(method: str, notice: Document) -> None:
        nonlocal address, complaint, feeding
        if method == "accepted":
            address = {"id": notice["id"], "as": notice["principal"]}
            if unwanted:
                stop()
            elif stdin is not None:
                feeding = asyncio.create_task(feed(address, stdin))
        elif method == "output" and on_output and not unwanted:
            try:
                for chunk in position.take(notice):
                    on_output(chunk)
            except BaseException as error:  # Even sys.exit() belongs to the task.
                complaint = error
                stop()

    try:
        options = {"announce": True, "stream": on_output is not None} | ({} if stdin is None else {"interactive": True})
        call = connection.start(method, params | options, listen)
        result = Result.from_json(await call.answer())
    except SupervisorError:
        raise
    except EntombError as refusal:
        return refusal
    except asyncio.CancelledError:
        stop()
        await outlast(call.ended)
        raise
    finally:
        if feeding:
            feeding.cancel()
    if complaint:
        raise complaint
    if on_output:
        for chunk in _rest(position, result):
            on_output(chunk)
    return result


async def submit(connection: Connection, method: str, params: Document) -> Document:
    """The answer of `submit`, `open`, `fork`, or an `exec` that does not wait. A cancellation ends what it started."""
    address: Document | None = None

    def listen(_: str, summary: Document) -> None:
        nonlocal address
        address = address_of(read_job(summary)) if summary["new"] else None

    # Only these two take long to answer.
    call = connection.start(method, params | ({"announce": True} if method in ("open", "fork") else {}), listen)
    try:
        return await call.answer()
    except asyncio.CancelledError:
        if not (params["detach"] and params.get("request", {}).get("key")):  # Nobody could find it again.
            if address:
                connection.tell("cancel", address)
            await _withdraw(connection, call)
        raise


async def _withdraw(connection: Connection, submission: Call) -> None:
    with suppress(asyncio.CancelledError):  # The caller raises the first.
        await outlast(submission.ended)
    summary = submission.ended.result()
    if isinstance(summary, dict) and summary.get("new"):
        with suppress(SupervisorError):
            await outlast(connection.start("cancel", address_of(read_job(summary))).ended)


async def wait_for(connection: Connection, address: Document) -> Result:
    """A cancellation ends only the waiting."""
    call = connection.start("wait", address)
    try:
        return Result.from_json(await call.answer())
    finally:
        connection.abandon(call)


async def follow(connect: Callable[[], Awaitable[Connection]], address: Document) -> AsyncGenerator[Chunk, None]:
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

    connection = await connect()
    call = connection.start("logs", address | {"follow": True}, listen)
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
        connection.abandon(call)
        room = 0  # For what is already on its way.
        unread.clear()
    for chunk in _rest(position, Result.from_json(await call.answer())):
        yield chunk


def _rest(position: Position, result: Result) -> Iterator[Chunk]:
    yield from position.rest("stdout", result.stdout)
    yield from position.rest("stderr", result.stderr)
