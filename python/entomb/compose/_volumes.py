"""A service's `volumes` and `tmpfs`."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from .. import Volume
from ._binds import Bind
from ._folder import Folder
from ._schema import ServiceSection
from ._service import Service, Shared, refusal

_HARMLESS_TMPFS_OPTIONS = ("", "rw", "exec", "suid", "nosuid", "nodev", "noatime")
_TMPFS_MODE = 0o1777


def with_storage(
    service: Service, section: ServiceSection, folder: Folder, copy_binds: bool, shared_names: set[str]
) -> tuple[Service, list[Bind]]:
    """The binds come apart, since what becomes of each depends on those of the other services."""
    binds = []
    volumes = []
    shared = []
    tmpfs = dict(map(_tmpfs, section.tmpfs))
    for use in {use.target: use for use in section.volumes}.values():  # A later file's takes an earlier one's place.
        target = _absolute("volumes", use.target)
        if use.type == "bind":
            if not use.read_only and not copy_binds:
                raise refusal(f"volumes: the writable bind of {use.source!r} is not supported; add `:ro`, or COPY it")
            source = folder.find("volumes", use.source)
            will_be_made = not use.read_only and not source.exists()  # By Docker, since git keeps no empty folder.
            if not use.source or not (source.is_file() or source.is_dir() or will_be_made):
                raise refusal(f"volumes: {use.source!r} is no file or folder")
            binds.append(Bind(source, Path(target), use.read_only))
        elif use.type == "volume" and use.source in shared_names:
            volume = Volume(name_from("volume", use.source), target, read_only=use.read_only)
            shared.append(Shared(volume, nocopy=use.volume.nocopy))
        elif use.read_only:
            raise refusal(f"volumes: the read-only {use.type} at {target} is not supported")
        elif use.type == "tmpfs" or use.volume.nocopy:
            tmpfs[target] = _TMPFS_MODE if use.type == "tmpfs" else 0o755
        else:
            volumes.append(target)
    tmpfs.pop("/dev/shm", None)  # Every sandbox has that one.
    return replace(service, tmpfs=tmpfs, volumes=tuple(volumes), shared=tuple(shared)), binds


def with_covered_volumes(name: str, service: Service, of_image: Iterable[str]) -> Service:
    """A volume that one service has alone is just a folder, unless another mount would cover that."""
    mounted = service.mount_points
    own = sorted({*service.volumes, *(posixpath.normpath(posixpath.join("/", path)) for path in of_image)} - mounted)
    covered = [path for path in own if not mounted.isdisjoint(map(str, Path(path).parents))]
    return replace(
        service,
        volumes=tuple(path for path in own if path not in covered),
        shared=(*service.shared, *(Shared(Volume(name_from("own", f"{name}:{path}"), path)) for path in covered)),
    )


def name_from(kind: str, text: str) -> str:
    return f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def shared_names(services: dict[str, ServiceSection]) -> set[str]:
    """The volumes that are mounted more than once. Any other is simply a folder of its sandbox."""
    uses = Counter(use.source for service in services.values() for use in service.volumes if use.type == "volume")
    return {name for name, count in uses.items() if name and count > 1}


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
