"""Compares Inspect's samples a second in Entomb's sandboxes with those in its unsandboxed `local` type."""

import tempfile
import time

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox

from turns import compare

SAMPLES = 200


@solver
def use_the_sandbox() -> Solver:
    """Writes a file, runs three commands and reads a file. No model is asked."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        await sandbox().write_file("words", "b\na\n")
        for script in ("ls", "sort words >sorted", "wc sorted"):
            assert (await sandbox().exec(["bash", "-c", script])).success
        assert await sandbox().read_file("sorted") == "a\nb\n"
        return state

    return solve


def rate(sandbox_type: str) -> float:
    task = Task([Sample("") for _ in range(SAMPLES)], solver=use_the_sandbox(), sandbox=sandbox_type)
    with tempfile.TemporaryDirectory() as logs:
        start = time.perf_counter()
        [log] = eval(task, model="mockllm/model", display="none", log_dir=logs)
        assert log.status == "success", log.error
        return SAMPLES / (time.perf_counter() - start)


if __name__ == "__main__":
    compare({"entomb": lambda: rate("entomb"), "local": lambda: rate("local")}, goal=0.8)
