"""The routes for open sandboxes."""

import os
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import JSONResponse

from .. import EntombError
from .._following import submit
from .._json import Document, get_bytes
from .._pieces import in_batches, pieces_of_bytes
from .._sandbox import get_pieces
from ._caller import Caller
from ._gate import MOST_FILE_BYTES
from ._jobs import request_text, start
from ._openapi import GIVES_RESULT, takes_request
from ._replies import OPAQUE
from ._strict import exact_path, refuse_unknown

router = APIRouter(prefix="/sandboxes", tags=["open sandboxes"], dependencies=[Depends(refuse_unknown)])

_TAKES_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}}


@router.post(
    "", status_code=201, openapi_extra=takes_request("sandbox", {"limits": {"memory": "1GiB"}, "collect": ["out/**"]})
)
async def open_sandbox(request: Request) -> Response:
    """Opens a sandbox, and gives its summary. It lasts until it is closed or idle, or the gateway ends."""
    caller = Caller.of(request)
    params = caller.params(request=await request_text(request) or "{}", detach=False)
    return _opened(await submit(await caller.connection(), "open", params))


@router.post("/{sandbox}/forks", status_code=201)
async def fork_sandbox(request: Request, sandbox: str) -> Response:
    """Opens a copy of the sandbox, with its files and without its processes, and gives the copy's summary."""
    caller = Caller.of(request)
    return _opened(await submit(await caller.connection(), "fork", caller.params(id=sandbox, detach=False)))


@router.post("/{sandbox}/snapshots", status_code=201)
async def snapshot_sandbox(request: Request, sandbox: str, name: str) -> Response:
    """Stores the sandbox's files as the image `name`, and leaves it running."""
    return JSONResponse(await Caller.of(request).call("snapshot", id=sandbox, name=name), 201)


def _opened(summary: Document) -> Response:
    if summary["state"] == "open":
        return JSONResponse(summary, 201)
    error = summary.get("error") or {"code": "sandbox_closed", "message": f"the sandbox {summary['id']} has ended"}
    raise EntombError(error["code"], error["message"])


@router.post(
    "/{sandbox}/commands", responses=GIVES_RESULT, openapi_extra=takes_request("command", {"argv": ["ls", "-l"]})
)
async def run_command(request: Request, sandbox: str, wait: bool = True, stream: bool = False) -> Response:
    """As `POST /jobs`, in the sandbox."""
    return await start(request, wait, stream, sandbox)


@router.put("/{sandbox}/files/{path:any_path}", status_code=204, openapi_extra=_TAKES_BYTES)
async def write_file(
    request: Request, sandbox: str, path: str, executable: bool = False, user: str | None = None
) -> None:
    """Makes or replaces a file. Its path starts from the workspace, unless it begins with `/` or `~/`."""
    pieces = pieces_of_bytes(await request.body(), exact_path(request), 0o755 if executable else 0)
    for batch in in_batches(pieces):
        await Caller.of(request).call("put", id=sandbox, files=batch, user=user)


@router.get("/{sandbox}/files/{path:any_path}")
async def read_file(request: Request, sandbox: str, path: str, user: str | None = None) -> Response:
    """A file's bytes."""
    caller = Caller.of(request)
    data = bytearray()

    def take(piece: Document) -> None:
        if piece["kind"] != "file":
            raise EntombError("transfer_failed", f"{path!r} is a folder")
        more = get_bytes(piece)
        caller.hold(len(more))
        data.extend(more)
        if len(data) > MOST_FILE_BYTES:
            raise EntombError("too_large", f"{path!r} is longer than {MOST_FILE_BYTES >> 20} MiB; collect it instead")

    await get_pieces(await caller.connection(), caller.params(id=sandbox), os.fsdecode(exact_path(request)), take, user)
    return Response(memoryview(data), headers=OPAQUE, media_type="application/octet-stream")


@router.delete("/{sandbox}", responses=GIVES_RESULT)
async def close_sandbox(
    request: Request, sandbox: str, save: Annotated[str | None, Query(min_length=1)] = None
) -> Response:
    """Ends the sandbox, collects its files, and gives its result. With `save`, it is stored as an image first."""
    caller = Caller.of(request)
    return caller.reply(await caller.call("close", id=sandbox, save=save))
