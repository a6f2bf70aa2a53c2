"""The actor that owns one node's supervisor."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray.exceptions

from .._errors import EntombError, SupervisorError
from .._files import Reader, off_loop, verified
from .._json import Document
from .._result import Result, without_a_job
from .._result_types import Artifact
from .._supervisor import Supervisor

Actor = Any  # A handle to a Node.

# What a call raises when its node, its actor or its supervisor is gone, or may be.
GONE = (
    ray.exceptions.RayActorError,
    ray.exceptions.ActorUnschedulableError,
    ray.exceptions.ObjectLostError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.OutOfMemoryError,
)


@dataclass(frozen=True)
class Import:
    """An artifact that a request takes, as `inputs[position]` or else as stdin, and that another node holds."""

    position: int | None
    artifact: Artifact
    holder: Actor | None


def unwrap(outcome: Any) -> Any:
    if isinstance(outcome, EntombError):
        raise outcome
    return outcome


def holder_lost(artifact: Artifact) -> EntombError:
    return EntombError("node_lost", f"the node that holds {artifact.path!r} is gone")


class Node:
    """Its methods return their EntombErrors, which Ray would otherwise wrap and log."""

    def __init__(self, concurrency: int, state: str | None) -> None:
        self._supervisor = Supervisor(concurrency=concurrency, state=state)
        self._batches: dict[int, set[asyncio.Task[Result]]] = {}
        self._cancelled: set[int] = set()

    async def open(self) -> EntombError | None:
        return await _failure_of(self._supervisor.__aenter__())

    async def close(self) -> None:
        await self._supervisor.__aexit__()

    async def ping(self) -> None:
        """The answer shows that this process is not stuck."""

    async def run(self, batch: int, request: Document, imports: Sequence[Import]) -> Result | EntombError:
        if batch in self._cancelled:  # Calls can overtake each other.
            return without_a_job(request, "cancelled")
        task = asyncio.create_task(self._run(request, imports))
        tasks = self._batches.setdefault(batch, set())
        tasks.add(task)
        await asyncio.wait([task])
        tasks.remove(task)
        if not tasks:
            del self._batches[batch]
        try:
            return without_a_job(request, "cancelled") if task.cancelled() else task.result()
        except SupervisorError as error:
            return error
        except EntombError as error:
            return without_a_job(request, "lost" if error.code == "node_lost" else "start_failed", error)
        except OSError as error:
            return without_a_job(request, "start_failed", EntombError("input_failed", f"cannot copy a file: {error}"))

    async def cancel(self, batch: int) -> None:
        """Returns once the batch's jobs are dead."""
        self._cancelled.add(batch)
        if tasks := [task for task in self._batches.get(batch, ()) if task.cancel()]:
            await asyncio.wait(tasks)

    async def read(self, artifact: Artifact, offset: int) -> bytes | EntombError:
        try:
            return await self._supervisor._read_piece(artifact, offset)
        except EntombError as error:
            return error

    async def settle(self, method: str, result: Result) -> EntombError | None:
        return await _failure_of(self._supervisor._call(method, {"id": result.id, "as": result.principal}))

    async def _run(self, request: Document, imports: Sequence[Import]) -> Result:
        with ExitStack() as copies:
            for item in imports:
                source = request["stdin"] if item.position is None else request["inputs"][item.position]
                del source["job"], source["artifact"]
                source["path"] = copies.enter_context(tempfile.TemporaryDirectory(prefix="entomb-")) + "/copy"
                if item.position is not None:
                    source.setdefault("to", os.path.basename(item.artifact.path))
                await off_loop(partial(_copy, item.artifact, source["path"]), partial(_fetch, item.holder))
            return await self._supervisor.run(request)


async def _failure_of(call: Awaitable[object]) -> EntombError | None:
    try:
        await call
    except EntombError as error:
        return error
    return None


def _copy(artifact: Artifact, path: str, read: Reader) -> None:
    with open(path, "xb") as file:
        os.fchmod(file.fileno(), 0o755 if artifact.executable else 0o644)
        file.writelines(verified(artifact, read))


async def _fetch(holder: Actor | None, artifact: Artifact, offset: int) -> bytes:
    if holder is not None:
        with suppress(*GONE, SupervisorError):
            return bytes(unwrap(await holder.read.remote(artifact, offset)))
    raise holder_lost(artifact)
