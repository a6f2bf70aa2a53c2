"""An open sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Unpack

from ._aliases import HostPath
from ._connection import Connection
from ._errors import EntombError, SupervisorError
from ._following import OnOutput, follow, run_tied, submit, wait_for
from ._fork import Owner
from ._images import Image
from ._job import Job, JobLike, address_of, read_job
from ._json import Document, get_bytes, put_path
from ._output import Chunk
from ._pieces import Pieces, PieceWriter, in_batches, pieces_of_bytes, pieces_of_path
from ._request import as_document, split_stream
from ._request_types import Fields, Network, RequestLike
from ._result import Result, without_a_job
from ._stdin import send
from ._waiting import outlast

_MOST_RUNS = 128  # Twice what a sandbox runs at once. The rest wait here, and so overflow no queue.


class Sandbox:
    """Comes from `Supervisor.open`. Files and background processes last from command to command.

    Any number of tasks may use it at once. A path in it may be relative to the workspace, or begin with ~/.
    """

    def __init__(self, connect: Callable[[], Awaitable[Connection]], transfers: asyncio.Semaphore, job: Job) -> None:
        if job.result and job.result.error:
            raise EntombError(job.result.error.code, job.result.error.message)
        if job.state != "open" or job.id is None:
            raise EntombError("sandbox_closed", f"{job.id} is no open sandbox: it is {job.state}")
        self.id = job.id
        self.result: Result | None = None
        """Its own, once it is closed. It has the collected files."""
        self._connect = connect
        self._transfers = transfers
        self._address = address_of(job)
        self._runs = asyncio.Semaphore(_MOST_RUNS)

    async def run(
        self, request: RequestLike = (), /, *, on_output: OnOutput | None = None, **fields: Unpack[Fields]
    ) -> Result:
        """As `Supervisor.run`. It returns when the command's own process has exited."""
        document, stdin = split_stream(request, fields)
        async with self._runs:
            outcome = await run_tied(
                await self._connect(), "exec", self._address | {"request": document}, on_output, stdin
            )
        return outcome if isinstance(outcome, Result) else without_a_job(document, "refused", outcome)

    async def launch(
        self, request: RequestLike = (), /, *, detach: bool = False, interactive: bool = False, **fields: Unpack[Fields]
    ) -> Job:
        """As `Supervisor.launch`. The command is a job to `wait`, `cancel`, `logs` and `send`, here or there."""
        options = {"wait": False, "detach": detach, "interactive": interactive}
        params = self._address | options | {"request": as_document(request, fields)}
        return read_job(await submit(await self._connect(), "exec", params))

    async def observe(self, command: JobLike) -> Job:
        return read_job(await self._call("observe", self._address_of(command)))

    async def wait(self, command: JobLike) -> Result:
        return await wait_for(await self._connect(), self._address_of(command))

    async def cancel(self, command: JobLike) -> Result:
        """Ends the command's whole tree, and nothing else."""
        return Result.from_json(await self._call("cancel", self._address_of(command)))

    def logs(self, command: JobLike) -> AsyncIterator[Chunk]:
        return follow(self._connect, self._address_of(command))

    async def send(self, command: JobLike, data: bytes = b"", *, end: bool = False) -> bool:
        return await send(await self._connect(), self._address_of(command), data, end=end)

    async def resize(self, command: JobLike, rows: int, columns: int) -> None:
        await self._call("resize", self._address_of(command) | {"rows": rows, "columns": columns})

    async def write(
        self, path: HostPath, data: str | bytes, *, executable: bool | None = None, user: str | None = None
    ) -> None:
        """Makes or replaces a file, and the folders above it, as `user`. A file that is replaced keeps its mode."""
        mode = {None: 0, True: 0o755, False: 0o644}[executable]
        pieces = pieces_of_bytes(data.encode() if isinstance(data, str) else data, os.fsencode(path), mode)
        for batch in in_batches(pieces):
            await self._put(batch, user)

    async def make_folder(self, path: HostPath, *, user: str | None = None) -> None:
        """As `mkdir -p`, which the image need not have."""
        await self._put([{"kind": "folder", **put_path(os.fsencode(path))}], user)

    async def read(self, path: HostPath, *, user: str | None = None) -> bytes:
        """With `user`, it fails unless that user may read the file."""
        parts = []

        def take(piece: Document) -> None:
            if piece["kind"] != "file":
                raise EntombError("transfer_failed", f"{os.fspath(path)!r} is a folder; use get()")
            parts.append(get_bytes(piece))

        async with self._transfers:
            await get_pieces(await self._connect(), self._address, path, take, user)
        return b"".join(parts)

    async def put(self, source: HostPath, to: str | None = None, *, user: str | None = None) -> None:
        """Streams a host file or folder in, as `entomb put` does."""
        await self._put_all(pieces_of_path(source, to), user)

    async def get(
        self, path: HostPath, to: HostPath, *, overwrite: bool = False, user: str | None = None
    ) -> list[Path]:
        """Streams a file or a folder into the host folder `to`, and returns the files. Links are left out.

        With a slash at the end of `path`, what the folder holds lands in `to` itself.
        """
        with PieceWriter(os.fspath(path), to, overwrite) as writer:
            async with self._transfers:
                await get_pieces(await self._connect(), self._address, path, writer.write, user)
        return writer.written

    async def snapshot(self, name: str) -> Image:
        """Stores its files, as they are at one instant, as an image. The sandbox goes on."""
        return Image.from_json(await self._call("snapshot", self._address | {"name": name}))

    def fork(self, *, detach: bool = False) -> "Opening":
        """Opens a copy of it, which has its files and settings but none of its processes. Use it as `open`."""

        async def open_it() -> Sandbox:
            summary = await submit(await self._connect(), "fork", self._address | {"detach": detach})
            return Sandbox(self._connect, self._transfers, read_job(summary))

        return Opening(open_it)

    async def set_network(self, network: Network | None) -> None:
        """Replaces its rules, and resets the connections that they forbid. `None` cuts it off."""
        if network and (network.group or network.hostname):
            raise ValueError("only a sandbox's rules can change, and not its group or its host name")
        await self._call("network", self._address | {"allow": network.allow if network and network.allow else []})

    @asynccontextmanager
    async def forward(self, port: int, *, local_port: int = 0) -> AsyncIterator[str]:
        """Gives the address, as `127.0.0.1:PORT`, that leads to this port of the sandbox until the block ends."""
        connection = await self._connect()
        listening: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        params = self._address | {"port": port, "local_port": local_port}
        call = connection.start("forward", params, lambda _, notice: listening.set_result(notice["address"]))
        try:
            outcomes: list[asyncio.Future[Any]] = [listening, call.ended]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
            if not listening.done():
                await call.answer()
            yield listening.result()
        finally:
            connection.abandon(call)
            await outlast(call.ended)

    async def close(self, *, save: str | None = None) -> Result:
        """Ends every process, collects the files, and returns `result`. A cancellation waits for that.

        With `save`, its files are first stored as an image of that name. If that fails, this raises and the sandbox
        stays open.
        """
        if self.result is None or save is not None:
            call = (await self._connect()).start("close", self._address | ({} if save is None else {"save": save}))
            await outlast(call.ended)
            self.result = Result.from_json(await call.answer())
        return self.result

    async def _close_for_good(self) -> Result:
        """For the end of a block, after which nobody could try the save again."""
        try:
            return await self.close()
        except SupervisorError:
            raise
        except EntombError as error:
            self.result = Result.from_json(await self._call("cancel", self._address))
            raise EntombError(error.code, error.message.removesuffix(". The sandbox is still open")) from None

    def _address_of(self, command: JobLike) -> Document:
        return address_of(command) | {"as": self._address["as"]}

    async def _call(self, method: str, params: Document) -> Document:
        return await (await self._connect()).start(method, params).answer()

    async def _put_all(self, pieces: Pieces, user: str | None) -> None:
        batches = in_batches(pieces)
        while batch := await asyncio.to_thread(next, batches, None):
            await self._put(batch, user)

    async def _put(self, batch: list[Document], user: str | None) -> None:
        async with self._transfers:
            await self._call("put", self._address | {"files": batch, "user": user})


