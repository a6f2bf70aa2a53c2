"""Steps for pydantic-graph: one that runs a command, and one that adopts its files.

pydantic-graph keeps no state between processes. To resume a workflow, run its graph again under the same run's name:
each command step then finds the job that it launched before.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from urllib.parse import quote

from pydantic_graph import Step
from pydantic_graph.id_types import NodeID

from ._aliases import HostPath
from ._job import Job
from ._request import as_document
from ._request_types import RequestLike
from ._result import Result, in_state

__all__ = ["Adopted", "Deps", "Executor", "Run", "adopt_step", "command_step", "step_key"]


class Executor(Protocol):
    """A `Supervisor.connect(...)` or a `Workers`."""

    async def launch(self, request: RequestLike, /, *, detach: bool) -> Job: ...
    async def wait(self, job: Job) -> Result: ...
    async def adopt(self, job: Result, to: HostPath, *, overwrite: bool) -> list[Path]: ...


class Deps(Protocol):
    """What the steps need of a graph's deps."""

    @property
    def run(self) -> str: ...
    @property
    def executor(self) -> Executor: ...


@dataclass(frozen=True)
class Run:
    """Deps for a graph that needs no others. `run` names one run of the workflow, and stays the same on resuming."""

    run: str
    executor: Executor


@dataclass(frozen=True)
class Adopted:
    result: Result
    files: list[Path]


# mypy does not read pydantic-graph's type parameters, whose variance is inferred; other checkers do.
_CommandStep: TypeAlias = Step[Any, Deps, Any, Result]  # type: ignore[type-arg]
_AdoptStep: TypeAlias = Step[Any, Deps, Result, Adopted]  # type: ignore[type-arg]
_Context: TypeAlias = Any  # A StepContext.


def step_key(run: str, step: str, instance: str | None = None) -> str:
    """The key of a command step's job, with which to observe or cancel it."""
    if not run:
        raise ValueError("a run needs a name")
    return "/".join(quote(part, safe="") for part in (run, step, instance) if part is not None)


def command_step(
    name: str,
    request: RequestLike | Callable[[_Context], RequestLike],
    *,
    instance: Callable[[_Context], str] | None = None,
) -> _CommandStep:
    """A step that runs `request` as a detached job, once in a run, and hands on its quarantined result.

    A step that a run enters more than once, in a loop or a map, needs `instance` to tell those entries apart. A request
    that is denied, or that differs from the one that the step made before, raises EntombError.
    """

    async def call(ctx: _Context) -> Result:
        document = as_document(request(ctx) if callable(request) else request)
        if document.get("key"):
            raise ValueError(f"the step {name!r} makes its own key, so its request must have none")
        document["key"] = step_key(ctx.deps.run, name, instance(ctx) if instance else None)
        executor: Executor = ctx.deps.executor
        return await executor.wait(await executor.launch(document, detach=True))

    return Step(id=NodeID(name), call=call)


def adopt_step(name: str, to: HostPath | Callable[[_Context], HostPath], *, overwrite: bool = False) -> _AdoptStep:
    """A step that takes a command step's result and writes its files beneath `to`. It can be repeated."""

    async def call(ctx: _Context) -> Adopted:
        files = await ctx.deps.executor.adopt(ctx.inputs, to(ctx) if callable(to) else to, overwrite=overwrite)
        return Adopted(in_state(ctx.inputs, "adopted"), files)

    return Step(id=NodeID(name), call=call)
