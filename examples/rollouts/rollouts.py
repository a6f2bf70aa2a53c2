"""Sets a project up once, and tries each patch in a fork of that sandbox.

    python rollouts.py REPOSITORY PATCH...

It prints whether the repository's unittest suite passes with each patch.
"""

import argparse
import asyncio
from pathlib import Path

import entomb
from entomb import Sandbox

VENV = "/home/job/venv"


async def roll_out(prepared: Sandbox, patch: Path) -> str:
    async with prepared.fork() as box:
        await box.put(patch, "/tmp/patch")
        if not (await box.run(["git", "apply", "/tmp/patch"])).ok:
            return "does not apply"
        tests = await box.run([f"{VENV}/bin/python", "-m", "unittest"])
        return "passes" if tests.ok else "fails"


async def main(repository: str, patches: list[Path]) -> None:
    async with entomb.Supervisor() as supervisor, supervisor.open(repo=entomb.Repo(repository)) as prepared:
        # This stands for the slow part, such as installing and compiling. No rollout repeats it.
        set_up = await prepared.run(["python3", "-m", "venv", "--without-pip", VENV])
        if not set_up.ok:
            raise SystemExit(set_up.stderr.text)
        outcomes = await asyncio.gather(*(roll_out(prepared, patch) for patch in patches))
    for patch, outcome in zip(patches, outcomes, strict=True):
        print(patch, outcome)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository")
    parser.add_argument("patches", nargs="+", type=Path)
    options = parser.parse_args()
    asyncio.run(main(options.repository, options.patches))
