"""The sandboxes that an evaluation has on one supervisor. They stay within its policy, and wait when it is full."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from .. import EntombError, Failure, Limits, Request, Result, Sandbox, Supervisor
from .._ceilings import AGENTS_LIMITS, open_within_policy, wall_was_too_long
from .._following import OnOutput
from ..compose import Composer
from ._config import EntombConfig

_STALL_SECONDS = 3600.0
_LONGEST_PAUSE = 5.0  # A server audits each refusal.


class Pool:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self.composer = Composer(supervisor)
        self._default_limits: defaultdict[str | None, dict[str, str]] = defaultdict(AGENTS_LIMITS.copy)
        self._lines: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)  # Both are by principal.
        self._closed_one = asyncio.Event()
        self._running = 0
        self._last_use = time.monotonic()

    async def open(self, config: EntombConfig, task: str) -> Sandbox:
        """Waits for room, unless the evaluation has stalled: it has used none of its sandboxes for an hour."""
        began = time.monotonic()
        line = self._lines[config.principal]
        if not line.locked() and isinstance(outcome := await self._try_open(config, task), Sandbox):
            return outcome
        async with line:  # Only the first in line asks.
            pause = 0.1
            while True:
                self._closed_one.clear()
                if isinstance(outcome := await self._try_open(config, task), Sandbox):
                    return outcome
                if not self._running and time.monotonic() > max(began, self._last_use) + _STALL_SECONDS:
                    raise EntombError(outcome.code, f"no sandbox came free in {_STALL_SECONDS:g} s: {outcome}")
                with suppress(TimeoutError):  # Other clients' sandboxes close without notice.
                    async with asyncio.timeout(pause):
                        await self._closed_one.wait()
                pause = min(pause * 2, _LONGEST_PAUSE)

    async def run(self, box: Sandbox, request: Request, on_output: OnOutput | None) -> Result:
        """Waits for room in the queue. The request's stdin must bear being read again."""
        deadline = time.monotonic() + _STALL_SECONDS
        pause = 0.02
        while True:
            result = await self._run_once(box, request, on_output)
            if result.verdict != "refused" or result.error is None:
                return result
            limits = request.limits or Limits()
            if wall_was_too_long(result) and limits.wall is not None:
                request = replace(request, limits=replace(limits, wall=None))
            elif _may_pass(result.error) and time.monotonic() < deadline:
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
            else:
                return result

    async def close(self, box: Sandbox) -> None:
        try:
            await box.close()
        finally:
            self._last_use = time.monotonic()
            self._closed_one.set()

    async def _try_open(self, config: EntombConfig, task: str) -> Sandbox | EntombError:
        """Returns the refusal if there is no room, and raises any other."""
        request = config.request() | {"labels": {"task": task[:200]}}
        try:
            return await open_within_policy(
                self.supervisor, request, self._default_limits[config.principal], config.limits
            )
        except EntombError as error:
            if error.code in ("too_many_sandboxes", "queue_full"):
                return error
            raise

    async def _run_once(self, box: Sandbox, request: Request, on_output: OnOutput | None) -> Result:
        self._running += 1
        try:
            return await box.run(request, on_output=on_output)
        finally:
            self._running -= 1
            self._last_use = time.monotonic()


def _may_pass(refusal: Failure) -> bool:
    """A queue empties by itself. A sandbox that is full of background processes does not."""
    return refusal.code == "queue_full" and "background processes" not in refusal.message
