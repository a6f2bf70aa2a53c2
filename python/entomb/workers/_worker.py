import asyncio
import math
import os
import socket as sockets
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

import psycopg
import saq
from saq.types import Context

from .._aliases import HostPath
from .._json import Document
from .._supervisor import Supervisor
from .._waiting import cancelling
from ._claims import FUNCTION, Claims
from ._database import open_queue
from ._delivery import Delivery, log


class _DrainingWorker(saq.Worker[Context]):
    """saq's own grace period goes on taking jobs, and lasts its whole length even with none."""

    def __init__(
        self, queue: saq.Queue, deliver: Callable[..., Awaitable[Any]], concurrency: int, drain: float
    ) -> None:
        super().__init__(
            queue,
            [(FUNCTION, deliver)],
            concurrency=concurrency,
            before_process=self._note_busy,
            cancellation_hard_deadline_s=math.inf,  # A job's own grace bounds this.
        )
        self._drain = drain
        self._busy: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()

    async def _note_busy(self, context: Context) -> None:
        if task := asyncio.current_task():
            self._busy.add(task)

    async def stop(self) -> None:
        self.event.set()
        for task in self.tasks.difference(self._busy):
            task.cancel()
        if self.tasks:
            ended, _ = await asyncio.wait(self.tasks, timeout=self._drain)
            self.tasks -= ended
        await super().stop()


async def work(
    url: str,
    *,
    queue: str = "entomb",
    concurrency: int | None = None,
    socket: HostPath | None = None,
    state: HostPath | None = None,
    lease: float = 30,
    drain: float = 30,
    retention: float = 7 * 86400,
) -> None:
    """Runs the queue's jobs, on the main thread, until SIGINT or SIGTERM or until it is cancelled.

    They run on the server at `socket`, or else each under a private supervisor. A job whose worker is silent for
    `lease` seconds is lost. At the end, jobs get `drain` seconds before they are cancelled. The database keeps files
    for `retention` seconds.
    """
    concurrency = len(os.sched_getaffinity(0)) if concurrency is None else concurrency
    if concurrency < 1 or not lease > 0 or not drain >= 0 or not retention >= 0:
        raise ValueError("concurrency and lease must be above 0, and drain and retention not below it")
    if socket is not None and state is not None:
        raise ValueError("give socket or state, not both: a server keeps files in its own state folder")
    name = f"{sockets.gethostname()}:{os.getpid()}"

    def new_supervisor() -> Supervisor:
        return Supervisor(concurrency=1, state=state) if socket is None else Supervisor.connect(socket)

    async with new_supervisor():
        pass  # A worker that can run nothing says so before it takes a job.
    async with open_queue(url, queue) as opened:
        claims = Claims(opened)

        async def deliver(context: Context, *, number: int) -> Document:
            context["job"].heartbeat = math.ceil(lease) + 30  # So that saq sweeps only what the lease has given up.
            delivery = Delivery(claims, name, lease, context["job"].update)
            result = await delivery.handle(number, new_supervisor())
            return {"id": result.id, "verdict": result.verdict, "exit_code": result.exit_code}

        upkeep = asyncio.create_task(_keep_tidy(claims, retention))
        try:
            await _DrainingWorker(opened, deliver, concurrency, drain).start()
        finally:
            upkeep.cancel()
            await asyncio.wait([upkeep])
    if cancelling():
        raise asyncio.CancelledError  # saq swallowed it.


async def _keep_tidy(claims: Claims, retention: float) -> None:
    pause = 0
    while not cancelling():
        await asyncio.sleep(pause)
        pause = 60
        try:
            await claims.tidy(retention)
        except psycopg.Error as error:
            log.warning("cannot tidy the database: %s", error)
