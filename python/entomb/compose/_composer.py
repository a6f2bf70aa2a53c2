"""Brings services up."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .. import Cache, EntombError, Network, Request, Sandbox, Supervisor
from .._waiting import outlast
from . import _limits
from ._container import Container
from ._filling import filled_volumes, in_project
from ._images import StoredImage, is_worth_another_try, name_for, obtain
from ._keeper import keepers_request, with_kept_volumes
from ._load import check_order
from ._names import hostname_of, peers_of, write_hosts
from ._service import Service
from ._stack import Stack
from ._volumes import with_covered_volumes

_EMPTY_CACHE = "compose-tmpfs"  # It is only ever private, so nothing is stored under this name.


class Composer:
    """Share one among the trials of a run. It builds or pulls each image once, however many ask at the same time."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._images: dict[str, StoredImage] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._built: set[str] = set()

    async def prepare(self, services: Mapping[str, Service]) -> None:
        """Builds and pulls the images ahead of `up`, which otherwise does that. A step that fails raises BuildError."""
        await _all(self._image_of(service) for service in services.values())

    async def up(self, services: Mapping[str, Service], *, labels: Mapping[str, str] | None = None) -> Stack:
        """Starts each service once those that it depends on are ready, and returns when all run and are healthy.

        It has no deadline of its own, so use `asyncio.timeout`. If it fails or is cancelled, nothing is left running.
        """
        check_order(services)
        await self.prepare(services)
        services = {name: with_kept_volumes(name, service) for name, service in services.items()}
        services = {
            name: with_covered_volumes(name, service, (await self._image_of(service)).config.get("Volumes") or ())
            for name, service in services.items()
        }
        stack = Stack()
        containers = stack._containers
        project = f"compose-{secrets.token_hex(8)}"

        async def create(name: str, service: Service) -> None:
            request = _request(name, services, project, labels)
            box, image = await self._open(name, service, request)
            containers[name] = Container(name, service, image.config, box)
            await containers[name].furnish()

        async def keep(name: str, service: Service) -> None:
            as_root = replace(service, user="0", working_dir="/")
            stack.keepers[name], _ = await self._open(name, as_root, keepers_request(service, project))

        async def start(name: str, service: Service) -> None:
            await _all(containers[other].reach(condition) for other, condition in service.depends_on.items())
            await containers[name].start()
            await containers[name].come_up()

        try:
            async with filled_volumes(services, project, self._open):
                keepers = [keep(name, service) for name, service in services.items() if service.kept]
                await _all([*(create(*item) for item in services.items()), *keepers])
            await write_hosts(services, {name: container.box for name, container in containers.items()})
            await _all(start(*item) for item in services.items())
            for container in containers.values():
                container.check_not_failed()
        except BaseException:
            await stack.down()
            raise
        stack.sandboxes = {name: containers[name].box for name in services if not containers[name].ending}
        return stack

    async def remove_built_images(self) -> None:
        """Their steps stay cached, so building them again is quick."""
        while self._built:
            name = self._built.pop()
            self._images.pop(name, None)
            with suppress(EntombError):  # Another run may have been first.
                await self._supervisor.remove_image(name)

    async def _image_of(self, service: Service, lost: StoredImage | None = None) -> StoredImage:
        name = name_for(service)
        async with self._turns[name]:  # If the first to ask is cancelled, the next goes on from its cached steps.
            if self._images.get(name) is lost or name not in self._images:
                if service.build:
                    self._built.add(name)
                self._images[name] = await obtain(self._supervisor, service)
            return self._images[name]

    async def _open(self, name: str, service: Service, request: Request) -> tuple[Sandbox, StoredImage]:
        image, attempt = None, 0
        while True:
            image, attempt = await self._image_of(service, lost=image), attempt + 1
            user = service.user or image.config.get("User") or "0"
            cwd = service.working_dir or image.config.get("WorkingDir") or "/"
            try:
                return await self._supervisor.open(request, image=image.digest, user=user, cwd=cwd), image
            except EntombError as error:
                if not is_worth_another_try(error, attempt):
                    raise type(error)(error.code, f"the service {name}: {error.message}") from None


def _request(name: str, services: Mapping[str, Service], project: str, labels: Mapping[str, str] | None) -> Request:
    service = services[name]
    hostname = hostname_of(name, service)
    group = f"{project}-{service.network}"[:256] if len(peers_of(service, services)) > 1 else None
    return Request(
        env={"HOSTNAME": hostname, **service.environment},
        network=Network(service.allow, group=group, hostname=hostname, no_variables=True),
        limits=_limits.of_sandbox(service.limits),
        mounts=service.mounts,
        volumes=[in_project(project, shared.volume) for shared in service.shared],
        caches=[Cache(f"{_EMPTY_CACHE}-{number}", path, private=True) for number, path in enumerate(service.tmpfs)],
        labels={**(labels or {}), "service": name},
    )


async def _all(steps: Iterable[Coroutine[Any, Any, object]]) -> None:
    """Runs them at once. The first error is raised, once the others have been cancelled and have ended.

    Not a TaskGroup, which before Python 3.13 leaves the caller's task marked as cancelled when a step fails.
    """
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await outlast(asyncio.gather(*tasks, return_exceptions=True))
        raise
