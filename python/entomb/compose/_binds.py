"""Binds of a task's files. No service may change those, so whatever one could write to is a copy, in a volume."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import Mount, Volume
from ._service import Service, Shared, refusal

_MOST_BINDS = 64


@dataclass(frozen=True)
class Bind:
    source: Path
    to: Path
    read_only: bool


def with_binds(services: Mapping[str, Service], binds: Mapping[str, list[Bind]]) -> dict[str, Service]:
    """`binds` has those of each service. All binds of one file show the same copy."""
    every_bind = [bind for own in binds.values() for bind in own]
    written = {bind.source for bind in every_bind if not bind.read_only}
    changing = sorted({bind.source for bind in every_bind if written & {bind.source, *bind.source.parents}})
    volume_names = {source: f"bind-{number}" for number, source in enumerate(changing)}
    inside: defaultdict[Path, list[Path]] = defaultdict(list)
    for source in changing:
        for folder in source.parents:
            inside[folder].append(source)

    completed = {}
    for name, service in services.items():
        mounts, shared = [], list(service.shared)
        for bind in _with_inner_binds(name, service, binds[name], inside):
            if volume_name := volume_names.get(bind.source):
                volume = Volume(volume_name, str(bind.to), read_only=bind.read_only, file=bind.source.is_file())
                shared.append(Shared(volume, bind.source))
            else:
                mounts.append(Mount(bind.source, str(bind.to)))
        completed[name] = replace(service, mounts=tuple(mounts), shared=tuple(shared))
    return completed


def _with_inner_binds(name: str, service: Service, binds: list[Bind], inside: Mapping[Path, list[Path]]) -> list[Bind]:
    """A bound folder may hold the source of another bind. That copy is bound there too, unless something covers it."""
    places = (*service.tmpfs, *service.volumes, *(shared.volume.to for shared in service.shared))
    taken = {*map(Path, places), *(bind.to for bind in binds)}
    found = list(binds)
    for bind in binds:
        for source in inside.get(bind.source, ()):
            to = bind.to / source.relative_to(bind.source)
            if taken.isdisjoint(place for place in (to, *to.parents) if bind.to in place.parents):
                found.append(Bind(source, to, bind.read_only))
        if len(found) > _MOST_BINDS:
            raise refusal(f"services.{name}.volumes: more than {_MOST_BINDS}, with the binds that lie in them")
    return found
