"""The supervisors that an evaluation's tasks share: a private one, and a connection to each server."""

import asyncio
from collections import Counter
from weakref import WeakKeyDictionary

from .. import Supervisor
from ._pool import Pool

# Above the builds that run at once. With one place for each core, a few long builds would keep samples from starting.
_CONCURRENCY = 64


class Supervisors:
    """A `socket` of None stands for the private one."""

    def __init__(self) -> None:
        self.has_docker_task = False
        self._open: dict[str | None, Pool] = {}
        self._tasks: Counter[str | None] = Counter()
        self._changing = asyncio.Lock()

    async def join(self, socket: str | None) -> None:
        async with self._changing:
            if socket not in self._open:
                supervisor = Supervisor(concurrency=_CONCURRENCY) if socket is None else Supervisor.connect(socket)
                self._open[socket] = Pool(await supervisor.__aenter__())
            self._tasks[socket] += 1

    async def leave(self, socket: str | None) -> None:
        """When the last task leaves, every sandbox that is still open ends, and the images that were built go."""
        async with self._changing:
            self._tasks -= Counter([socket])
            if socket in self._open and socket not in self._tasks:
                pool = self._open.pop(socket)
                try:
                    await pool.composer.remove_built_images()
                finally:
                    await pool.supervisor.__aexit__()

    def __getitem__(self, socket: str | None) -> Pool:
        return self._open[socket]


_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, Supervisors] = WeakKeyDictionary()


def supervisors() -> Supervisors:
    return _by_loop.setdefault(asyncio.get_running_loop(), Supervisors())
