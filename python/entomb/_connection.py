"""JSON-RPC over the control socket. It has no task of its own, so it keeps working while every task is cancelled."""

import asyncio
import itertools
import json
import os
import socket
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, cast

from . import _waiting
from ._errors import EntombError, SupervisorError
from ._fork import is_inherited, protect_running_loop
from ._json import Document, encode

# Gets a notification's method and params. It must not raise.
Listener = Callable[[str, Document], None]

_CHECKS_IN_A_SILENCE = 12


@dataclass(frozen=True, slots=True)
class Call:
    """`ended` never fails and is never cancelled, so nobody has to collect it."""

    ended: asyncio.Future[Document | EntombError]
    listener: Listener | None
    number: int

    async def answer(self) -> Document:
        outcome = await asyncio.shield(self.ended)
        if isinstance(outcome, EntombError):
            raise outcome
        return outcome


class Connection(asyncio.Protocol):
    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._loop = asyncio.get_running_loop()
        self._numbers = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._unfinished_line = bytearray()
        self._failure: tuple[str, str] | None = None
        self._silent_checks = 0
        _connections.add(self)
        protect_running_loop()

    @classmethod
    async def over(cls, connected: socket.socket) -> Self:
        self = cls(connected)
        await self._loop.create_unix_connection(lambda: self, sock=connected)
        return self

    def start(self, method: str, params: Document, listener: Listener | None = None) -> Call:
        if self._failure:
            raise SupervisorError(*self._failure)
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError("a Supervisor belongs to the event loop that opened it")
        number = next(self._numbers)
        self._transport.write(encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + b"\n")
        call = self._calls[number] = Call(self._loop.create_future(), listener, number)
        return call

    def tell(self, method: str, params: Document) -> None:
        """A call that gets no answer."""
        if not self._failure:
            self._transport.write(encode({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n")

    def abandon(self, call: Call) -> None:
        """Ends a `wait` or a `logs` whose answer is no longer wanted. The job goes on."""
        if not call.ended.done():
            self.tell("abandon", {"call": call.number})

    @property
    def lost(self) -> bool:
        """Whether it was the server that ended it, and not this process."""
        return self._failure is not None and self._failure[0] != "closed"

    def close(self) -> None:
        self._fail("closed", "the Supervisor is closed")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._check_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail("connection_lost", "the supervisor died, or closed the connection")

    def eof_received(self) -> None:
        self.connection_lost(None)  # Otherwise the transport would first try to send all that it holds.

    def data_received(self, data: bytes) -> None:
        self._silent_checks = 0
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join((self._unfinished_line, lines[0]))
            self._unfinished_line.clear()
        self._unfinished_line += rest
        for line in lines:
            self._receive(json.loads(line))

    def _receive(self, message: dict[str, Any]) -> None:
        if "method" in message:
            call = self._calls.get(message["params"].get("call"))
            if call and call.listener:
                call.listener(message["method"], message["params"])
        elif message["id"] is None:
            # Nothing says which call will now get no answer.
            self._fail(message["error"]["data"]["code"], message["error"]["message"])
        elif call := self._calls.pop(message["id"], None):
            error = message.get("error")
            call.ended.set_result(EntombError(error["data"]["code"], error["message"]) if error else message["result"])

    def _check_later(self) -> None:
        self._next_check = self._loop.call_later(_waiting.SILENCE_SECONDS / _CHECKS_IN_A_SILENCE, self._check_for_life)

    def _check_for_life(self) -> None:
        """A job may be quiet for days, so this asks the supervisor something that it answers at once.

        It counts checks and not seconds, so time in which this process was stopped or busy is held against nobody.
        """
        if self._failure:
            return
        self._silent_checks = self._silent_checks + 1 if self._calls else 0
        self._check_later()
        if self._silent_checks == 2:
            self.start("stats", {})
        elif self._silent_checks > _CHECKS_IN_A_SILENCE:
            self._fail("connection_lost", f"the supervisor has answered nothing for {_waiting.SILENCE_SECONDS:g} s")

    def _fail(self, code: str, message: str) -> None:
        if self._failure:
            return
        self._failure = code, message
        self._next_check.cancel()
        self._transport.abort()
        self._end_calls(code, message)

    def _end_calls(self, code: str, message: str) -> None:
        for call in self._calls.values():
            call.ended.set_result(SupervisorError(code, message))
        self._calls.clear()

    def _disown(self) -> None:
        """In a forked child, whose copy of the socket would keep the parent's jobs alive and steal its answers."""
        self._failure = "closed", "the Supervisor belongs to the parent of this forked process; open another"
        if is_inherited(self._loop):
            self._end_calls(*self._failure)
        if self._socket.fileno() >= 0:
            # The number stays taken, since the inherited transport may yet close it.
            with socket.socket(socket.AF_UNIX) as unconnected:
                os.dup2(unconnected.fileno(), self._socket.fileno(), inheritable=False)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _disown_all() -> None:
    for connection in _connections:
        connection._disown()


os.register_at_fork(after_in_child=_disown_all)
