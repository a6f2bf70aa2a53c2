"""Services that are up."""

import asyncio
from contextlib import suppress
from typing import Self

from .. import Sandbox, SupervisorError
from .._waiting import outlast
from ._container import Container


class Stack:
    """Comes from `Composer.up`. Call `down`, or use it with `async with`."""

    def __init__(self) -> None:
        self.sandboxes: dict[str, Sandbox] = {}
        """Of the services that ran when all were up. A sandbox closes when its service's command ends."""
        self.keepers: dict[str, Sandbox] = {}
        """For each service that has `kept` folders, a sandbox in which to read them."""
        self._containers: dict[str, Container] = {}

    def is_running(self, service: str) -> bool:
        return service in self._containers and not self._containers[service].ending

    def files_of(self, service: str) -> Sandbox | None:
        """Its sandbox, even if the service has stopped. Only that of one which `keeps_files` is then still open."""
        return self._containers[service].box if service in self._containers else None

    async def down(self) -> None:
        """Ends every service. A cancellation waits for that. It may be called again."""
        endings = [*map(_end, self._containers.values()), *map(_close, self.keepers.values())]
        closing = asyncio.gather(*endings, return_exceptions=True)
        await outlast(closing)
        for error in closing.result():
            if error:
                raise error

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.down()


async def _end(container: Container) -> None:
    for task in container.tasks:
        task.cancel()
    await asyncio.gather(*container.tasks, return_exceptions=True)
    await _close(container.box)


async def _close(box: Sandbox) -> None:
    with suppress(SupervisorError):  # A sandbox does not outlive its supervisor.
        await box.close()
