"""Harbor's trials a second of a trivial task, 16 at once: in Entomb, and with its commands as plain processes.

Entomb's own share of a trial is the time that the plain ones save.
"""

import asyncio
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.job import Job
from harbor.models.job.config import JobConfig

import entomb

TRIALS = 192
ROUNDS = 5
TASK = {
    "task.toml": "[environment]\ncpus = 1\nmemory_mb = 1024\nstorage_mb = 1024\n",
    "instruction.md": "Write hello into /logs/agent/greeting.\n",
    "environment/Dockerfile": "FROM base\nWORKDIR /app\n",
    "solution/solve.sh": "#!/bin/bash\necho hello >$ROOT/logs/agent/greeting\n",
    "tests/test.sh": "#!/bin/bash\ngrep -c hello $ROOT/logs/agent/greeting >$ROOT/logs/verifier/reward.txt\n",
}


class Unsandboxed(BaseEnvironment):
    """Only for this task. A temporary folder stands for the root."""

    @staticmethod
    def type() -> str:
        return "unsandboxed"

    def _validate_definition(self) -> None:
        pass

    async def start(self, force_build: bool) -> None:
        self._root = tempfile.mkdtemp()
        for folder in self._mount_targets():
            os.makedirs(self._root + folder)

    async def stop(self, delete: bool) -> None:
        shutil.rmtree(self._root)

    async def exec(self, command: str, *_: Any, **__: Any) -> ExecResult:
        for top in ("/logs/", "/solution/", "/tests/"):
            command = command.replace(top, self._root + top)
        process = await asyncio.create_subprocess_exec(
            "/bin/bash", "-c", command, stdout=asyncio.subprocess.PIPE, env={"ROOT": self._root, "PATH": os.defpath}
        )
        return ExecResult(stdout=(await process.communicate())[0].decode(), return_code=await process.wait())

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        shutil.copy(source_path, self._root + target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self._root + target_dir, dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self._root + source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self._root + source_dir, target_dir, dirs_exist_ok=True)


async def run_job(environment: str, folder: Path, trials: int) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as jobs:
        config = {
            "jobs_dir": jobs,
            "tasks": [{"path": folder / "task"}],
            "environment": {"import_path": environment},
            "n_attempts": trials,
            "n_concurrent_trials": 16,
            "quiet": True,
        }
        result = await (await Job.create(JobConfig.model_validate(config))).run()
    scores = [trial.verifier_result and trial.verifier_result.rewards for trial in result.trial_results]
    assert scores == [{"reward": 1}] * trials, result.stats


def measure(environment: str, folder: Path, trials: int = TRIALS) -> tuple[float, float]:
    """The seconds that pass for each trial, and those of processor time, with every child's."""
    before = os.times()
    with contextlib.redirect_stdout(None):
        asyncio.run(run_job(environment, folder, trials))
    after = os.times()
    return (after.elapsed - before.elapsed) / trials, (sum(after[:4]) - sum(before[:4])) / trials


async def prepare(folder: Path) -> None:
    """The image has the host's own programs, so both sides run the same ones."""
    for name, text in TASK.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_text(text)
    programs = [f"/bin/{name}" for name in ("bash", "chmod", "grep", "mkdir", "rm", "sh", "sleep")]
    for file in {*programs, *re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))}:
        (folder / f"root{file}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"root{file}")
    (folder / "root/etc").mkdir()
    (folder / "root/etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    async with entomb.Supervisor() as supervisor:
        await supervisor.pull(folder / "root", "base")


def main(folder: Path) -> None:
    os.environ |= {"XDG_STATE_HOME": str(folder), "HARBOR_TELEMETRY": "off"}
    asyncio.run(prepare(folder))
    sides = {"entomb": "entomb.harbor:EntombEnvironment", "unsandboxed": f"{__name__}:Unsandboxed"}
    measure(sides["entomb"], folder, 16)  # Harbor imports much on first use.
    shares = []
    for number in range(ROUNDS):
        took = {name: measure(sides[name], folder) for name in sorted(sides, reverse=number % 2 == 1)}
        shares.append(1 - took["unsandboxed"][0] / took["entomb"][0])
        figures = (f"{name} {1 / wall:.1f}/s, {cpu * 1000:.0f} ms of CPU" for name, (wall, cpu) in sorted(took.items()))
        print(f"{'; '.join(figures)}: {shares[-1]:.0%}", flush=True)
    print(f"Entomb's median share of a trial is {statistics.median(shares):.0%}; the goal is under 10%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
