"""Health checks, on Docker's schedule. An earlier probe could pass while a service is still setting itself up."""

import asyncio
import time
from typing import Any

from .. import Limits, Result, Sandbox
from ._service import Healthcheck

_DEFAULT_SECONDS = {"interval": 30, "timeout": 30, "start_period": 0, "start_interval": 5}


def completed(check: Healthcheck, config: dict[str, Any]) -> Healthcheck | None:
    """With what the image's config adds. None if there is nothing to check."""
    inherited = config.get("Healthcheck") or {}
    test = check.test or tuple(inherited.get("Test") or ())
    if not test or test[0] not in ("CMD", "CMD-SHELL"):
        return None
    argv = [*(config.get("Shell") or ["/bin/sh", "-c"]), *test[1:]] if test[0] == "CMD-SHELL" else test[1:]
    times = {
        name: getattr(check, name) or inherited.get(name.title().replace("_", ""), 0) / 1e9 or default
        for name, default in _DEFAULT_SECONDS.items()
    }
    return Healthcheck(test=("CMD", *argv), retries=check.retries or inherited.get("Retries") or 3, **times)


async def probe(box: Sandbox, check: Healthcheck) -> Result:
    """The first probe that passes, or the one that makes the service unhealthy. `check` is a completed one."""
    grace_ends = time.monotonic() + check.start_period
    failures = 0
    while True:
        await asyncio.sleep(check.start_interval if time.monotonic() < grace_ends else check.interval)
        counts = time.monotonic() >= grace_ends
        result = await box.run(check.test[1:], limits=Limits(wall=check.timeout, output="4K"))
        failures += counts
        if result.ok or failures >= check.retries:
            return result
