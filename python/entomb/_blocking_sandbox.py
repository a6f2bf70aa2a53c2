"""An open sandbox for code that is not asynchronous."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, Unpack

from ._aliases import HostPath
from ._blocking import adopt_at_once
from ._errors import EntombError, SupervisorError
from ._following import OnOutput
from ._images import Image
from ._job import Job, JobLike
from ._loop_thread import LoopThread
from ._output import Chunk
from ._request_types import Fields, Network, RequestLike
from ._result import Result
from ._sandbox import Sandbox
from ._supervisor import Supervisor


def open(
    request: RequestLike = (),
    /,
    *,
    socket: HostPath | None = None,
    adopt_to: HostPath | None = None,
    overwrite: bool = False,
    state: HostPath | None = None,
    **fields: Unpack[Fields],
) -> "BlockingSandbox":
    """Opens a sandbox, under a supervisor of its own or on the server at `socket`. Use it with `with`, or close it.

    `adopt_to` adopts the collected files when it is closed; otherwise they stay in quarantine.
    """
    if socket is not None and state is not None:
        raise ValueError("give socket or state, not both: a server keeps files in its own state folder")
    thread = LoopThread()
    supervisor = Supervisor(concurrency=1, state=state) if socket is None else Supervisor.connect(socket)

    async def open_it() -> BlockingSandbox:
        async with AsyncExitStack() as on_failure:
            await on_failure.enter_async_context(supervisor)
            sandbox = await supervisor.open(request, **fields)
            on_failure.pop_all()
        return BlockingSandbox(_Session(thread, supervisor, adopt_to, overwrite), sandbox)

    try:
        return thread.complete(open_it())
    except BaseException:
        thread.close()
        raise


@dataclass
class _Session:
    """What a sandbox shares with its forks. It ends when the last of them has been closed."""

    thread: LoopThread
    supervisor: Supervisor
    adopt_to: HostPath | None
    overwrite: bool
    open_ids: set[str] = field(default_factory=set)  # Only the loop changes it.


class BlockingSandbox:
    """Comes from `entomb.open`. It has the methods of `Sandbox`, and any thread may call them."""

    def __init__(self, session: _Session, sandbox: Sandbox) -> None:
        self.id = sandbox.id
        self.result: Result | None = None
        self._session = session
        self._thread = session.thread
        self._sandbox = sandbox
        session.open_ids.add(self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        if not self._thread.owner.is_this_process:
            return
        try:
            self._close(self._sandbox._close_for_good)
        except EntombError:
            if exception is None:  # Otherwise that one says more.
                raise

    def run(
        self, request: RequestLike = (), /, *, on_output: OnOutput | None = None, **fields: Unpack[Fields]
    ) -> Result:
        """`on_output` is called on another thread."""
        return self._thread.complete(self._sandbox.run(request, on_output=on_output, **fields))

    def launch(self, request: RequestLike = (), /, *, interactive: bool = False, **fields: Unpack[Fields]) -> Job:
        return self._thread.complete(self._sandbox.launch(request, interactive=interactive, **fields))

    def observe(self, command: JobLike) -> Job:
        return self._thread.complete(self._sandbox.observe(command))

    def wait(self, command: JobLike) -> Result:
        return self._thread.complete(self._sandbox.wait(command))

    def cancel(self, command: JobLike) -> Result:
        return self._thread.complete(self._sandbox.cancel(command))

    def logs(self, command: JobLike) -> Iterator[Chunk]:
        chunks = self._sandbox.logs(command)

        async def next_chunk() -> Chunk | None:
            return await anext(chunks, None)

        return iter(lambda: self._thread.complete(next_chunk()), None)

    def send(self, command: JobLike, data: bytes = b"", *, end: bool = False) -> bool:
        return self._thread.complete(self._sandbox.send(command, data, end=end))

    def resize(self, command: JobLike, rows: int, columns: int) -> None:
        self._thread.complete(self._sandbox.resize(command, rows, columns))

    def write(
        self, path: HostPath, data: str | bytes, *, executable: bool | None = None, user: str | None = None
    ) -> None:
        self._thread.complete(self._sandbox.write(path, data, executable=executable, user=user))

    def make_folder(self, path: HostPath, *, user: str | None = None) -> None:
        self._thread.complete(self._sandbox.make_folder(path, user=user))

    def read(self, path: HostPath, *, user: str | None = None) -> bytes:
        return self._thread.complete(self._sandbox.read(path, user=user))

    def put(self, source: HostPath, to: str | None = None, *, user: str | None = None) -> None:
        self._thread.complete(self._sandbox.put(source, to, user=user))

    def get(self, path: HostPath, to: HostPath, *, overwrite: bool = False, user: str | None = None) -> list[Path]:
        return self._thread.complete(self._sandbox.get(path, to, overwrite=overwrite, user=user))

    def snapshot(self, name: str) -> Image:
        return self._thread.complete(self._sandbox.snapshot(name))

    def fork(self) -> "BlockingSandbox":
        """The copy outlasts this sandbox, and has its `adopt_to`."""

        async def fork_it() -> BlockingSandbox:
            return BlockingSandbox(self._session, await self._sandbox.fork())

        return self._thread.complete(fork_it())

    def set_network(self, network: Network | None) -> None:
        self._thread.complete(self._sandbox.set_network(network))

    @contextmanager
    def forward(self, port: int, *, local_port: int = 0) -> Iterator[str]:
        stack = AsyncExitStack()
        address = self._thread.complete(stack.enter_async_context(self._sandbox.forward(port, local_port=local_port)))
        try:
            yield address
        finally:
            if self.result is None:  # Otherwise it has ended with the sandbox.
                self._thread.complete(stack.aclose())

    def close(self, *, save: str | None = None) -> Result:
        if self.result is not None and save is not None:
            raise EntombError("sandbox_closed", f"cannot save {self.id} as {save!r}: it is closed already")
        return self._close(lambda: self._sandbox.close(save=save))

    def _close(self, close_it: Callable[[], Awaitable[Result]]) -> Result:
        session = self._session

        async def close_all() -> Result:
            stays_open = False
            try:
                self.result = await close_it()
                return await adopt_at_once(session.supervisor, self.result, session.adopt_to, session.overwrite)
            except EntombError as error:
                stays_open = self._sandbox.result is None and not isinstance(error, SupervisorError)
                raise
            finally:
                if not stays_open:
                    session.open_ids.discard(self.id)
                if not session.open_ids:
                    await session.supervisor.__aexit__()

        if self.result is None:
            try:
                self.result = self._thread.complete(close_all())
            finally:
                if not session.open_ids:
                    self._thread.close()
        return self.result
