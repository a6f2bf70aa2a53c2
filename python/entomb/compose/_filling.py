"""Gives a stack's shared volumes their first files, before any service has them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

from .. import Request, Sandbox, Volume
from . import _limits
from ._service import ComposeError, Service, Shared, printable

Open = Callable[[str, Service, Request], Awaitable[tuple[Sandbox, object]]]

_VOLUME = "/.entomb-volume"
_SOURCE = "/.entomb-source"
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
                volume = replace(in_project(project, shared.volume), to=_VOLUME, read_only=False)
                request = Request(volumes=[volume], limits=_limits.of_sandbox(service.limits))
                box, _ = await open_box(name, replace(service, user="0", working_dir="/"), request)
                holders.push_async_callback(box.close)
                await _fill(box, name, shared)
        yield


async def _fill(box: Sandbox, service: str, shared: Shared) -> None:
    if shared.source and not shared.volume.file:
        await box.put(shared.source, _VOLUME)
        return
    if shared.source:  # `put` replaces a file, which a mounted one does not allow.
        await box.put(shared.source, _SOURCE)
    result = await box.run(["sh", "-c", _FILL, "sh", _SOURCE if shared.source else shared.volume.to, _VOLUME])
    if not result.ok:
        cause = result.error.message if result.error else result.stderr.text or result.verdict
        message = f"the service {service} could not fill its volume at {shared.volume.to} with sh, ls and cp: {cause}"
        raise ComposeError("service_failed", printable(message))
