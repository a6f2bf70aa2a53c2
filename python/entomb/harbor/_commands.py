"""Commands in a service, which behave as they do under `docker compose exec`."""

import asyncio
import signal

from harbor.environments.base import ExecResult, OutputCallback

from .. import Chunk, Request, Result, Sandbox
from .._result import signal_number

_HEAD_BYTES = 64 << 20
_TAIL_BYTES = 1 << 20
_MOST_ABANDONED = 32  # A sandbox runs 64 commands at once, and later ones would wait for these.
_STATUS_OF_ERRORS = {"not_found": 127, "not_executable": 126, "cwd_failed": 126}


class Commands:
    def __init__(self) -> None:
        self._abandoned: list[asyncio.Task[Result]] = []

    async def run(
        self, box: Sandbox, request: Request, timeout: float | None, callback: OutputCallback | None
    ) -> ExecResult:
        """A timeout or a cancellation ends only the waiting. So the verifier still finds the servers that an agent
        started before it ran out of time."""
        output = _Transcript()
        running = asyncio.create_task(box.run(request, on_output=output.take))
        running.add_done_callback(lambda _: output.end())
        try:
            async with asyncio.timeout(timeout or None):
                if callback:
                    await output.relay(callback)
                result = await asyncio.shield(running)
        except TimeoutError:
            raise RuntimeError(f"Command timed out after {timeout} seconds") from None
        finally:
            if not running.done():
                output.discard()
                self._abandon(running)
        status = _exit_status(result)
        text = output.text() + (f"{result.error.message}\n" if result.error else "")
        return ExecResult(stdout=text or None, return_code=status)

    def _abandon(self, running: asyncio.Task[Result]) -> None:
        running.add_done_callback(lambda _: running.cancelled() or running.exception())
        self._abandoned = [*(task for task in self._abandoned if not task.done()), running]
        if len(self._abandoned) > _MOST_ABANDONED:
            self._abandoned.pop(0).cancel()


class _Transcript:
    """Both streams, as they arrive. Of a flood it keeps the beginning and the end."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0
        self._has_ended = False
        self._news = asyncio.Event()

    def take(self, chunk: Chunk) -> None:
        if self._has_ended:
            return
        room = _HEAD_BYTES - len(self._head)
        self._head += chunk.data[:room]
        self._tail += chunk.data[room:]
        self._dropped += max(len(self._tail) - _TAIL_BYTES, 0)
        del self._tail[:-_TAIL_BYTES]
        self._news.set()

    def end(self) -> None:
        if self._dropped:
            self._head += f"\n[{self._dropped} bytes were left out]\n".encode()
        self._head += self._tail
        self._has_ended = True
        self._news.set()

    def discard(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._has_ended = True

    def text(self) -> str:
        return self._head.decode(errors="replace")

    async def relay(self, callback: OutputCallback) -> None:
        """Gives it each line, until the command has ended."""
        given = searched = 0
        while given < len(self._head) or not self._has_ended:
            line_end = self._head.find(b"\n", max(given, searched)) + 1
            if line_end or self._has_ended:
                line = self._head[given : line_end or None]
                given += len(line)
                await callback(line.decode(errors="replace"), "stdout")
            else:
                searched = len(self._head)
                self._news.clear()
                await self._news.wait()


def _exit_status(result: Result) -> int:
    if result.exit_code is not None:
        return result.exit_code
    if result.verdict == "signaled" and result.signal:
        return 128 + signal_number(result.signal)
    if result.verdict == "memory_limit":
        return 128 + signal.SIGKILL
    if result.error and result.error.code in _STATUS_OF_ERRORS:
        return _STATUS_OF_ERRORS[result.error.code]
    if result.error and result.error.message.startswith("user: "):
        return 126
    if result.verdict == "disk_limit":
        raise RuntimeError("the sandbox passed its storage limit; raise storage_mb, or pass --override-storage-mb")
    raise RuntimeError(result.error.message if result.error else f"the sandbox has ended: {result.verdict}")
