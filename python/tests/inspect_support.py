import os
from contextlib import asynccontextmanager

from inspect_ai.log import list_eval_logs, read_eval_log

from entomb.inspect import EntombSandbox


@asynccontextmanager
async def sample(config=None):
    await EntombSandbox.task_init("task", config)
    try:
        environments = await EntombSandbox.sample_init("task", config, {})
        yield environments["default"]
        await EntombSandbox.sample_cleanup("task", config, environments, False)
    finally:
        await EntombSandbox.task_cleanup("task", config, True)


def evaluate(python, *arguments):
    """Runs `inspect eval` in the current folder, and returns each task's log by the task's name."""
    words = ["eval", *arguments, "--sandbox", "entomb", "--model", "mockllm/model", "--display", "none"]
    python("-m", "inspect_ai._cli.main", *words, env=os.environ | {"XDG_DATA_HOME": os.getcwd()}).communicate()
    return {log.eval.task: log for log in map(read_eval_log, list_eval_logs("logs"))}
