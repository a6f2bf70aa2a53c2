"""Compares the client's throughput with `entomb batch`'s."""

import argparse
import asyncio
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import entomb
from turns import compare


def through_batch(jobs: int, concurrency: int) -> None:
    command = [str(Path(sys.executable).with_name("entomb")), "batch", "-j", str(concurrency), "-"]
    requests = b'{"argv": ["/usr/bin/true"]}\n' * jobs
    assert subprocess.run(command, input=requests, capture_output=True, check=True).stdout.count(b"\n") == jobs


def through_client(jobs: int, concurrency: int) -> None:
    async def run_all() -> None:
        async with entomb.Supervisor(concurrency=concurrency) as supervisor:
            results = await asyncio.gather(*(supervisor.run(["/usr/bin/true"]) for _ in range(jobs)))
        assert all(result.ok for result in results)

    asyncio.run(run_all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=3000, help="in each turn (3000)")
    parser.add_argument("--concurrency", type=int, default=16, help="at once (16)")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each (5)")
    options = parser.parse_args()

    def rate(contestant: Callable[[int, int], None]) -> float:
        start = time.perf_counter()
        contestant(options.jobs, options.concurrency)
        return float(options.jobs / (time.perf_counter() - start))

    compare({"client": lambda: rate(through_client), "batch": lambda: rate(through_batch)}, 0.8, options.rounds)


if __name__ == "__main__":
    main()
