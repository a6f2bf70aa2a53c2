"""An Inspect task in which a model mends a function, with a shell in an Entomb sandbox.

Run it with `inspect eval fix_the_bug.py --model MODEL`. Run as a script, it uses a mock model, which tries the same
edit on each sample.
"""

from typing import Any

from inspect_ai import Task, eval, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer
from inspect_ai.solver import TaskState, generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec, sandbox

from entomb.inspect import EntombConfig

# A sample's target is the assertion that must hold afterwards.
BUGS = {
    "add": ("def add(a, b): return a - b", "add(2, 3) == 5"),
    "negate": ("def negate(a): return a * 1", "negate(2) == -2"),
}


@scorer(metrics=[accuracy()])
def assertion_holds() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        check = await sandbox().exec(["python3", "-c", f"from app import *; assert {target.text}"], timeout=10)
        return Score(value=CORRECT if check.success else INCORRECT, explanation=check.stderr)

    return score


@task
def fix_the_bug() -> Task:
    return Task(
        dataset=[
            Sample(f"Mend {name}() in app.py.", id=name, files={"app.py": source}, target=assertion)
            for name, (source, assertion) in BUGS.items()
        ],
        solver=[use_tools(bash(timeout=30)), generate()],
        scorer=assertion_holds(),
        sandbox=SandboxEnvironmentSpec("entomb", EntombConfig(limits={"memory": "256MiB"})),
    )


def mock_reply(messages: list[ChatMessage], *settings: Any) -> ModelOutput:
    if messages[-1].role == "tool":
        reply = ModelOutput.from_content("mockllm", "Done.")
    else:
        reply = ModelOutput.for_tool_call("mockllm", "bash", {"command": "sed -i 's/ - / + /' app.py"})
    reply.usage = ModelUsage()  # Otherwise Inspect downloads a tokenizer to count with.
    return reply


if __name__ == "__main__":
    [log] = eval(fix_the_bug(), model=get_model("mockllm/model", custom_outputs=mock_reply), display="none")
    for sample in log.samples or []:
        print(f"{sample.id}: {(sample.scores or {})['assertion_holds'].value}")
