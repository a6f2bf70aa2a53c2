"""SandboxFusion's routes. As there, a field or a query parameter that they do not know is ignored.

The caller gives only bytes, names in the sandbox, and limits within bounds.
"""

import asyncio

from fastapi import APIRouter, Depends, Request, Response
from pydantic import ValidationError

from .. import EntombError
from ._attempt import Attempt, Workshop
from ._caller import Caller
from ._fusion import RunCode
from ._strict import refuse_unknown
from ._toml import first_complaint

router = APIRouter(tags=["code"])

_TAKES_CODE = {"requestBody": {"content": {"application/json": {"schema": RunCode.model_json_schema()}}}}


@router.post("/run_code", openapi_extra=_TAKES_CODE)
async def run_code(request: Request) -> Response:
    """Compiles and runs code, as SandboxFusion does. Hanging up cancels it."""
    try:
        asked = RunCode.model_validate_json((await request.body()).removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise EntombError("invalid_request", first_complaint(error)) from None
    workshop: Workshop = request.app.state.workshop
    if asked.language not in workshop.languages:
        raise EntombError("invalid_request", f"language: must be one of {', '.join(workshop.languages)}")
    caller = Caller.of(request)
    return caller.reply(await Attempt(workshop, caller, asked).answer())


@router.get("/v1/ping")
async def ping() -> str:
    """SandboxFusion's health check."""
    return "pong"


@router.get("/languages", dependencies=[Depends(refuse_unknown)])
async def list_languages(request: Request) -> list[str]:
    """Those whose compiler or interpreter is on the host or in their image, and that the caller may use."""
    workshop: Workshop = request.app.state.workshop
    attempts = [Attempt(workshop, Caller.of(request), RunCode(language=name, code="")) for name in workshop.languages]
    found = await asyncio.gather(*(attempt.is_offered() for attempt in attempts))
    return [name for name, is_found in zip(workshop.languages, found, strict=True) if is_found]
