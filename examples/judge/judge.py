"""Judges submissions to one problem, through a server. docs/judging.md describes a problem's folder."""

import argparse
import asyncio
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from entomb import Artifact, Input, Limits, Request, Result, Supervisor

# A checker or an interactor says these with its exit code. Any other end means that it is broken itself.
ACCEPTED, WRONG_ANSWER = 42, 43
JURY_LIMITS = Limits(wall="60s", memory="512MiB")
BUILD_LIMITS = Limits(wall="60s", memory="1GiB")
JDK = Path("/usr/bin/java").resolve().parents[1]


@dataclass(frozen=True)
class Language:
    source: str
    build: list[str]
    program: str  # A glob of what the build leaves to run.
    run: list[str]
    preload: tuple[Path, ...] = ()


LANGUAGES = {
    ".cpp": Language("main.cpp", ["g++", "-O2", "-o", "main", "main.cpp"], "main", ["./main"]),
    ".py": Language("main.py", ["python3", "-m", "py_compile", "main.py"], "main.py", ["python3", "main.py"]),
    ".java": Language(
        "Main.java",
        ["javac", "Main.java"],
        "*.class",
        ["java", "-XX:+UseSerialGC", "-XX:MaxRAMPercentage=75", "Main"],
        (JDK / "lib/modules", JDK / "lib/server"),
    ),
}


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


class Problem:
    def __init__(self, supervisor: Supervisor, folder: Path) -> None:
        self.supervisor = supervisor
        self.folder = folder
        self.limits = Limits(**tomllib.loads((folder / "limits.toml").read_text()), grace=0)
        self.cases = sorted(folder.glob("cases/*.in"))
        if not self.cases:
            raise SystemExit(f"{folder}/cases has no *.in")

    async def judge(self, submission: Path) -> str:
        """The verdict on the first case that fails."""
        language = LANGUAGES[submission.suffix]
        source = Input(language.source, data=submission.read_bytes())
        build = await self.supervisor.run(
            language.build, inputs=[source], collect=[language.program], limits=BUILD_LIMITS
        )
        try:
            if failure := failure_of(build):
                return failure if failure == "judge_error" else "compile_error"
            program = Request(language.run, inputs=build.artifacts, limits=self.limits, preload=language.preload)
            play = self.interact if (self.folder / "interactor.py").exists() else self.run_and_check
            for case in self.cases:
                if (verdict := await play(program, case)) != "accepted":
                    return verdict
            return "accepted"
        finally:
            await self.supervisor.discard(build)

    async def run_and_check(self, program: Request, case: Path) -> str:
        run = await self.supervisor.run(program, stdin=case, stdout_artifact="output")
        try:
            return failure_of(run) or await self.check(case, run.artifact("output"))
        finally:
            await self.supervisor.discard(run)

    async def check(self, case: Path, output: Artifact) -> str:
        own = self.folder / "checker.py"
        checker = jury_program(own if own.exists() else Path(__file__).with_name("compare.py"), case)
        return ruling_of(await self.supervisor.run(checker, stdin=output))

    async def interact(self, program: Request, case: Path) -> str:
        interactor = jury_program(self.folder / "interactor.py", case)
        run = await self.supervisor.run(replace(program, partner=interactor))
        if run.partner is None:
            return "judge_error"
        # An interactor that rejects an answer and leaves makes the submission crash, and a crash looks to the
        # interactor like a wrong answer. Whoever ended first is the cause.
        ruling = ruling_of(run.partner)
        if run.ended_first == "partner" and ruling != "accepted":
            return ruling
        return failure_of(run) or ruling


def jury_program(script: Path, case: Path) -> Request:
    """It finds the case as the files `input` and, if there is one, `answer`."""
    files = {"jury.py": script, "input": case, "answer": case.with_suffix(".ans")}
    inputs = [Input(name, path=path) for name, path in files.items() if path.exists()]
    return Request(["python3", "jury.py"], inputs=inputs, limits=JURY_LIMITS)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--socket", required=True)
    parser.add_argument("problem", type=Path)
    parser.add_argument("submissions", type=Path, nargs="+")
    arguments = parser.parse_args()
    if unknown := [path for path in arguments.submissions if path.suffix not in LANGUAGES]:
        parser.error(f"{str(unknown[0])!r} does not end in any of {', '.join(LANGUAGES)}")
    async with Supervisor.connect(arguments.socket) as supervisor:
        problem = Problem(supervisor, arguments.problem)
        verdicts = await asyncio.gather(*map(problem.judge, arguments.submissions))
    for submission, verdict in zip(arguments.submissions, verdicts, strict=True):
        print(verdict, repr(submission.name))


if __name__ == "__main__":
    asyncio.run(main())
