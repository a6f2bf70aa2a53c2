"""What the trials of one run share: a supervisor, and each task's images."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Mapping
from pathlib import Path

from .. import Supervisor
from ..compose import Composer, Service, Stack

# Harbor decides how many trials run at once. With the default, a few long builds would keep all others from starting.
_CONCURRENCY = 1024


class Run:
    """A `task` is the folder of an environment. Each call of `up`, even one that fails, needs one of `release`."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._composers: dict[Path, Composer] = {}
        self._trials: Counter[Path] = Counter()

    async def up(self, task: Path, services: Mapping[str, Service]) -> Stack:
        self._trials[task] += 1
        return await self._composers.setdefault(task, Composer(self._supervisor)).up(services)

    async def release(self, task: Path, delete: bool) -> None:
        """A full store evicts cached steps but no named image, so a large data set must not keep one for each task."""
        self._trials[task] -= 1
        if not self._trials[task]:
            del self._trials[task]
            composer = self._composers.pop(task)
            if delete:
                await composer.remove_built_images()


_Key = tuple[asyncio.AbstractEventLoop, Path | None]
_runs: dict[_Key, tuple[AsyncGenerator[Run], asyncio.Future[Run]]] = {}


async def current_run(state: Path | None) -> Run:
    """It lasts as long as the event loop."""
    key = asyncio.get_running_loop(), state
    if key not in _runs:
        holder = _hold(key)
        _runs[key] = holder, asyncio.ensure_future(anext(holder))
    return await asyncio.shield(_runs[key][1])


async def _hold(key: _Key) -> AsyncGenerator[Run]:
    """Harbor tells an environment nothing of a run's end. But asyncio closes its generators once every task has
    ended, so even a trial that was cancelled can still fetch its logs."""
    try:
        async with Supervisor(state=key[1], concurrency=_CONCURRENCY) as supervisor:
            yield Run(supervisor)
    finally:
        del _runs[key]
