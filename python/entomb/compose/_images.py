"""Finds, pulls or builds a service's image."""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

from .. import EntombError, Limits, Network, Supervisor
from ._limits import UNBOUNDED
from ._service import Build, PullPolicy, Service, refusal

_MOST_ATTEMPTS = 20
_USUAL_REGISTRY = "docker.io"
_PART = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_REFERENCE = re.compile(
    rf"(?:(?P<host>localhost|{_PART}:\d+|[A-Za-z0-9-]+\.{_PART})/)?(?P<path>{_PART}(?:/{_PART})*)"
    r"(?P<tag>:\w[\w.-]*)?(?P<digest>@sha256:[0-9a-f]{64})?",
    re.ASCII,
)


@dataclass(frozen=True)
class StoredImage:
    digest: str
    config: dict[str, Any]
    """With Docker's keys, such as `Cmd`."""


def name_for(service: Service) -> str:
    """The same for services whose images are. No task can choose it, and so none can replace another image."""
    origin = replace(service.build, no_cache=False) if service.build else service.image
    return "compose-" + hashlib.sha256(repr(origin).encode()).hexdigest()[:24]


async def obtain(supervisor: Supervisor, service: Service) -> StoredImage:
    attempt = 0
    while True:
        attempt += 1
        if service.build:
            digest = await _build(supervisor, service.build, name_for(service))
        else:
            digest = await _find_or_pull(supervisor, service.image or "", service.pull, name_for(service))
        try:
            return StoredImage(digest, (await supervisor.inspect_image(digest))["config"].get("config") or {})
        except EntombError as error:
            if not is_worth_another_try(error, attempt):
                raise


def is_worth_another_try(error: EntombError, attempt: int) -> bool:
    """Another run on the same store may remove an image at any moment, and a full store may evict one."""
    return error.code == "image_failed" and "there is no image" in error.message and attempt < _MOST_ATTEMPTS


async def _build(supervisor: Supervisor, build: Build, name: str) -> str:
    image = await supervisor.build(
        build.context,
        tag=name,
        file=build.file,
        target=build.target,
        build_args=build.args,
        no_cache=build.no_cache,
        network=Network(build.allow, no_variables=True) if build.allow else None,
        limits=UNBOUNDED,
    )
    return image.digest


async def _find_or_pull(supervisor: Supervisor, image: str, policy: PullPolicy, name: str) -> str:
    source = source_of(image)
    if policy != "always":
        stored = await supervisor.list_images()
        names = (image, image.removesuffix(":latest"))
        found = [one for one in stored if one["name"] in names or one["digest"] == image]
        found += [one for one in stored if (one["source"] or "").removesuffix(":latest") == source]
        if found:
            return str(found[0]["digest"])
    if policy == "never":
        raise refusal(f"the image {image!r} is not in the store, and is not to be pulled; `entomb build` can make it")
    return (await supervisor.pull(source, name, limits=Limits(traffic=UNBOUNDED.traffic))).digest


def source_of(image: str) -> str:
    """In full, as Docker completes it. A digest makes the tag meaningless, and skopeo refuses to have both."""
    if len(image) > 512 or not (parts := _REFERENCE.fullmatch(image)):
        raise refusal(f"{image[:512]!r} is no image's name; write NAME:TAG or HOST/NAME:TAG")
    host, path = parts["host"] or _USUAL_REGISTRY, parts["path"]
    if host == _USUAL_REGISTRY and "/" not in path:
        path = f"library/{path}"
    return f"docker://{host}/{path}{parts['digest'] or parts['tag'] or ''}".removesuffix(":latest")