async def get_pieces(
    connection: Connection, sandbox: Document, path: HostPath, take: Callable[[Document], None], user: str | None
) -> None:
    """`take` runs on the loop, so a slow disk slows the server's sending down, and fills no memory."""
    transfer: Document | None = None
    complaint: BaseException | None = None

    def give_up(reason: BaseException) -> None:
        nonlocal complaint
        complaint = reason
        if transfer:
            connection.tell("cancel", transfer)

    def listen(method: str, notice: Document) -> None:
        nonlocal transfer
        if method == "accepted":
            transfer = sandbox | {"id": notice["id"]}
            if complaint:
                give_up(complaint)
        elif not complaint:
            try:
                take(notice)
            except Exception as error:
                give_up(error)

    call = connection.start("get", sandbox | put_path(os.fsencode(path)) | {"announce": True, "user": user}, listen)
    try:
        await asyncio.shield(call.ended)
    except asyncio.CancelledError as error:
        give_up(error)
    if complaint:
        raise complaint
    await call.answer()


class Opening:
    """What `Supervisor.open` returns. Await it, or use it with `async with`, which closes the sandbox at the end."""

    def __init__(self, open_it: Callable[[], Coroutine[Any, Any, Sandbox]]) -> None:
        self._open_it = open_it

    def __await__(self) -> Generator[Any, None, Sandbox]:
        return self._open_it().__await__()

    async def __aenter__(self) -> Sandbox:
        self._sandbox = await self._open_it()
        self._owner = Owner()
        return self._sandbox

    async def __aexit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        if not self._owner.is_this_process:
            return
        try:
            await self._sandbox._close_for_good()
        except EntombError:
            if exception is None:  # Otherwise that one says more.
                raise
