"""A Docker task's timeouts. Inspect's Docker provider uses the image's `timeout`, which spares daemons that a command
has started. Entomb's own deadline ends the whole tree."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from .. import Limits, Request, Result

_TIMEOUT = "/usr/bin/timeout"
_STATUSES_OF_TIMEOUT = (124, 137, 143)
_STATUS_OF_NO_PROGRAM = 126


async def run_under_timeout(run: Callable[[Request], Awaitable[Result]], request: Request, seconds: int) -> Result:
    """An image without that program gets Entomb's deadline, which `request` has."""
    argv = [_TIMEOUT, "-k", "5s", f"{seconds}s", *(request.argv or ())]
    result = await run(replace(request, argv=argv, limits=Limits(wall=seconds + 10)))
    if result.error and result.error.code == "not_found":
        return await run(request)
    was_stopped = result.exit_code in _STATUSES_OF_TIMEOUT or result.signal in ("SIGTERM", "SIGKILL")
    if was_stopped and result.usage.wall_ns >= seconds * 1e9:
        return replace(result, verdict="wall_limit")
    complaint = result.stderr.text
    if result.exit_code == _STATUS_OF_NO_PROGRAM and complaint.startswith(("timeout: ", f"{_TIMEOUT}: ")):
        raise PermissionError(complaint)
    return result
