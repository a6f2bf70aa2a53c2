"""The one sandbox of a server. It is never opened again, since that would renew its limits on time and traffic."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from mcp.server.mcpserver.exceptions import ToolError

from .. import EntombError, Job, Limits, Result, Sandbox, Supervisor
from .._ceilings import AGENTS_LIMITS, open_within_policy, wall_was_too_long
from .._settings import Settings

_DEFAULT_LIMITS = AGENTS_LIMITS | {"output": "32KiB"}  # A model reads little at a time.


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
            if wall_was_too_long(result):
                result = await self.box.run(argv, stdin=stream)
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
        box = await open_within_policy(supervisor, settings.request(), _DEFAULT_LIMITS.copy(), settings.limits)
        try:
            yield Session(supervisor, box, settings.principal)
        finally:
            with suppress(EntombError):  # It has ended already.
                await box.close()
