"""For adapters whose own default limits are above what a server's policy may allow."""

import re
from collections.abc import Mapping

from ._errors import EntombError
from ._result import Result
from ._sandbox import Sandbox
from ._supervisor import Supervisor

DOCKERS_LINGER = "2s"  # How long `docker exec` waits for the streams of a command that has exited.
# As under Docker, a sandbox lasts however long its model takes, a memory hog dies alone, and output that goes through
# `tee` is waited for.
AGENTS_LIMITS = {"wall": "7d", "idle": "7d", "on_memory_limit": "kill_process", "linger": DOCKERS_LINGER}

_ABOVE_CEILING = re.compile(r"limits\.(?P<limit>\w+): the policy allows at most (?P<ceiling>[\w.]+)")


async def open_within_policy(
    supervisor: Supervisor, request: Mapping[str, object], defaults: dict[str, str], chosen: Mapping[str, object]
) -> Sandbox:
    """Lowers `defaults`, in place, to the policy's ceilings. A limit that the user has `chosen` is never lowered."""
    while True:
        limits = {**defaults, **chosen}
        try:
            return await supervisor.open({**request, "limits": limits})
        except EntombError as error:
            above = _ABOVE_CEILING.match(error.message)
            if not above or above["limit"] in chosen or limits.get(above["limit"]) in (None, above["ceiling"]):
                raise
            defaults[above["limit"]] = above["ceiling"]


def wall_was_too_long(result: Result) -> bool:
    """Such a command can go without its own `wall`, since its sandbox ends sooner anyway."""
    above = _ABOVE_CEILING.match(result.error.message) if result.error else None
    return above is not None and above["limit"] == "wall"
