"""Trials a second of a trivial task that was written for Docker, 16 at once, and Entomb's share of a trial's time.

Each trial runs one command for a mock model and one for its scorer. The same evaluation also runs with a sandbox type
that does nothing, and what that saves is Entomb's share.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState, generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import ExecResult, SandboxEnvironment, sandbox, sandboxenv

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 320
AT_ONCE = 16
ROUNDS = 3
# Inspect's tool runs `bash --login -c`, which busybox lacks.
DOCKERFILE = """
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN printf '#!/bin/sh\\nshift\\nexec sh "$@"' >/bin/bash && chmod +x /bin/bash
"""


@sandboxenv(name="nothing")
class Nothing(SandboxEnvironment):
    @classmethod
    async def sample_init(cls, *arguments: Any, **keywords: Any) -> dict[str, SandboxEnvironment]:
        return {"default": cls()}

    @classmethod
    async def sample_cleanup(cls, *arguments: Any, **keywords: Any) -> None:
        pass

    async def exec(self, *arguments: Any, **keywords: Any) -> ExecResult[str]:
        return ExecResult(True, 0, "", "")

    async def write_file(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError

    async def read_file(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError


@scorer(metrics=[accuracy()])
def file_exists() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        return Score(value=CORRECT if (await sandbox().exec(["test", "-e", "/done"])).success else INCORRECT)

    return score


def mock_reply(messages: list[ChatMessage], *settings: Any) -> ModelOutput:
    if messages[-1].role == "tool":
        reply = ModelOutput.from_content("mockllm", "Done.")
    else:
        reply = ModelOutput.for_tool_call("mockllm", "bash", {"command": "touch /done"})
    reply.usage = ModelUsage()  # Otherwise Inspect downloads a tokenizer to count with.
    return reply


def rate(sandbox_type: str, folder: Path, trials: int) -> float:
    samples = [Sample("Make /done.") for _ in range(trials)]
    task = Task(samples, solver=[use_tools(bash()), generate()], scorer=file_exists())
    start = time.perf_counter()
    [log] = eval(
        task,
        sandbox=(sandbox_type, str(folder / "task/Dockerfile")),
        model=get_model("mockllm/model", custom_outputs=mock_reply),
        max_samples=AT_ONCE,
        max_sandboxes=AT_ONCE,
        max_subprocesses=AT_ONCE,
        display="none",
        log_dir=str(folder / "logs"),
    )
    seconds = time.perf_counter() - start
    assert log.results, log.error
    assert (log.results.completed_samples, log.results.scores[0].metrics["accuracy"].value) == (trials, 1)
    return trials / seconds


def main(folder: Path) -> None:
    os.environ |= {"XDG_STATE_HOME": str(folder / "state"), "XDG_DATA_HOME": str(folder / "data")}
    (folder / "task").mkdir()
    (folder / "task/Dockerfile").write_text(DOCKERFILE)
    shutil.copy("/bin/busybox", folder / "task")
    rate("entomb", folder, 1)  # It builds the image, and Inspect imports what it needs.
    rounds = []
    for _ in range(ROUNDS):
        entomb, nothing = rate("entomb", folder, TRIALS), rate("nothing", folder, TRIALS)
        rounds.append((entomb, 1 - entomb / nothing, 1000 / entomb - 1000 / nothing))
        print(f"entomb {entomb:.1f} trials/s, no sandbox {nothing:.1f} trials/s", flush=True)
    entomb, share, added = map(statistics.median, zip(*rounds, strict=True))
    print(f"median {entomb:.1f} trials/s; Entomb adds {added:.1f} ms to each, which is {share:.0%}; the goal is 10%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        os.chmod(name, 0o755)
        main(Path(name))
