"""Compares a command in an open sandbox with a bare spawn. They take turns, so a drift in speed falls on both."""

import asyncio
import os
import statistics
import time
from collections.abc import Awaitable, Callable

import entomb

TRUE = ["/usr/bin/true"]
TURNS = 30
IN_A_TURN = 20


async def bare_spawn() -> None:
    os.waitpid(os.posix_spawn(TRUE[0], TRUE, {}), 0)


async def medians(contestants: list[Callable[[], Awaitable[object]]], pause: float) -> list[float]:
    samples: list[list[float]] = [[] for _ in contestants]
    for _ in range(TURNS):
        for contestant, times in zip(contestants, samples, strict=True):
            await asyncio.sleep(0.01)
            for _ in range(IN_A_TURN):
                if pause:
                    await asyncio.sleep(pause)
                start = time.perf_counter()
                await contestant()
                times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in samples]


async def main() -> None:
    async with entomb.Supervisor() as supervisor, supervisor.open() as box:
        with entomb.open() as blocking_box:

            async def awaited() -> None:
                assert (await box.run(TRUE)).ok

            async def blocking() -> None:
                assert blocking_box.run(TRUE).ok

            for name, pause in (("10 ms apart", 0.01), ("back to back", 0.0)):
                bare, *ours = await medians([bare_spawn, awaited, blocking], pause)
                for kind, seconds in zip(("async", "blocking"), ours, strict=True):
                    print(
                        f"{name}, {kind}: {seconds * 1e3:.2f} ms, bare spawn {bare * 1e3:.2f} ms: {seconds / bare:.2f}x"
                    )


if __name__ == "__main__":
    asyncio.run(main())
