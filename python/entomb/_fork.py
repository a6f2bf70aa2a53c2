"""Keeps a forked child from using, closing or waiting for what is its parent's."""

import asyncio
import os
import select
import selectors
import socket
import threading
import weakref
from asyncio import AbstractEventLoop

from ._errors import SupervisorError

_loop_threads: weakref.WeakKeyDictionary[AbstractEventLoop, int] = weakref.WeakKeyDictionary()
_inherited_loops: weakref.WeakSet[AbstractEventLoop] = weakref.WeakSet()


class Owner:
    """The process that made this object."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    @property
    def is_this_process(self) -> bool:
        return self._pid == os.getpid()

    def require(self, subject: str) -> None:
        if not self.is_this_process:
            raise SupervisorError("closed", f"{subject} belongs to the parent of this forked process; open another")


def protect_running_loop() -> None:
    """From now on, a child that is forked inside this loop can end without harm to the parent's loop."""
    _loop_threads[asyncio.get_running_loop()] = threading.get_ident()


def is_inherited(loop: AbstractEventLoop) -> bool:
    """Whether this process was forked inside that loop. It then runs the loop only to cancel its tasks and exit."""
    return loop in _inherited_loops


def _separate_from_parent(loop: AbstractEventLoop) -> None:
    """A fork shares the loop's epoll instance and the socket pair through which threads and signals wake it.

    Closing the loop, as `asyncio.run` does on `sys.exit`, would take that pair out of the parent's epoll, and the
    parent would never wake again. asyncio has no public way to prevent it, so this swaps the files behind the numbers.
    """
    inside = vars(loop)
    reader, writer = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    with reader, writer, select.epoll() as epoll:
        for own, name in ((epoll, "_selector"), (reader, "_ssock"), (writer, "_csock")):
            os.dup2(own.fileno(), inside[name].fileno(), inheritable=False)
        epoll.register(inside["_ssock"], select.EPOLLIN)


def _enter_child() -> None:
    for loop, thread in _loop_threads.items():
        # The loops of other threads never run or close here.
        if thread == threading.get_ident() and loop.is_running():
            _inherited_loops.add(loop)
            if isinstance(getattr(loop, "_selector", None), selectors.EpollSelector):
                _separate_from_parent(loop)


os.register_at_fork(after_in_child=_enter_child)
