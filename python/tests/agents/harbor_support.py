import json
import re
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

from harbor.agents.installed.base import BaseInstalledAgent
from harbor.models.task.config import EnvironmentConfig
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.paths import TrialPaths
from harbor.trial.trial import Trial

from compose_support import busybox_root, write
from entomb.harbor import EntombEnvironment
from support import PROGRAM

ENVIRONMENT = "entomb.harbor:EntombEnvironment"


def store_base_image(*programs):
    """Busybox with the host's bash, and a user `agent`, under the name `base`."""
    root = busybox_root()
    for program in map(shutil.which, ("bash", *programs)):
        shutil.copy(program, root / "bin")
        for library in re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True)):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
    if "tmux" in programs:
        for data in ("usr/lib/locale/C.utf8", "lib/terminfo"):
            shutil.copytree(f"/{data}", root / data)
    write({root / "etc/passwd": "root:x:0:0::/root:/bin/sh\nagent:x:1234:1234::/home/agent:/bin/bash\n"})
    subprocess.run([PROGRAM, "image", "pull", root.absolute(), "base"], check=True, capture_output=True)


def make_task(name="task", *, solve="true", check="true", toml="", dockerfile="FROM base\n", files=None):
    """It scores 1 if the shell's `check` succeeds."""
    own = {
        "task.toml": toml,
        "instruction.md": "touch /tmp/done",
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": f"#!/bin/bash\nif {check}; then r=1; else r=0; fi; echo $r >/logs/verifier/reward.txt\n",
        **({"environment/Dockerfile": dockerfile} if dockerfile else {}),
        **(files or {}),
    }
    write({f"{name}/{path}": text for path, text in own.items()})
    Path(name, "environment").mkdir(exist_ok=True)
    return Path(name).absolute()


async def trial(task, agent="oracle", exclude_logs=(), **environment):
    config = {
        "task": {"path": task},
        "agent": {"import_path" if ":" in agent else "name": agent, "exclude_logs": exclude_logs},
        "environment": {"import_path": ENVIRONMENT, **environment},
    }
    return await (await Trial.create(TrialConfig.model_validate(config))).run()


def reward(result):
    assert result.exception_info is None, result.exception_info.exception_traceback
    return result.verifier_result.rewards["reward"]


def rewards_of_job(folder):
    results = [json.loads(file.read_text()) for file in Path(folder).glob("*/result.json")]
    return [result["exception_info"] or result["verifier_result"]["rewards"]["reward"] for result in results]


@asynccontextmanager
async def started(task, config=None, **options):
    paths = TrialPaths(Path("trial").absolute())
    environment = EntombEnvironment(
        task / "environment", "task", "task__env", paths, EnvironmentConfig(**config or {}), **options
    )
    try:
        await environment.start(force_build=False)
        yield environment
    finally:
        await environment.stop(delete=True)


class InstalledAgent(BaseInstalledAgent):
    """Installs a program as root, which runs the instruction as the agent's user."""

    @staticmethod
    def name():
        return "installed"

    async def install(self, environment):
        await self.exec_as_root(environment, "cp /bin/bash /installed-agent/program")

    async def run(self, instruction, environment, context):
        command = '/installed-agent/program -c "$TASK; id -un" | tee /logs/agent/said.txt'
        await self.exec_as_agent(environment, command, env={"TASK": instruction})
