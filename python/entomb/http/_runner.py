"""Runs the jobs of /run_code, each in its turn, with a time limit that leaves out what the load cost it."""

import asyncio
import math
import time
from dataclasses import dataclass, replace

from .. import EntombError, Result, Supervisor
from .._connection import Call, Connection
from .._json import Document
from .._waiting import outlast
from ._pacer import Entrant, Pacer

_SECONDS_TO_ANSWER = 3  # For killing a program and sending its result, under load.
_FAR_MORE = 4
_ROOM_FOR_ERROR = 4
_SHORTEST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class TimeLimit:
    seconds: float
    answer_by: float = math.inf
    """When the caller is expected to give up, by time.monotonic()."""

    def left(self, started: float, now: float, fair_seconds: float, usual_cpu: float | None) -> float:
        """For how long a program may still run, if the load ends now. It has had `fair_seconds` since it `started`.

        The cores cannot give a dozen endless loops their full time before the callers give up. So a program that has
        had its time by the clock, and far more than other programs needed, is stopped in time for the answer.
        """
        by_the_clock, left = started + self.seconds - now, self.seconds - fair_seconds
        # One that started too late to be answered in time has a patient caller or none, and need not hurry.
        can_be_in_time = started + self.seconds < self.answer_by
        if can_be_in_time and usual_cpu is not None and fair_seconds > _FAR_MORE * usual_cpu:
            left = min(left, self.answer_by - _SECONDS_TO_ANSWER - now)
        return max(by_the_clock, left)

    def is_passed_by(self, wall: float, cpu: float, slowdown: float) -> bool:
        """Whether it would have been on an idle host. The load stretches a program's work, but not its sleep."""
        # The pacer does not see what the host's other work costs, so its estimate may be far too low.
        waited_for_a_core = min(cpu, wall / slowdown) * (slowdown - 1) * _ROOM_FOR_ERROR
        return wall - waited_for_a_core > self.seconds


def cpu_seconds(result: Result) -> float:
    return (result.usage.user_ns + result.usage.system_ns) / 1e9


class Runner:
    def __init__(self, supervisor: Supervisor, pacer: Pacer) -> None:
        self.supervisor = supervisor
        self._pacer = pacer

    async def run(self, params: Document, entrant: Entrant, limit: TimeLimit) -> Result:
        """Past the limit, the verdict is `wall_limit`. If this is cancelled, the job ends and leaves no files."""
        async with self._pacer.admit(entrant):
            began, fair_began = time.monotonic(), self._pacer.fair_time()
            job = _Job(await self.supervisor._connection(), params)
            try:
                was_stopped = await self._stop_at_limit(job, limit)
                result = Result.from_json(await job.call.answer())
            except asyncio.CancelledError:
                await job.withdraw()
                raise
            fair_seconds = max(self._pacer.fair_time() - fair_began, _SHORTEST_PAUSE_SECONDS)
            slowdown = max(1, (time.monotonic() - began) / fair_seconds)
            wall, cpu = result.usage.wall_ns / 1e9, cpu_seconds(result)
            if result.verdict == "wall_limit" and wall < limit.seconds:
                await self.supervisor.discard(result)
                raise EntombError("denied", f"the timeout is above the limit on wall time, which is about {wall:.1f} s")
            if result.verdict not in ("exited", "signaled"):
                is_late = was_stopped and result.verdict == "cancelled"
            elif not (is_late := limit.is_passed_by(wall, cpu, slowdown)) and not entrant.is_build:
                self._pacer.note_finished(cpu)
        return replace(result, verdict="wall_limit", exit_code=None, signal=None) if is_late else result

    async def _stop_at_limit(self, job: "_Job", limit: TimeLimit) -> bool:
        """Returns once the job has ended, or has been told to. True in the second case."""
        # Its time in a server's queue, or waiting for an image or a template, does not count.
        pause = 0.05
        while not await job.ends_within(pause) and await job.is_queued():
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
        started, fair_started = time.monotonic(), self._pacer.fair_time()
        while not job.call.ended.done():
            left = limit.left(
                started, time.monotonic(), self._pacer.fair_time() - fair_started, self._pacer.usual_cpu()
            )
            if left <= 0:
                job.stop()
                return True
            await job.ends_within(min(max(left, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
        return False


class _Job:
    def __init__(self, connection: Connection, params: Document) -> None:
        self._connection = connection
        self._address: Document | None = None
        self._is_unwanted = False
        self.call: Call = connection.start("run", params | {"announce": True}, self._on_accepted)

    def _on_accepted(self, _: str, summary: Document) -> None:
        self._address = {"id": summary["id"], "as": summary["principal"]}
        if self._is_unwanted:
            self.stop()

    async def ends_within(self, seconds: float) -> bool:
        await asyncio.wait([self.call.ended], timeout=seconds)
        return self.call.ended.done()

    async def is_queued(self) -> bool:
        if self._address is None:
            return True
        # An error means that the job has ended, or is about to.
        summary = await asyncio.shield(self._connection.start("observe", self._address).ended)
        return isinstance(summary, dict) and summary["state"] == "queued"

    def stop(self) -> None:
        self._is_unwanted = True
        if self._address:
            self._connection.tell("cancel", self._address)

    async def withdraw(self) -> None:
        self.stop()
        try:
            await outlast(self.call.ended)
        finally:
            result = self.call.ended.result()
            if self._address and isinstance(result, dict) and result.get("artifacts"):
                self._connection.tell("discard", self._address)
