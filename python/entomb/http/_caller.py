"""One HTTP request's way to the supervisor, and its share of the gateway."""

from dataclasses import dataclass
from typing import Any, Self

from starlette.requests import Request

from .. import EntombError, Supervisor
from .._connection import Call, Connection
from .._json import Document

MOST_REQUESTS = 1024
MOST_HELD_BYTES = 1 << 30


@dataclass
class Share:
    """What all the unanswered requests of one principal hold."""

    requests: int = 0
    held_bytes: int = 0


class Caller:
    """Holds a place in its principal's share, until release()."""

    def __init__(self, supervisor: Supervisor, principal: str, share: Share) -> None:
        if share.requests >= MOST_REQUESTS:
            raise EntombError("queue_full", f"{MOST_REQUESTS} of your requests are unanswered")
        share.requests += 1
        self.supervisor = supervisor
        self.principal = principal
        self._share = share
        self._held_bytes = 0
        self._waiting: Call | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        caller: Self = request.scope["caller"]
        return caller

    def hold(self, size: int) -> None:
        if self._share.held_bytes + size > MOST_HELD_BYTES:
            raise EntombError("queue_full", f"your unanswered requests hold {MOST_HELD_BYTES >> 20} MiB")
        self._share.held_bytes += size
        self._held_bytes += size

    def release(self) -> None:
        self._share.held_bytes -= self._held_bytes
        self._held_bytes = 0
        # The supervisor goes on working for a wait that was given up, so that keeps its place until the job has ended.
        if self._waiting and not self._waiting.ended.done():
            self._waiting.ended.add_done_callback(lambda _: self.release())
        else:
            self._share.requests -= 1

    def params(self, **own: Any) -> Document:
        """As a guest it has few grants, even if the supervisor has no policy."""
        return own | {"as": self.principal, "guest": True}

    async def connection(self) -> Connection:
        return await self.supervisor._connection()

    async def call(self, method: str, **params: Any) -> Document:
        return await (await self.connection()).start(method, self.params(**params)).answer()

    async def start_waiting(self, job: str) -> Call:
        self._waiting = (await self.connection()).start("wait", self.params(id=job))
        return self._waiting
