import itertools
import os
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray

from .._aliases import HostPath
from .._errors import EntombError, SupervisorError
from .._files import verified, write_files
from .._fork import Owner
from .._json import Document
from .._request import as_document
from .._request_types import RequestLike
from .._result import Result, without_a_job
from .._result_types import Artifact
from ._cluster import Cluster, Member, no_nodes
from ._node import GONE, Import, holder_lost, unwrap


@dataclass(frozen=True)
class Outcome:
    """`index` is the request's place among those given, and `node` is Ray's id of the node that it last went to."""

    index: int
    result: Result
    node: str
    attempts: int


@dataclass
class _Order:
    index: int
    request: Document
    attempts: int = 0


class Farm:
    """A supervisor on each node that has a CPU, within `with`. One thread at a time may use it.

    Each runs `concurrency` jobs at once (one for each of the node's CPUs), and quarantines files in its own `state`.
    """

    def __init__(self, *, concurrency: int | None = None, state: HostPath | None = None) -> None:
        if concurrency is not None and concurrency < 1:
            raise ValueError("concurrency must be above 0")
        self._options = concurrency, None if state is None else os.fspath(Path(state).absolute())
        self._opened: Cluster | None = None
        self._holdings: dict[str, tuple[str, tuple[Artifact, ...]]] = {}  # By job: its node and its files.
        self._batches = itertools.count()
        self._owner = Owner()

    def __enter__(self) -> Self:
        if self._opened:
            raise RuntimeError("this Farm is open already")
        if not ray.is_initialized():
            raise RuntimeError("call ray.init() first")
        self._owner = Owner()
        self._opened = Cluster(*self._options)
        try:
            self._opened.open()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._owner.is_this_process:  # Even to drop a handle takes locks that Ray's threads may have held.
            return
        cluster, self._opened = self._opened, None
        if cluster:
            cluster.close()

    def map(self, requests: Iterable[RequestLike], *, retries: int = 0) -> Generator[Outcome, None, None]:
        """Gives each request to the node with the most room, and yields as each ends.

        It takes requests only as there is room. A job that is lost runs up to `retries` more times. Closing the
        generator kills the jobs that it has started.
        """
        batch = next(self._batches)
        fresh = (_Order(index, as_document(request)) for index, request in enumerate(requests))
        waiting: deque[_Order] = deque()
        running: dict[Any, tuple[_Order, Member]] = {}
        try:
            while True:
                while order := waiting.popleft() if waiting else next(fresh, None):
                    # With none of its own running it takes a place regardless, since another map may hold them all.
                    if not (member := self._place(order, regardless=not running)):
                        waiting.appendleft(order)
                        break
                    running[self._send(batch, order, member)] = order, member
                if not running:
                    return
                for call in self._cluster.wait({call: member for call, (_, member) in running.items()}):
                    order, member = running.pop(call)
                    result = self._receive(call, order, member)
                    if result.verdict == "lost" and order.attempts <= retries:
                        waiting.append(order)
                    else:
                        yield Outcome(order.index, result, member.node, order.attempts)
        finally:
            members = [member for _, member in running.values()]
            for member in members:
                member.load -= 1
            if self._opened and self._owner.is_this_process:
                self._opened.await_all({member.actor.cancel.remote(batch): member for member in set(members)})

    def read(self, artifact: Artifact) -> bytes:
        """The file's bytes, from the node that holds it, checked against its digest."""
        return b"".join(verified(artifact, self._read_piece))

    def adopt(self, result: Result, to: HostPath, *, overwrite: bool = False) -> list[Path]:
        """Writes the job's files beneath `to` on this host, as `entomb adopt` does, and returns their paths."""
        paths = write_files(result.artifacts, self._read_piece, to, overwrite)
        if paths:
            self._ask_holder(result.artifacts[0], "settle", "adopt", result)
        return paths

    def discard(self, result: Result) -> None:
        if result.artifacts:
            self._ask_holder(result.artifacts[0], "settle", "discard", result)
            del self._holdings[result.id]

    @property
    def _cluster(self) -> Cluster:
        self._owner.require("the Farm")
        if self._opened is None:
            raise SupervisorError("closed", "the Farm is not open; use it within `with`")
        return self._opened

    def _needs(self, request: Document) -> list[tuple[int | None, Artifact, str]]:
        """The files of this farm's jobs that the request takes: where it takes each, and the node that holds it."""
        needs = []
        for position, source in [(None, request.get("stdin")), *enumerate(request.get("inputs") or ())]:
            if not isinstance(source, dict) or not isinstance(source.get("job"), str) or "artifact" not in source:
                continue
            node, files = self._holdings.get(source["job"], ("", ()))
            own = [file for file in files if (file.principal or "") == (request.get("principal") or "")]
            # As in the supervisor, an id wins over a file that is named like one.
            named = [file for file in own if file.id == source["artifact"]]
            named += [file for file in own if file.path == source["artifact"]]
            needs += [(position, file, node) for file in named[:1]]
        return needs

    def _place(self, order: _Order, *, regardless: bool) -> Member | None:
        holders = {node for _, _, node in self._needs(order.request)}
        ready = self._cluster.ready()
        if regardless and not ready:
            raise no_nodes()
        roomy = [member for member in ready if regardless or member.load < member.slots]
        return min(roomy, key=lambda member: (member.load / member.slots, member.node not in holders), default=None)

    def _send(self, batch: int, order: _Order, member: Member) -> Any:
        imports = []
        for position, artifact, node in self._needs(order.request):
            if node != member.node:
                holder = self._cluster.on(node)
                imports.append(Import(position, artifact, holder and holder.actor))
        call = member.actor.run.remote(batch, order.request, imports)
        order.attempts += 1
        member.load += 1
        return call

    def _receive(self, call: Any, order: _Order, member: Member) -> Result:
        member.load -= 1
        try:
            result: Result = unwrap(ray.get(call))
        except (*GONE, SupervisorError):
            self._cluster.expel(member)
            reason = "its node, or the supervisor there, died before the job had a result"
            return without_a_job(order.request, "lost", EntombError("node_lost", reason))
        if result.artifacts:
            self._holdings[result.id] = member.node, result.artifacts
        return result

    def _read_piece(self, artifact: Artifact, offset: int) -> bytes:
        return bytes(self._ask_holder(artifact, "read", artifact, offset))

    def _ask_holder(self, artifact: Artifact, method: str, *arguments: object) -> Any:
        if artifact.job not in self._holdings:
            raise EntombError("not_found", f"this Farm holds no files of a job {artifact.job}")
        for _ in range(2):  # If only its supervisor has died, the next one there has the files.
            if holder := self._cluster.on(self._holdings[artifact.job][0]):
                call = getattr(holder.actor, method).remote(*arguments)
                self._cluster.await_all({call: holder})
                try:
                    return unwrap(ray.get(call))
                except (*GONE, SupervisorError):
                    self._cluster.expel(holder)
        raise holder_lost(artifact)
