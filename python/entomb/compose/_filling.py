"""Gives a stack's shared volumes their first files, before any service has them."""

import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

from .. import Input, Request, Sandbox, Volume
from . import _limits
from ._service import ComposeError, Service, Shared, printable

Open = Callable[[str, Service, Request], Awaitable[tuple[Sandbox, object]]]

_VOLUME = "/.entomb-volume"
_SOURCE = "/workspace/.entomb-source"  # A bind's files come as an input, which keeps their modes and times.
_FILL = """
if [ -f "$2" ]; then exec cp -p "$1" "$2"; fi
if [ ! -d "$1" ]; then exit 0; fi
held=$(ls -A "$2") || exit
[ -n "$held" ] || cp -a "$1/." "$2"
"""


def in_project(project: str, volume: Volume) -> Volume:
    return replace(volume, name=f"{project}-{volume.name}")


@asynccontextmanager
async def filled_volumes(services: Mapping[str, Service], project: str, open_box: Open) -> AsyncIterator[None]:
    """A volume lasts only while a sandbox has it, so open the services within this.

    As under Docker, the services take their turns in the order of `depends_on`, and each fills what is still empty.
    """
    order = TopologicalSorter({name: service.depends_on for name, service in services.items()}).static_order()
    copied: set[Path] = set()
    async with AsyncExitStack() as holders:
        for name in order:
            service = services[name]
            for shared in service.shared:
                if shared.nocopy or shared.source in copied:
                    continue
                if shared.source:
                    copied.add(shared.source)
                request = _request_for(shared, project, service)
                box, _ = await open_box(name, replace(service, user="0", working_dir="/"), request)
                holders.push_async_callback(box.close)
                if not _is_filled_by_input(shared):
                    await _fill(box, name, shared)
        yield


def _is_filled_by_input(shared: Shared) -> bool:
    """An input replaces a file, which a mounted one does not allow. So that is copied into its volume."""
    return shared.source is not None and not shared.volume.file


def _request_for(shared: Shared, project: str, service: Service) -> Request:
    place = _SOURCE if _is_filled_by_input(shared) else _VOLUME
    return Request(
        volumes=[replace(in_project(project, shared.volume), to=place, read_only=False)],
        inputs=[Input(posixpath.basename(_SOURCE), path=shared.source)]
        if shared.source and shared.source.exists()
        else [],
        limits=_limits.of_sandbox(service.limits),
    )


async def _fill(box: Sandbox, service: str, shared: Shared) -> None:
    result = await box.run(["sh", "-c", _FILL, "sh", _SOURCE if shared.source else shared.volume.to, _VOLUME])
    if not result.ok:
        cause = result.error.message if result.error else result.stderr.text or result.verdict
        message = f"the service {service} could not fill its volume at {shared.volume.to} with sh, ls and cp: {cause}"
        raise ComposeError("service_failed", printable(message))
