"""Waiting that a cancellation must not cut short, and the bound on waiting for a peer that is silent."""

import asyncio
from typing import Any

from ._fork import is_inherited

# A server may hold a message back for a minute, and giving up on it ends jobs, so this is well above that.
SILENCE_SECONDS = 120.0


async def outlast(future: asyncio.Future[Any]) -> None:
    """Waits until `future` is done. A cancellation that comes meanwhile is raised only then."""
    cancelled = None
    while not future.done() and not is_inherited(future.get_loop()):  # A fork lacks the threads that would end it.
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled


def cancelling() -> bool:
    """Whether this task was cancelled, even if a library swallowed that."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
