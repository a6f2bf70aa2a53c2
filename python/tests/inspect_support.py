import os
from contextlib import asynccontextmanager

from inspect_ai.log import list_eval_logs, read_eval_log

from entomb.inspect import EntombSandbox

HEAD = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.tool import bash_session
from inspect_ai.util import ComposeConfig, SandboxEnvironmentSpec, sandbox

@solver
def shell(script):
    async def solve(state, generate):
        state.metadata["printed"] = (await sandbox().exec(["sh", "-c", script])).stdout
        return state
    return solve
"""


def task_file(name, arguments):
    return f"{HEAD}\n@task\ndef {name}():\n    return Task({arguments})\n"


@asynccontextmanager
async def sample(config=None, metadata=None):
    await EntombSandbox.task_init("task", config)
    try:
        environments = await EntombSandbox.sample_init("task", config, metadata or {})
        yield next(iter(environments.values()))
        await EntombSandbox.sample_cleanup("task", config, environments, False)
    finally:
        await EntombSandbox.task_cleanup("task", config, True)


def evaluate(python, *arguments):
    """Runs `inspect eval` in the current folder, and returns each task's log by the task's name."""
    words = ["eval", *arguments, "--sandbox", "entomb", "--model", "mockllm/model", "--display", "none"]
    python("-m", "inspect_ai._cli.main", *words, env=os.environ | {"XDG_DATA_HOME": os.getcwd()}).communicate()
    return {log.eval.task: log for log in map(read_eval_log, list_eval_logs("logs"))}
