"""Keeps one actor, and so one supervisor, on each living node."""

import logging
import math
import time
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .. import _waiting
from .._errors import EntombError, SupervisorError
from ._node import Actor, Node

log = logging.getLogger("entomb.ray")

SURVEY_SECONDS = 2.0


@dataclass(eq=False)
class Member:
    node: str
    actor: Actor
    opening: Any  # Until its supervisor is up.
    slots: int
    load: int = 0
    ping: Any = None  # The latest, while the driver waits for its calls.
    silence: float = 0  # For how long the driver has waited with that unanswered.


class Cluster:
    def __init__(self, concurrency: int | None, state: str | None) -> None:
        self._concurrency = concurrency
        self._state = state
        self._members: dict[str, Member] = {}
        self._unfit: dict[str, EntombError] = {}
        self._surveyed = self._pinged = -math.inf

    def open(self) -> None:
        """Fails if a node that is there from the start cannot run a supervisor."""
        self._survey()
        self._welcome(list(self._members.values()), wait=True)
        if self._unfit:
            node, error = next(iter(self._unfit.items()))
            raise SupervisorError(error.code, f"on the node {node}: {error}")
        if not self._members:
            raise no_nodes()

    def close(self) -> None:
        members = list(self._members.values())
        self.await_all({member.actor.close.remote(): member for member in members if member.opening is None})
        for member in members:
            self.expel(member)

    def wait(self, calls: dict[Any, Member]) -> list[Any]:
        """A call that has ended, or none after a short while.

        Ray waits for ever for an actor that is stopped on a living node. This expels it, and so its calls fail.
        """
        ended: list[Any] = ray.wait(list(calls), timeout=SURVEY_SECONDS)[0]
        if time.monotonic() > self._pinged + SURVEY_SECONDS:
            self._pinged = time.monotonic()
            for member in set(calls.values()):
                self._check_for_life(member)
        return ended

    def await_all(self, calls: dict[Any, Member]) -> None:
        while calls:
            for call in self.wait(calls):
                del calls[call]

    def ready(self) -> list[Member]:
        """The members that can take jobs. Nodes that have joined, or lost their supervisor, get one meanwhile."""
        if not self._members or time.monotonic() > self._surveyed + SURVEY_SECONDS:
            self._survey()
        members = list(self._members.values())
        self._welcome(members, wait=all(member.opening for member in members))
        return [member for member in self._members.values() if member.opening is None]

    def on(self, node: str) -> Member | None:
        if node not in self._members:
            self._survey()
        if member := self._members.get(node):
            self._welcome([member], wait=True)
        return self._members.get(node)

    def expel(self, member: Member) -> None:
        """Whatever is left of it is killed, so that no job goes on after it was called lost."""
        if self._members.get(member.node) is member:
            del self._members[member.node]
            ray.kill(member.actor)

    def _check_for_life(self, member: Member) -> None:
        if member.ping is None or ray.wait([member.ping], timeout=0)[0]:
            member.ping, member.silence = member.actor.ping.remote(), 0
            return
        member.silence += SURVEY_SECONDS
        if member.silence > _waiting.SILENCE_SECONDS:
            self.expel(member)

    def _survey(self) -> None:
        self._surveyed = time.monotonic()
        for description in ray.nodes():
            node, cpus = description["NodeID"], description["Resources"].get("CPU", 0)
            if description["Alive"] and cpus > 0 and node not in self._members and node not in self._unfit:
                concurrency = math.ceil(cpus) if self._concurrency is None else self._concurrency
                # One more than can run, so that no slot waits for the driver.
                slots = concurrency + 1
                place = NodeAffinitySchedulingStrategy(node, soft=False)
                options = _Actors.options(num_cpus=0, max_concurrency=slots + 1000, scheduling_strategy=place)
                actor = options.remote(concurrency, self._state)
                self._members[node] = Member(node, actor, actor.open.remote(), slots)

    def _welcome(self, members: list[Member], *, wait: bool) -> None:
        for member in members:
            if member.opening and (wait or ray.wait([member.opening], timeout=0)[0]):
                try:
                    error = ray.get(member.opening, timeout=_waiting.SILENCE_SECONDS)
                except ray.exceptions.RayError as failure:
                    error = SupervisorError("no_supervisor", str(failure))
                member.opening = None
                if error:
                    log.warning("the node %s gets no jobs: %s", member.node, error)
                    self._unfit[member.node] = error
                    self.expel(member)


def no_nodes() -> SupervisorError:
    return SupervisorError("no_supervisor", "no living node has both a CPU and a supervisor")


_Actors: Any = ray.remote(Node)
