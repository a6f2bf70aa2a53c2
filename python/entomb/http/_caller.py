"""One HTTP request's way to the supervisor, and its share of the gateway."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, Self

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from .. import EntombError, Supervisor
from .._connection import Call, Connection
from .._json import Document

MOST_REQUESTS = 1024
MOST_HELD_BYTES = 1 << 30
# Every principal's answers come over one connection, in order. So none may have many large ones on the way.
_MOST_CALLS = 8


@dataclass
class _Wait:
    """All who wait for one job share a call, and the last to leave abandons it."""

    connection: Connection
    call: Call
    callers: int = 0


@dataclass
class Share:
    """What all the unanswered requests of one principal hold."""

    requests: int = 0
    held_bytes: int = 0
    calls: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_CALLS))
    # Those that wait for a sandbox have turns of their own, so that they hold up no other call.
    slow_calls: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MOST_CALLS))
    waits: dict[str, _Wait] = field(default_factory=dict)  # By job.


class Caller:
    """Holds a place in its principal's share, until release()."""

    def __init__(self, supervisor: Supervisor, principal: str, share: Share) -> None:
        if share.requests >= MOST_REQUESTS:
            raise EntombError("queue_full", f"{MOST_REQUESTS} of your requests are unanswered")
        share.requests += 1
        self._supervisor = supervisor
        self.principal = principal
        self._share = share
        self._held_bytes = 0
        self._waiting: tuple[str, _Wait] | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        caller: Self = request.scope["caller"]
        return caller

    def hold(self, size: int) -> None:
        if self._share.held_bytes + size > MOST_HELD_BYTES:
            raise EntombError("queue_full", f"your unanswered requests hold {MOST_HELD_BYTES >> 20} MiB")
        self._count(size)

    def _count(self, size: int) -> None:
        self._share.held_bytes += size
        self._held_bytes += size

    def release(self) -> None:
        self._share.held_bytes -= self._held_bytes
        self._share.requests -= 1
        if self._waiting:
            job, wait = self._waiting
            wait.callers -= 1
            if wait.callers == 0:
                wait.connection.abandon(wait.call)
                if self._share.waits.get(job) is wait:
                    del self._share.waits[job]

    def reply(self, document: Document) -> Response:
        """It counts in the share until the caller has read it."""
        self.hold(0)
        response = JSONResponse(document)
        self._count(len(response.body))  # A result that exists is not refused, but the next request is.
        return response

    def params(self, **own: Any) -> Document:
        """As a guest it has few grants, even if the supervisor has no policy."""
        return {"guest": True} | own | {"as": self.principal}

    async def connection(self) -> Connection:
        return await self._supervisor._connection()

    async def call(self, method: str, **params: Any) -> Document:
        """It keeps its turn until it is answered, even if the caller has left."""
        turns = self._share.slow_calls if method in ("put", "close", "snapshot", "pull") else self._share.calls
        await turns.acquire()
        try:
            call = (await self.connection()).start(method, self.params(**params))
        except BaseException:
            turns.release()
            raise
        call.ended.add_done_callback(lambda _: turns.release())
        return await call.answer()

    async def start_waiting(self, job: str) -> Call:
        connection, waits = await self.connection(), self._share.waits
        if job not in waits or waits[job].call.ended.done():
            waits[job] = _Wait(connection, connection.start("wait", self.params(id=job)))
        waits[job].callers += 1
        self._waiting = job, waits[job]
        return waits[job].call
