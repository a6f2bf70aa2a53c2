import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Self, Unpack, cast

from ._activity import Activity
from ._aliases import HostPath
from ._builds import BuildStep, build, build_params
from ._connection import Connection
from ._errors import SupervisorError
from ._files import off_loop, verified, write_files_off_loop
from ._following import OnOutput, follow, run_tied, submit, wait_for
from ._fork import Owner
from ._images import Image, export_to_file
from ._job import Job, JobLike, address_of, as_job, read_job, result_of
from ._json import Document, get_bytes
from ._output import Chunk
from ._process import PrivateServer
from ._request import as_document, split_stream
from ._request_types import Fields, RequestLike
from ._result import Result, without_a_job
from ._result_types import Artifact
from ._sandbox import Opening, Sandbox
from ._stdin import send
from ._window import Window

_MOST_TRANSFERS = 16  # Each counts for a MiB or so of the server's queue, so the rest wait here.
_MOST_BUILDS = 32  # A server lets a principal run 64 at once, so the rest wait here.
_LOOKAHEAD = 64  # Jobs submitted beyond those that can run, so that no slot waits for this process.
_MOST_RUNS = 16_000  # A connection may have 20,000 calls unanswered.


class Supervisor:
    """Runs jobs, within `async with`. Any number of one event loop's tasks may share it.

    `Supervisor()` is a private one, which dies with this process and whose jobs die with the block. It runs
    `concurrency` jobs at once (one for each core), and quarantines files in `state` ($XDG_STATE_HOME/entomb).
    With `reuse=False`, nothing that has served a job serves another. With `upstream_proxy`, an http:// URL, jobs reach
    public addresses through that proxy.
    """

    def __init__(
        self,
        *,
        concurrency: int | None = None,
        state: HostPath | None = None,
        reuse: bool = True,
        upstream_proxy: str | None = None,
    ) -> None:
        # Not a flag, which would show its password to every user of the host.
        self._variables = {} if upstream_proxy is None else {"ENTOMB_UPSTREAM_PROXY": upstream_proxy}
        self._flags = [] if concurrency is None else ["--jobs", str(concurrency)]
        self._flags += [] if state is None else ["--state", str(Path(state).absolute())]
        self._flags += [] if reuse else ["--no-reuse"]
        self._path: str | None = None
        self._server: PrivateServer | None = None
        self._opened: Connection | None = None
        self._windows: dict[str, Window] = {}  # By principal, since one's backlog must not hold up another.
        self._window_size = 0
        self._owner = Owner()
        self._reconnecting = asyncio.Lock()
        self._transfers = asyncio.Semaphore(_MOST_TRANSFERS)
        self._builds = asyncio.Semaphore(_MOST_BUILDS)

    @classmethod
    def connect(cls, path: HostPath) -> Self:
        """The server that listens at `path`. Leaving the block cancels this client's jobs, but for detached ones.

        If the connection is lost, the calls in flight raise, and the next call connects anew.
        """
        self = cls()
        self._path = os.fspath(path)
        return self

    async def __aenter__(self) -> Self:
        if self._opened:
            raise RuntimeError("this Supervisor is open already")
        self._owner = Owner()
        try:
            self._opened = await Connection.over(self._start() if self._path is None else await _reach(self._path))
            stats = await self._call("stats", {})
        except BaseException as error:
            if (complaint := await self._close()) and isinstance(error, SupervisorError):
                raise SupervisorError("no_supervisor", complaint) from None
            raise
        self._window_size = min(stats["concurrency"] + _LOOKAHEAD, _MOST_RUNS)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._close()

    async def run(
        self, request: RequestLike = (), /, *, on_output: OnOutput | None = None, **fields: Unpack[Fields]
    ) -> Result:
        """Runs a job to its end. A request that is not taken gives a `refused` result.

        If the task is cancelled, every process of the job is dead before the cancellation goes on. `on_output` gets
        all of the output as it comes, whatever `limits.output` keeps.
        """
        document, stdin = split_stream(request, fields)
        principal = str(document.get("principal") or "")  # The server refuses one that is no string.
        connection = await self._connection()
        while True:
            window = self._windows.setdefault(principal, Window(self._window_size))
            await window.enter()
            try:
                outcome = await run_tied(connection, "run", {"request": document}, on_output, stdin)
                if isinstance(outcome, Result):
                    return outcome
                if outcome.code != "queue_full" or not window.shrink():
                    return without_a_job(document, "refused", outcome)
            finally:
                window.leave()
                if window.idle:
                    self._windows.pop(principal, None)

    async def launch(
        self, request: RequestLike = (), /, *, detach: bool = False, interactive: bool = False, **fields: Unpack[Fields]
    ) -> Job:
        """Submits a job, or finds the one that has its key. On a server, a detached job outlives this client.

        An interactive job gets its stdin from `send`.
        """
        params = {"request": as_document(request, fields), "detach": detach}
        params |= {"interactive": True} if interactive else {}
        return read_job(await submit(await self._connection(), "submit", params))

    def open(self, request: RequestLike = (), /, *, detach: bool = False, **fields: Unpack[Fields]) -> Opening:
        """Opens a sandbox for many commands. Use it with `async with`, or await it and close it yourself.

        The request has no argv. Its `env`, `cwd` and limits are the defaults of the commands.
        """
        params = {"request": as_document(request, fields), "detach": detach}

        async def open_it() -> Sandbox:
            summary = await submit(await self._connection(), "open", params)
            return Sandbox(self._connection, self._transfers, read_job(summary))

        return Opening(open_it)

    async def attach(self, sandbox: JobLike) -> Sandbox:
        """A sandbox that is open already, by its id or as `Job(key=...)`."""
        return Sandbox(self._connection, self._transfers, await self.observe(sandbox))

    async def send(self, job: JobLike, data: bytes = b"", *, end: bool = False) -> bool:
        """Writes to an interactive job's stdin, and with `end` closes that. False if the job has ended."""
        return await send(await self._connection(), address_of(job), data, end=end)

    async def resize(self, job: JobLike, rows: int, columns: int) -> None:
        """Of a job, or a command, that has a terminal."""
        await self._call("resize", address_of(job) | {"rows": rows, "columns": columns})

    async def observe(self, job: JobLike) -> Job:
        """The job's state, with its result once it is done."""
        return read_job(await self._call("observe", address_of(job)))

    async def activity(self, *, principal: str | None = None) -> list[Activity]:
        """What each of the principal's jobs, sandboxes and commands is doing now, the oldest first."""
        listed = cast(list[Document], await self._call("activity", {"as": principal}))
        return [Activity.from_json(document) for document in listed]

    async def wait(self, job: JobLike) -> Result:
        """Cancelling this leaves the job running."""
        return await wait_for(await self._connection(), address_of(job))

    async def cancel(self, job: JobLike) -> Result:
        """Returns once every process of the job is dead. A job that had ended keeps its result."""
        return Result.from_json(await self._call("cancel", address_of(job)))

    def logs(self, job: JobLike) -> AsyncIterator[Chunk]:
        """The output that is kept so far, and then the rest as it comes. A reader 8 MiB behind misses some."""
        return follow(self._connection, address_of(job))

    async def read(self, artifact: Artifact) -> bytes:
        """The file's bytes, checked against its digest. It stays in quarantine."""
        return await off_loop(lambda read: b"".join(verified(artifact, read)), self._read_piece)

    async def adopt(self, job: JobLike, to: HostPath, *, overwrite: bool = False) -> list[Path]:
        """Writes the job's files beneath `to`, as `entomb adopt` does, and returns their paths."""
        result = as_job(job).result or result_of(await self.observe(job))
        paths = await write_files_off_loop(result.artifacts, self._read_piece, to, overwrite)
        if paths:
            await self._call("adopt", address_of(result))
        return paths

    async def discard(self, job: JobLike) -> None:
        """Deletes the job's files, if it has any."""
        result = as_job(job).result
        if result is None or result.artifacts:
            await self._call("discard", address_of(job))

    async def pull(self, source: HostPath, name: str | None = None, **fields: Unpack[Fields]) -> Image:
        """Stores an image ahead of its jobs, as `entomb image pull` does. Without a name it is called as its source."""
        request = as_document((), {**fields, "image": source})
        return Image.from_json(await self._call("pull", {"request": request, "name": name}))

    async def build(
        self,
        context: HostPath,
        *,
        tag: str,
        file: HostPath | None = None,
        target: str | None = None,
        build_args: Mapping[str, str] | None = None,
        secrets: Mapping[str, bytes | str] | None = None,
        no_cache: bool = False,
        on_step: Callable[[BuildStep], object] | None = None,
        on_output: Callable[[bytes], object] | None = None,
        **fields: Unpack[Fields],
    ) -> Image:
        """Builds a Dockerfile, as `entomb build` does. A step that fails raises `BuildError`.

        `fields`, such as `network` and `limits`, are for each step. Cancelling this ends the build.
        """
        params = build_params(context, file, build_args or {}, secrets or {})
        params |= {"name": tag, "target": target, "no_cache": no_cache, "request": as_document((), fields)}
        async with self._builds:
            return await build(await self._connection(), params, on_step, on_output)

    async def list_images(self) -> list[Document]:
        """Each stored image's `name`, `digest`, `source`, `bytes` and `used_ns`."""
        return cast(list[Document], await self._call("images", {}))

    async def remove_image(self, name: str) -> None:
        await self._call("remove_image", {"name": name})

    async def inspect_image(self, name: str, *, principal: str | None = None) -> Document:
        """As `entomb image inspect` prints it."""
        return await self._call("inspect_image", {"name": name, "as": principal})

    async def export_image(self, name: str, to: HostPath, *, tag: str = "", principal: str | None = None) -> None:
        """Writes a tar archive, which is both an OCI layout and what `docker load` takes."""
        await export_to_file(await self._connection(), {"name": name, "tag": tag, "as": principal}, to)

    async def prune_images(self) -> int | None:
        """Removes the layers and build steps that no image needs. Returns their bytes, or None under a policy."""
        freed: int | None = (await self._call("prune_images", {}))["bytes"]
        return freed

    async def _connection(self) -> Connection:
        self._owner.require("the Supervisor")
        if self._opened and self._opened.lost and self._path is not None:
            await self._reconnect(self._opened, self._path)
        if self._opened is None:
            raise SupervisorError("closed", "the Supervisor is not open; use it within `async with`")
        return self._opened

    async def _reconnect(self, lost: Connection, path: str) -> None:
        async with self._reconnecting:
            if self._opened is not lost:
                return
            try:
                fresh = await Connection.over(await _reach(path))
            except SupervisorError as error:
                raise SupervisorError("connection_lost", f"the server died and is not back: {error}") from None
            if self._opened is lost:
                self._opened = fresh
            else:  # The block was left meanwhile.
                fresh.close()

    async def _call(self, method: str, params: Document) -> Document:
        return await (await self._connection()).start(method, params).answer()

    async def _read_piece(self, artifact: Artifact, offset: int) -> bytes:
        place = {"id": artifact.job, "as": artifact.principal, "artifact": artifact.id, "offset": offset}
        return get_bytes(await self._call("read", place))

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._server = PrivateServer(self._flags, self._variables, theirs)
            return ours.dup()

    async def _close(self) -> str:
        connection, server = self._opened, self._server
        self._opened = self._server = None
        if connection:
            connection.close()
        return await server.wait() if server else ""


async def _reach(path: str) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as connecting:
        connecting.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(connecting, path)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise SupervisorError("no_server", f"cannot reach a server at {path!r}: {reason}") from None
        return connecting.dup()
