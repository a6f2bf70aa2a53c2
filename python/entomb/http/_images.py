"""The routes for stored images."""

from fastapi import APIRouter, Depends, Request, Response

from .. import EntombError
from .._images import export_pieces
from ._caller import Caller
from ._gate import MOST_FILE_BYTES
from ._replies import OPAQUE
from ._strict import refuse_unknown

router = APIRouter(prefix="/images", tags=["images"], dependencies=[Depends(refuse_unknown)])


@router.post("/prune")
async def prune_images(request: Request) -> Response:
    """Removes the layers that no image, cache or job needs."""
    caller = Caller.of(request)
    return caller.reply(await caller.call("prune_images"))


@router.put("/{name}")
async def pull_image(request: Request, name: str, source: str) -> Response:
    """Pulls the image `source`, such as `docker://HOST/NAME:TAG`, into the store. The policy must grant that."""
    caller = Caller.of(request)
    return caller.reply(await caller.call("pull", request={"image": source}, name=name))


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
