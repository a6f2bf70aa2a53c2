"""What the trials of one run share: a supervisor, and the images that it has built."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path

from .. import Supervisor
from ..compose import Composer

# Harbor decides how many trials run at once. With the default, a few long builds would keep all others from starting.
_CONCURRENCY = 1024


class Run:
    def __init__(self, supervisor: Supervisor) -> None:
        self.composer = Composer(supervisor)
        self.keeps_images = False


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
            run = Run(supervisor)
            try:
                yield run
            finally:
                if not run.keeps_images:
                    await run.composer.remove_built_images()
    finally:
        del _runs[key]
