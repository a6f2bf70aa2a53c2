"""Bounds on connections, for the times when they have no request that the gate could count."""

import asyncio
import resource
import socket
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IDLE_SECONDS = 75  # Longer than clients keep theirs, so that none sends into a closing one.
_STALL_SECONDS = 300
_MOST_HEAD_BYTES = 64 << 10
_MOST_IDLE = 16_384


def bound_stalls(listener: socket.socket) -> None:
    """The kernel then ends a connection whose caller has stopped reading, or has vanished without a word."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALL_SECONDS * 1000)


class BoundedProtocol(HttpToolsProtocol):
    """A connection is *idle* until a whole header has come, and again after each response.

    uvicorn's own timeout starts only after a response, and any byte stops it.
    """

    _idle: ClassVar[dict["BoundedProtocol", asyncio.TimerHandle]] = {}  # The longest idle first.
    _head_bytes: int | None = None  # Of a header that has begun.
    _is_deaf = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._begin_idling()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_idling()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_deaf:
            return
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > _MOST_HEAD_BYTES:
                self.send_400_response(f"The header is longer than {_MOST_HEAD_BYTES >> 10} KiB.")

    def on_message_begin(self) -> None:
        # uvicorn stops reading behind a pipelined request, and so would miss a hang-up. HTTP lets a server close after
        # its response instead, and the client then sends the rest again.
        if self.cycle and not self.cycle.response_complete:
            self._is_deaf = True
            self.cycle.keep_alive = False
        else:
            self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self._is_deaf:
            self._head_bytes = None
            self._end_idling()
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self._is_deaf:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._is_deaf:
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self.transport.is_closing():
            self._begin_idling()

    def _begin_idling(self) -> None:
        self._idle[self] = self.loop.call_later(IDLE_SECONDS, self._drop)
        # The rest of the file descriptors are for callers who have said who they are.
        if len(self._idle) > min(_MOST_IDLE, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2):
            next(iter(self._idle))._drop()

    def _end_idling(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()

    def _drop(self) -> None:
        self._end_idling()
        self.transport.close()
