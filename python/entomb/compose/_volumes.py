"""A service's `volumes` and `tmpfs`."""

import posixpath
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from .. import Mount
from ._folder import Folder
from ._schema import ServiceSection
from ._service import Service, refusal

_HARMLESS_TMPFS_OPTIONS = ("", "rw", "exec", "suid", "nosuid", "nodev", "noatime")
_TMPFS_MODE = 0o1777


def with_storage(service: Service, section: ServiceSection, folder: Folder, copy_binds: bool) -> Service:
    mounts: list[Mount] = []
    copies: list[Mount] = []
    volumes = []
    tmpfs = dict(map(_tmpfs, section.tmpfs))
    for use in {use.target: use for use in section.volumes}.values():  # A later file's takes an earlier one's place.
        target = _absolute("volumes", use.target)
        if use.type == "bind":
            if not use.read_only and not copy_binds:
                raise refusal(f"volumes: the writable bind of {use.source!r} is not supported; add `:ro`, or COPY it")
            source = folder.find("volumes", use.source)
            if not use.source or not (source.is_file() or source.is_dir()):
                raise refusal(f"volumes: {use.source!r} is no file or folder")
            (mounts if use.read_only else copies).append(Mount(source, target))
        elif use.read_only:
            raise refusal(f"volumes: the read-only {use.type} at {target} is not supported")
        elif use.type == "tmpfs" or use.volume.nocopy:
            tmpfs[target] = _TMPFS_MODE if use.type == "tmpfs" else 0o755
        else:
            volumes.append(target)
    tmpfs.pop("/dev/shm", None)  # Every sandbox has that one.
    return replace(service, mounts=tuple(mounts), copies=tuple(copies), tmpfs=tmpfs, volumes=tuple(volumes))


def refuse_shared_copies(services: dict[str, Service]) -> None:
    """A copy stands in for a bind only if no other bind would show what is written to it."""
    sources = Counter(Path(bind.path) for service in services.values() for bind in (*service.mounts, *service.copies))
    above = {parent for source in sources for parent in source.parents}
    for name, service in services.items():
        for path in (Path(copy.path) for copy in service.copies):
            if sources[path] > 1 or path in above or sources.keys() & path.parents:
                raise refusal(f"services.{name}.volumes: the writable bind of {path} is shared, which is not supported")


def refuse_shared_volumes(services: dict[str, ServiceSection]) -> None:
    places: defaultdict[str, set[str]] = defaultdict(set)
    for name, service in services.items():
        for use in service.volumes:
            if use.type == "volume" and use.source:
                places[use.source].add(f"{name}:{use.target}")
    for volume, shared in places.items():
        if len(shared) > 1:
            raise refusal(f"volumes.{volume}: a shared volume is not supported ({', '.join(sorted(shared))})")


def _tmpfs(entry: str) -> tuple[str, int]:
    path, _, options = entry.partition(":")
    mode = _TMPFS_MODE
    for option in options.split(","):
        if given := re.fullmatch("mode=(0?[0-7]{1,4})", option):
            mode = int(given[1], 8)
        elif option not in _HARMLESS_TMPFS_OPTIONS:
            raise refusal(f"tmpfs: the option {option!r} is not supported")
    return _absolute("tmpfs", path), mode


def _absolute(key: str, path: str) -> str:
    if not path.startswith("/"):
        raise refusal(f"{key}: {path!r} is no absolute path")
    return posixpath.normpath(path)
