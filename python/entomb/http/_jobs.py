"""The routes for jobs. An open sandbox and each of its commands have an id that these take too."""

import hashlib
import json
from contextlib import aclosing

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from .. import EntombError
from .._following import follow, run_tied, submit
from .._json import Document, get_bytes, put_bytes
from ._caller import Caller
from ._openapi import GIVES_RESULT, takes_request
from ._replies import Streamed, Write
from ._strict import exact_path, refuse_unknown

router = APIRouter(tags=["jobs"], dependencies=[Depends(refuse_unknown)])

_STREAM_BYTES = 8 << 20  # As far as a reader may fall behind.
_PIECE_BYTES = 4 << 20  # A piece of a file, in all its forms.
_LINES = "application/x-ndjson"


async def request_text(request: Request) -> str:
    try:
        return (await request.body()).decode()
    except UnicodeDecodeError:
        raise EntombError("invalid_request", "the body is not UTF-8") from None


async def start(request: Request, wait: bool, stream: bool, sandbox: str | None = None) -> Response:
    """Starts a job, or a command in the `sandbox`."""
    caller = Caller.of(request)
    connection = await caller.connection()
    params = caller.params(request=await request_text(request), detach=False) | ({"id": sandbox} if sandbox else {})
    if wait and not stream:
        outcome = await run_tied(connection, "exec" if sandbox else "run", params, None, None)
        if isinstance(outcome, EntombError):
            raise outcome
        return caller.reply(outcome.to_json())

    async def submit_it() -> Document:
        return await submit(connection, *(("exec", params | {"wait": False}) if sandbox else ("submit", params)))

    async def produce(write: Write) -> None:
        caller.hold(_STREAM_BYTES)
        job = await submit_it()
        try:
            await write(_line({"job": job}))
            await _write_output(caller, job["id"], write)
        except BaseException:
            if wait and job["new"]:
                connection.tell("cancel", caller.params(id=job["id"]))
            raise

    return Streamed(produce, _LINES) if stream else JSONResponse(await submit_it(), 202)


@router.post(
    "/jobs",
    responses=GIVES_RESULT,
    openapi_extra=takes_request("job", {"argv": ["echo", "hi"], "limits": {"wall": "10s"}}),
)
async def run_job(request: Request, wait: bool = True, stream: bool = False) -> Response:
    """Runs a job, and gives its result. Hanging up cancels it.

    With `wait=false` it gives a summary at once, and the job goes on. With `stream=true` it gives lines of JSON: a
    `job`, each piece of `output`, and the `result`.
    """
    return await start(request, wait, stream)


@router.get("/activity")
async def list_activity(request: Request) -> Response:
    """What each of the caller's jobs, sandboxes and commands is doing now: its step, CPU, memory and last output."""
    return JSONResponse(await Caller.of(request).call("activity"))


@router.get("/jobs/{job}")
async def observe_job(request: Request, job: str, wait: bool = False) -> Response:
    """A summary or, once the job is done, its result. With `wait=true` it waits for that."""
    caller = Caller.of(request)
    if wait:
        return caller.reply({"state": "done"} | await (await caller.start_waiting(job)).answer())
    return caller.reply(await caller.call("observe", id=job))


@router.delete("/jobs/{job}", responses=GIVES_RESULT)
async def cancel_job(request: Request, job: str) -> Response:
    """Ends the job, and gives its result. For a command that has ended, it starts killing what that left behind."""
    caller = Caller.of(request)
    ending = await caller.start_waiting(job)
    (await caller.connection()).tell("cancel", caller.params(id=job))
    return caller.reply(await ending.answer())


@router.get("/jobs/{job}/output")
async def follow_job(request: Request, job: str) -> Response:
    """Lines of JSON: each piece of `output`, from what is kept so far to the end, and then the `result`."""
    caller = Caller.of(request)
    caller.hold(_STREAM_BYTES)
    return Streamed(lambda write: _write_output(caller, job, write), _LINES)


@router.get("/jobs/{job}/artifacts/{artifact:any_path}")
async def read_artifact(request: Request, job: str, artifact: str) -> Response:
    """A collected file, by its path or its id. If it does not match its digest, the response is cut short."""
    caller = Caller.of(request)
    if artifact.encode() != exact_path(request):
        raise EntombError("invalid_request", "the path is not UTF-8; name the file by its id")
    caller.hold(_PIECE_BYTES)

    async def produce(write: Write) -> None:
        digest, offset, is_last = hashlib.sha256(), 0, False
        while not is_last:
            piece = await caller.call("read", id=job, artifact=artifact, offset=offset)
            data, is_last = get_bytes(piece), piece["end"]
            digest.update(data)
            offset += len(data)
            if is_last and f"sha256:{digest.hexdigest()}" != piece["digest"]:
                raise EntombError("digest_mismatch", "the stored bytes do not match their digest")
            await write(data)

    return Streamed(produce, "application/octet-stream")


@router.delete("/jobs/{job}/artifacts", status_code=204)
async def discard_artifacts(request: Request, job: str) -> None:
    """Deletes the job's collected files."""
    await Caller.of(request).call("discard", id=job)


async def _write_output(caller: Caller, job: str, write: Write) -> None:
    ending = await caller.start_waiting(job)
    async with aclosing(follow(caller.connection, caller.params(id=job))) as chunks:
        async for chunk in chunks:
            await write(_line({"output": {"stream": chunk.stream, "dropped": chunk.dropped, **put_bytes(chunk.data)}}))
    last = _line({"result": await ending.answer()})
    caller.hold(len(last))
    await write(last)


def _line(document: Document) -> bytes:
    return json.dumps(document).encode() + b"\n"
