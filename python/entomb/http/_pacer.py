"""Decides when each program of /run_code starts, and measures how much the load slows the programs down.

With one program for each core, a few that sleep or loop would hold up all the others. With all at once, each would be
slowed past its time limit. So a program has a *turn* for about as long as programs usually take. If it is still running
then, it goes on beside the others, and the next one starts.

Turns and time limits are measured in *fair time*. That is the CPU time which a program gets if it always wants a core,
so it passes more slowly while there are more busy programs than cores.
"""

import asyncio
import statistics
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

_SHORTEST_TURN_SECONDS = 0.25
_BUILD_TURN_SECONDS = 5  # A compiler seldom loops, so waiting for it pays.
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Entrant:
    principal: str
    code: int  # The same for all test cases of one program.
    arrived: float  # When its HTTP request did, so that a run does not queue again behind later requests' builds.
    is_build: bool = False


@dataclass(eq=False)
class _Place:
    entrant: Entrant
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    turn_ends: float = 0


def count_busy_threads() -> int:
    """Those on the host that run or wait for a core, apart from the one that asks."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1


class Pacer:
    def __init__(
        self,
        cores: int,
        clock: Callable[[], float] = time.monotonic,
        busy_threads: Callable[[], int] = count_busy_threads,
    ) -> None:
        self._cores = cores
        self._turns = cores + (cores + 1) // 2  # The extra ones fill the gaps while jobs are set up and reported.
        self._clock = clock
        self._busy_threads = busy_threads
        self._waiting: list[_Place] = []
        self._running: set[_Place] = set()
        self._recent_cpu_seconds: deque[float] = deque(maxlen=32)
        self._lost_seconds = 0.0  # By how much fair time is behind the clock.
        self._ticked = clock()
        self._timer: asyncio.TimerHandle | None = None

    def fair_time(self) -> float:
        return self._clock() - self._lost_seconds

    @asynccontextmanager
    async def admit(self, entrant: Entrant) -> AsyncIterator[None]:
        """Waits until the program may start. It counts as running through the block."""
        place = _Place(entrant)
        self._waiting.append(place)
        try:
            self._start_next()
            await place.admitted.wait()
            yield
        finally:
            if place.admitted.is_set():
                self._running.remove(place)
            else:
                self._waiting.remove(place)
            self._start_next()

    def note_finished(self, cpu_seconds: float) -> None:
        """Of a run that ended by itself. Where most take long, turns grow, so that fewer share the cores."""
        self._recent_cpu_seconds.append(cpu_seconds)

    def usual_cpu(self) -> float | None:
        """The seconds that recent runs needed. None until one has ended by itself."""
        return statistics.median(self._recent_cpu_seconds) if self._recent_cpu_seconds else None

    def tick(self) -> None:
        """Accounts for the load since the last tick, and gives out the turns that have ended."""
        now = self._clock()
        # The host's count leaves out the programs that sleep, and ours leaves out work on cores that we do not use.
        busy = min(len(self._running), self._busy_threads())
        if busy > self._cores:
            self._lost_seconds += (now - self._ticked) * (1 - self._cores / busy)
        self._ticked = now
        self._start_next()

    def _start_next(self) -> None:
        while place := self._next():
            usual = self.usual_cpu() or 0
            turn = _BUILD_TURN_SECONDS if place.entrant.is_build else max(_SHORTEST_TURN_SECONDS, 1.5 * usual)
            place.turn_ends = self.fair_time() + turn
            self._waiting.remove(place)
            self._running.add(place)
            place.admitted.set()
        if self._running and not self._timer:
            self._ticked = self._clock()
            self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._on_timer)

    def _next(self) -> _Place | None:
        """Principals take turns, and so do one principal's programs, since one that loops may have a hundred cases."""
        now = self.fair_time()
        of_principal = Counter(place.entrant.principal for place in self._running)
        of_code = Counter(place.entrant.code for place in self._running)
        has_turn = sum(place.turn_ends > now for place in self._running) < self._turns
        # A principal that runs nothing does not wait for the turns of others.
        ready = (place for place in self._waiting if has_turn or place.entrant.principal not in of_principal)

        def rank(place: _Place) -> tuple[int, int, float]:
            entrant = place.entrant
            return of_principal.get(entrant.principal, 0), of_code.get(entrant.code, 0), entrant.arrived

        return min(ready, key=rank, default=None)

    def _on_timer(self) -> None:
        self.tick()
        if self._running:
            self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._on_timer)
        else:
            self._timer = None
            self._recent_cpu_seconds.clear()  # The next burst may be of another kind.
