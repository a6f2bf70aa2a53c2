"""Judges submissions to a problem in Kattis's package format, through a server. It needs PyYAML."""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from languages import files_of, recipe_for
from package import Case, JudgeError, Package, read_package

from entomb import EntombError, Input, Limits, Request, Result, Supervisor

# A validator says these with its exit code. Any other end means that it is broken itself.
ACCEPTED, WRONG_ANSWER = 42, 43
JURY_LIMITS = Limits(wall="60s", memory="1GiB")


def failure_of(run: Result) -> str | None:
    """What the submission did wrong, whatever it printed."""
    if run.error:
        return "judge_error"
    if run.verdict in ("cpu_limit", "wall_limit"):
        return "time_limit"
    if run.verdict in ("memory_limit", "output_limit"):
        return run.verdict
    if run.verdict in ("exited", "signaled"):
        return None if run.ok else "runtime_error"
    return "judge_error"


def ruling_of(jury: Result) -> str:
    return {ACCEPTED: "accepted", WRONG_ANSWER: "wrong_answer"}.get(jury.exit_code or 0, "judge_error")


@asynccontextmanager
async def built(supervisor: Supervisor, program: Path) -> AsyncIterator[Request | None]:
    """The request that runs it, or None if it does not compile."""
    recipe = recipe_for(program)
    sources = [Input(path.name, data=path.read_bytes()) for path in files_of(program)]
    build = await supervisor.run(recipe.build, inputs=sources, collect=[recipe.keep], limits=JURY_LIMITS)
    try:
        if build.error:
            raise JudgeError(f"cannot build {str(program)!r}: {build.error.message}")
        yield Request(recipe.run, inputs=build.artifacts, preload=recipe.preload) if build.ok else None
    finally:
        await supervisor.discard(build)


@dataclass(frozen=True)
class Judge:
    supervisor: Supervisor
    package: Package
    validator: Request

    async def judge(self, submission: Path) -> str:
        """The verdict on the first case that fails."""
        play = self.interact if self.package.is_interactive else self.run_and_check
        async with built(self.supervisor, submission) as program:
            if program is None:
                return "compile_error"
            for case in self.package.cases:
                if (verdict := await play(replace(program, limits=self.package.limits), case)) != "accepted":
                    return verdict
        return "accepted"

    async def run_and_check(self, program: Request, case: Case) -> str:
        run = await self.supervisor.run(program, stdin=case.input, stdout_artifact="output")
        try:
            if failure := failure_of(run):
                return failure
            return ruling_of(await self.supervisor.run(self.jury_for(case), stdin=run.artifact("output")))
        finally:
            await self.supervisor.discard(run)

    async def interact(self, program: Request, case: Case) -> str:
        hurried = replace(program, limits=replace(self.package.limits, grace="200ms"), ends_with_partner=True)
        run = await self.supervisor.run(hurried, partner=self.jury_for(case))
        # After a right answer, the submission must still end well and in time. Only a whole run can show that.
        if run.partner and ruling_of(run.partner) == "accepted" and run.verdict == "cancelled":
            run = await self.supervisor.run(program, partner=self.jury_for(case))
        if run.partner is None:
            return "judge_error"
        # An interactor that rejects an answer and leaves makes the submission crash, and a crash looks to the
        # interactor like a wrong answer. Whoever ended first is the cause.
        ruling = ruling_of(run.partner)
        if run.ended_first == "partner" and ruling != "accepted":
            return ruling
        return failure_of(run) or ruling

    def jury_for(self, case: Case) -> Request:
        files = [Input("case/input", path=case.input), Input("case/answer", path=case.answer)]
        return replace(
            self.validator,
            argv=[*self.validator.argv, "case/input", "case/answer", "/tmp/", *case.flags],
            inputs=[*(self.validator.inputs or ()), *files],
            limits=JURY_LIMITS,
        )


async def main(arguments: argparse.Namespace) -> None:
    package = read_package(arguments.problem, arguments.time_limit)
    for submission in arguments.submissions:
        recipe_for(submission)
    async with Supervisor.connect(arguments.socket) as supervisor, built(supervisor, package.validator) as validator:
        if validator is None:
            raise JudgeError(f"the validator {str(package.validator)!r} does not compile")
        verdicts = await asyncio.gather(*map(Judge(supervisor, package, validator).judge, arguments.submissions))
    for submission, verdict in zip(arguments.submissions, verdicts, strict=True):
        print(verdict, repr(submission.name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", required=True)
    parser.add_argument("--time-limit", type=float, default=1, help="in seconds, if the package states none (1)")
    parser.add_argument("problem", type=Path)
    parser.add_argument("submissions", type=Path, nargs="+")
    try:
        asyncio.run(main(parser.parse_args()))
    except (JudgeError, EntombError, OSError) as error:
        sys.exit(f"judge: {error}")
