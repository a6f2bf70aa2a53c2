"""Runs a piece of code in one of the operator's languages.

The caller gives only bytes, names in the workspace, and limits within bounds.
"""

import asyncio
import base64
import posixpath
import re

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from .. import EntombError, Result
from .._json import Document
from ._builds import Builds
from ._caller import Caller
from ._fusion import RunCode, answer
from ._languages import Language
from ._toml import first_complaint

router = APIRouter(tags=["code"])

_MOST_FETCHED = "16MiB"
_TAKES_CODE = {"requestBody": {"content": {"application/json": {"schema": RunCode.model_json_schema()}}}}


@router.post("/run_code", openapi_extra=_TAKES_CODE)
async def run_code(request: Request) -> Response:
    """Compiles and runs code, as SandboxFusion does. Hanging up cancels it."""
    try:
        asked = RunCode.model_validate_json((await request.body()).removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise EntombError("invalid_request", first_complaint(error)) from None
    languages: dict[str, Language] = request.app.state.languages
    if asked.language not in languages:
        raise EntombError("invalid_request", f"language: must be one of {', '.join(languages)}")
    caller = Caller.of(request)
    attempt = _Attempt(caller, languages[asked.language], asked)
    return caller.reply(await attempt.build_and_run(request.app.state.builds))


@router.get("/languages")
async def list_languages(request: Request) -> list[str]:
    """Those whose compiler or interpreter is on the host or in their image, and that the caller may use."""
    caller = Caller.of(request)
    languages: dict[str, Language] = request.app.state.languages

    async def is_there(language: Language) -> bool:
        first = language.request(language.build or language.run, {})
        program = first["argv"][0]
        # Only a Python can start warm, and only so does the probe meet the policy's grant for that.
        argv = [program, "-c", ""] if first.get("warm") else ["/bin/sh", "-c", 'command -v "$0"', program]
        try:
            return (await caller.run(first | {"argv": argv, "collect": None}, guest=not language.unrestricted)).ok
        except EntombError as error:
            if error.code != "denied":
                raise
            return False

    found = await asyncio.gather(*map(is_there, languages.values()))
    return [name for name, is_found in zip(languages, found, strict=True) if is_found]


class _Attempt:
    def __init__(self, caller: Caller, language: Language, asked: RunCode) -> None:
        self._caller = caller
        self._language = language
        self._asked = asked
        self._inputs = [{"to": path, "base64": data} for path, data in asked.files.items() if data is not None]
        self._inputs.append({"to": language.source, "text": asked.code})

    async def build_and_run(self, builds: Builds, stale: Result | None = None) -> Document:
        if self._language.build is None:
            return await self._answer(None, self._checked(await self._run([])))
        added = {"inputs": self._inputs, "limits": {"wall": self._asked.compile_timeout, "grace": 0}}
        request = self._language.request(self._language.build, added)
        async with builds.use(self._caller.principal, request, self._start, stale) as build:
            if not self._checked(build).ok:
                return answer(build, None, {})
            run = await self._run([{"job": build.id, "artifact": f.id, "to": f.path} for f in build.artifacts])
        # The program may have expired from the quarantine.
        if run.error and run.error.code in ("input_failed", "digest_mismatch") and not stale:
            return await self.build_and_run(builds, stale=build)
        return await self._answer(build, run if run.verdict != "refused" else self._checked(run))

    async def _run(self, built: list[Document]) -> Result:
        asked = self._asked
        limits: Document = {"wall": asked.run_timeout, "grace": 0}
        if (memory := min(asked.memory_limit_MB or 0, self._language.most_memory_mb)) > 0:
            limits["memory"] = memory << 20
        if asked.fetch_files:
            limits["artifacts"] = _MOST_FETCHED
        added = {
            "inputs": self._inputs + built,
            "stdin": None if asked.stdin is None else {"text": asked.stdin},
            "collect": [re.sub(r"[*?[\\]", r"\\\g<0>", path) for path in asked.fetch_files],
            "limits": limits,
        }
        return await self._start(self._language.request(self._language.run, added))

    async def _start(self, request: Document) -> Result:
        return await self._caller.run(request, guest=not self._language.unrestricted)

    def _checked(self, result: Result) -> Result:
        """Raises what is wrong with the request, or with the room for it."""
        error = result.error
        if error and error.code == "not_found":
            raise EntombError("invalid_request", f"language: {self._asked.language} is not offered: {error.message}")
        if error and result.verdict == "refused":
            raise EntombError(error.code, error.message)
        return result

    async def _answer(self, build: Result | None, run: Result) -> Document:
        supervisor = self._caller.supervisor
        as_asked = {posixpath.normpath(path): path for path in self._asked.fetch_files}
        files = {}
        try:
            self._caller.hold(sum(file.size for file in run.artifacts))
            for file in run.artifacts:
                files[as_asked.get(file.path, file.path)] = base64.b64encode(await supervisor.read(file)).decode()
        finally:
            await supervisor.discard(run)
        return answer(build, run, files)
