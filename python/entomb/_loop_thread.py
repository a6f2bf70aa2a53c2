"""Lets blocking code use the asynchronous client."""

import asyncio
import queue
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ._errors import SupervisorError
from ._fork import Owner

_Outcome = TypeVar("_Outcome")


class LoopThread:
    """An event loop on a thread of its own, so that any thread may call, even from inside another loop."""

    def __init__(self) -> None:
        self.owner = Owner()
        self._lock = threading.Lock()
        self._closed = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="entomb", daemon=True)
        self._thread.start()

    def complete(self, work: Coroutine[Any, Any, _Outcome]) -> _Outcome:
        """If the calling thread is interrupted, the work is cancelled and waited for."""
        started: list[asyncio.Task[_Outcome | BaseException]] = []
        finished: queue.SimpleQueue[None] = queue.SimpleQueue()

        async def guarded() -> _Outcome | BaseException:
            try:
                return await work
            except BaseException as error:  # sys.exit() in a callback would otherwise stop the loop.
                return error

        def start() -> None:
            started.append(self._loop.create_task(guarded()))
            started[0].add_done_callback(lambda _: finished.put(None))

        may_wait = self.owner.is_this_process and threading.current_thread() is not self._thread
        if not (may_wait and self._schedule(start)):
            work.close()
            raise SupervisorError("closed", "it is closed, or was used from a forked process or from on_output")
        try:
            finished.get()
        except BaseException:
            self._schedule(lambda: started[0].cancel())
            if not (started and started[0].done()):
                finished.get()
            raise
        outcome = started[0].result()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def close(self) -> None:
        """Waits for the calls that are under way, which end once their supervisor is closed."""
        if not self.owner.is_this_process:  # A fork has no such thread.
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
        asyncio.run_coroutine_threadsafe(_outlast_other_tasks(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _schedule(self, callback: Callable[[], object]) -> bool:
        with self._lock:
            if not self._closed:
                self._loop.call_soon_threadsafe(callback)
            return not self._closed


async def _outlast_other_tasks() -> None:
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
