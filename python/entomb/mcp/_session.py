"""The one sandbox of a server. It is never opened again, since that would renew its limits on time and traffic."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from mcp.server.mcpserver.exceptions import ToolError

from .. import EntombError, Job, Limits, Result, Sandbox, Supervisor
from .._settings import Settings

# A conversation may pause for days, and a model reads little at a time. A policy may allow less.
_DEFAULT_LIMITS = {"wall": "7d", "idle": "7d", "on_memory_limit": "kill_process", "output": "32KiB"}
_ABOVE_CEILING = re.compile(r"limits\.(?P<limit>\w+): the policy allows at most (?P<ceiling>[\w.]+)")


@dataclass(frozen=True)
class Session:
    supervisor: Supervisor
    box: Sandbox
    principal: str | None

    async def run(self, script: str, *arguments: str, seconds: float, stdin: bytes | None = None) -> Result:
        """Runs a script of `sh`. Raises `ToolError` if it did not start, or if the sandbox has ended."""
        argv = ["/bin/sh", "-c", script, "sh", *arguments]
        stream = None if stdin is None else [stdin]
        try:
            result = await self.box.run(argv, stdin=stream, limits=Limits(wall=seconds))
            if result.error and (above := _ABOVE_CEILING.match(result.error.message)) and above["limit"] == "wall":
                result = await self.box.run(argv, stdin=stream)  # The sandbox ends sooner than that anyway.
            if result.verdict in ("refused", "cancelled", "lost", "disk_limit"):
                await self._check_still_open()
        except EntombError as error:
            raise _ended(error.message) from None
        if result.error:
            raise ToolError(result.error.message)
        return result

    async def _check_still_open(self) -> None:
        """A command's verdict does not tell, since the operator of a server may cancel that command alone."""
        refusal = (await self.box.run(["/bin/sh", "-c", ""])).error
        if refusal is None or refusal.code not in ("sandbox_closed", "not_found"):
            return
        ending = await self.supervisor.wait(Job(self.box.id, principal=self.principal))
        if ending.verdict.endswith("_limit"):
            limit = "idle" if "idle" in ending.limits_hit else ending.verdict.removesuffix("_limit")
            raise _ended(f"it reached its `{limit}` limit")
        raise _ended(ending.error.message if ending.error else "it was closed")


def _ended(cause: str) -> ToolError:
    return ToolError(
        f"the sandbox has ended, and its files are gone: {cause}. No tool will work until the user restarts this server"
    )


@asynccontextmanager
async def open_session(settings: Settings) -> AsyncIterator[Session]:
    async with Supervisor() if settings.socket is None else Supervisor.connect(settings.socket) as supervisor:
        box = await _open_within_policy(supervisor, settings)
        try:
            yield Session(supervisor, box, settings.principal)
        finally:
            with suppress(EntombError):  # It has ended already.
                await box.close()


async def _open_within_policy(supervisor: Supervisor, settings: Settings) -> Sandbox:
    """Lowers the defaults to a policy's ceilings, but no limit that the operator wrote."""
    limits = _DEFAULT_LIMITS | settings.limits
    while True:
        try:
            return await supervisor.open(settings.request() | {"limits": limits})
        except EntombError as error:
            above = _ABOVE_CEILING.match(error.message)
            if not above or above["limit"] in settings.limits or limits.get(above["limit"]) in (None, above["ceiling"]):
                raise
            limits[above["limit"]] = above["ceiling"]
