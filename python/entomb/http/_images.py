"""The routes for stored images."""

import json

from fastapi import APIRouter, Depends, Request, Response

from .. import EntombError
from .._builds import build
from .._images import export_pieces
from ._caller import Caller
from ._gate import MOST_FILE_BYTES
from ._jobs import request_text
from ._replies import OPAQUE
from ._strict import refuse_unknown

router = APIRouter(prefix="/images", tags=["images"], dependencies=[Depends(refuse_unknown)])

_BUILD_FIELDS = ("dockerfile", "context", "file", "target", "build_args", "secrets", "no_cache", "request")
_TAKES_BUILD = {"requestBody": {"content": {"application/json": {"example": {"dockerfile": "FROM base\nRUN true"}}}}}


@router.post("/prune")
async def prune_images(request: Request) -> Response:
    """Removes the layers, and the caller's build steps, that no image, cache or job needs."""
    caller = Caller.of(request)
    return caller.reply(await caller.call("prune_images"))


@router.put("/{name}")
async def pull_image(request: Request, name: str, source: str) -> Response:
    """Pulls the image `source`, such as `docker://HOST/NAME:TAG`, into the store. The policy must grant that."""
    caller = Caller.of(request)
    return caller.reply(await caller.call("pull", request={"image": source}, name=name))


@router.post("/{name}/build", openapi_extra=_TAKES_BUILD)
async def build_image(request: Request, name: str) -> Response:
    """Builds a Dockerfile. The body has the params of the protocol's `build`. Hanging up ends the build."""
    caller = Caller.of(request)
    try:
        body = json.loads(await request_text(request))
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict) or not body.keys() <= set(_BUILD_FIELDS):
        raise EntombError("invalid_request", f"the body is a JSON object, which may have {', '.join(_BUILD_FIELDS)}")
    image = await build(await caller.connection(), caller.params(name=name, **body), None, None)
    return caller.reply({"name": image.name, "digest": image.digest, "warnings": image.warnings})


@router.get("/{name}")
async def inspect_image(request: Request, name: str) -> Response:
    """A stored image's configuration, layers and size."""
    caller = Caller.of(request)
    return caller.reply(await caller.call("inspect_image", name=name))


@router.get("/{name}/archive")
async def export_image(request: Request, name: str, tag: str = "") -> Response:
    """The image as a tar archive, which is both an OCI layout and what `docker load` takes."""
    caller = Caller.of(request)
    data = bytearray()

    def take(more: bytes) -> None:
        caller.hold(len(more))
        data.extend(more)
        if len(data) > MOST_FILE_BYTES:
            raise EntombError("too_large", f"{name!r} is larger than {MOST_FILE_BYTES >> 20} MiB; use image export")

    await export_pieces(await caller.connection(), caller.params(name=name, tag=tag), take)
    return Response(memoryview(data), headers=OPAQUE, media_type="application/x-tar")
