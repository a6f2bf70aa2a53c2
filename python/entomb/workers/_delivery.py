"""What a worker does with one delivery from saq: claim, execute, heartbeat, settle."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import psycopg

from .._errors import EntombError, SupervisorError
from .._json import Document
from .._result import Result
from .._result_types import Failure
from .._supervisor import Supervisor
from .._waiting import cancelling, outlast
from ._claims import Claims, Record

log = logging.getLogger("entomb.workers")

_PIECE = 1 << 20


class Delivery:
    """`touch` tells saq that the delivery is alive."""

    def __init__(self, claims: Claims, worker: str, lease: float, touch: Callable[[], Awaitable[None]]) -> None:
        self._claims = claims
        self._worker = worker
        self._lease = lease
        self._touch = touch
        self._unwanted: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def handle(self, number: int, supervisor: Supervisor) -> Result:
        """If it is cancelled, as by an abort, the job is dead and settled before that goes on."""
        record = await self._claims.get(number)
        if record.state == "queued":
            # Before the claim, so that a worker that cannot run the job leaves it to another.
            async with supervisor:
                attempt = asyncio.create_task(self._attempt(replace(record, state="running"), supervisor))
                try:
                    await asyncio.shield(attempt)
                finally:
                    self._give_up()
                    await outlast(attempt)
        return await self._claims.wait(await self._claims.get(number), self._touch)

    def _give_up(self) -> None:
        if not self._unwanted.done():
            self._unwanted.set_result(None)

    async def _attempt(self, record: Record, supervisor: Supervisor) -> None:
        claimed = time.monotonic()
        request = await self._claims.claim(record, self._worker, self._lease)
        if request is None:
            return
        heart = asyncio.create_task(self._beat(record, claimed))
        try:
            result = await self._execute(record, request, supervisor)
            result = await self._move_files(record, result, supervisor)
            await self._insist(partial(self._claims.settle, record, result))
        finally:
            heart.cancel()
            await asyncio.wait([heart])

    async def _execute(self, record: Record, request: Document, supervisor: Supervisor) -> Result:
        job = None
        try:
            job = await supervisor.launch(request | {"key": None})
            ending = asyncio.create_task(supervisor.wait(job))
            either: list[asyncio.Future[Any]] = [ending, self._unwanted]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not ending.done():
                with suppress(EntombError):  # Then `ending` fails too, or the job runs on to its limits.
                    await supervisor.cancel(job)
            return await ending
        except EntombError as error:
            if job is not None or isinstance(error, SupervisorError):
                return record.ending("lost", error)
            if error.code in ("draining", "queue_full") and await self._claims.release(record, request):
                raise  # saq delivers it again.
            return record.ending("refused", error)

    async def _move_files(self, record: Record, result: Result, supervisor: Supervisor) -> Result:
        """Into the database, from which a client on any host can take them."""
        try:
            for artifact in result.artifacts:
                data = memoryview(await supervisor.read(artifact))
                for start in range(0, len(data) or 1, _PIECE):
                    piece = bytes(data[start : start + _PIECE])
                    await self._insist(partial(self._claims.put_piece, record, artifact, start, piece))
        except EntombError as error:
            return replace(result, artifacts=(), error=Failure(error.code, f"cannot read its files: {error}"))
        with suppress(EntombError):  # Then they expire.
            await supervisor.discard(result)
        return result

    async def _beat(self, record: Record, claimed: float) -> None:
        def expire() -> None:
            log.error("the lease on job %d has run out; others may call it lost, so it is killed", record.number)
            self._give_up()

        def alarm_from(start: float) -> asyncio.TimerHandle:
            return asyncio.get_running_loop().call_later(start + self._lease - time.monotonic(), expire)

        alarm = alarm_from(claimed)  # A timer, since a call to a database that has gone silent may never return.
        try:
            while not cancelling():
                await asyncio.sleep(min(self._lease / 4, 1))
                with suppress(psycopg.Error):
                    sent = time.monotonic()
                    if not await self._claims.renew(record, self._lease):
                        self._give_up()
                    alarm.cancel()
                    alarm = alarm_from(sent)
                    await self._touch()
        finally:
            alarm.cancel()

    async def _insist(self, step: Callable[[], Awaitable[None]]) -> None:
        """Rides out a database that is away for less than a lease."""
        deadline = time.monotonic() + self._lease
        while True:
            try:
                return await step()
            except psycopg.OperationalError:
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(0.1)
