"""A Graph workflow that checks out a repository, runs `make test` through Workers, and adopts its report.xml.

It needs ENTOMB_DATABASE_URL and a worker. Run again under the same --run, it goes on where it was, and repeats no job.
"""

import argparse
import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_graph import GraphBuilder

from entomb import EntombError, Limits, Repo, Request, Result
from entomb.graph import Adopted, adopt_step, command_step
from entomb.workers import Workers


@dataclass(frozen=True)
class Deps:
    run: str
    executor: Workers
    repo: Path
    ref: str
    to: Path


def run_tests(ctx: Any) -> Request:
    checkout: Result = ctx.inputs
    if checkout.commit is None:
        raise EntombError("no_checkout", checkout.error.message if checkout.error else checkout.verdict)
    # By its commit, so that a resumed run tests the same code though the branch has moved.
    repo = Repo(ctx.deps.repo, checkout.commit)
    return Request(["make", "test"], repo=repo, collect=["report.xml"], limits=Limits(wall="5m"))


g = GraphBuilder(deps_type=Deps, output_type=Adopted)
checkout = command_step("checkout", lambda ctx: Request(["true"], repo=Repo(ctx.deps.repo, ctx.deps.ref)))
test = command_step("test", run_tests)
adopt = adopt_step("adopt", lambda ctx: ctx.deps.to, overwrite=True)  # An earlier run may have left its report.
g.add(
    g.edge_from(g.start_node).to(checkout),
    g.edge_from(checkout).to(test),
    g.edge_from(test).to(adopt),
    g.edge_from(adopt).to(g.end_node),
)


async def main(options: argparse.Namespace) -> int:
    async with Workers(os.environ.get("ENTOMB_DATABASE_URL") or sys.exit("set ENTOMB_DATABASE_URL")) as workers:
        adopted: Adopted = await g.build().run(deps=Deps(executor=workers, **vars(options)))
    result = adopted.result
    print(f"{'passed' if result.ok else 'failed'} at {result.commit}, job {result.id}")
    print(f"report: {options.to / 'report.xml'}" if options.to / "report.xml" in adopted.files else "no report")
    return 0 if result.ok else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, help="a repository that the workers can read")
    parser.add_argument("--run", required=True, help="the name of this run")
    parser.add_argument("--ref", default="HEAD")
    parser.add_argument("--to", type=Path, default="results", help="where the report goes (results)")
    try:
        sys.exit(asyncio.run(main(parser.parse_args())))
    except EntombError as error:
        sys.exit(f"workflow: {error}")
