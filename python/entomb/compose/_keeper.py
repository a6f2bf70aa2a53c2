"""Folders that outlast their service's sandbox. Each is a volume, which a second sandbox has too."""

from dataclasses import replace

from .. import Limits, Request, Volume
from . import _limits
from ._filling import in_project
from ._service import Service, Shared
from ._volumes import name_from

# A service overshoots its disk limit before it is stopped. Only far past that does the keeper end too.
_SPARE_DISK = 1 << 30


def with_kept_volumes(name: str, service: Service) -> Service:
    own = [path for path in service.kept if path not in service.mount_points]
    added = [Shared(Volume(name_from("kept", f"{name}:{path}"), path), nocopy=True) for path in own]
    return replace(service, shared=(*service.shared, *added))


def keepers_request(service: Service, project: str) -> Request:
    volumes = [shared.volume for shared in service.shared if shared.volume.to in service.kept]
    disk = service.limits.disk
    return Request(
        volumes=[replace(in_project(project, volume), read_only=True) for volume in volumes],
        limits=_limits.of_sandbox(Limits(disk=disk + _SPARE_DISK if isinstance(disk, int) else None)),
    )
