"""Compiles the same source once for each principal. The programs stay in quarantine."""

import asyncio
import hashlib
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from .. import EntombError, Result, Supervisor
from .._json import Document, encode

# Of each principal. Past either, the build that was used longest ago goes.
_MOST_BUILDS = 1024
_MOST_BYTES = 512 << 20

Run = Callable[[], Coroutine[Any, Any, Result]]


@dataclass
class _Build:
    task: asyncio.Task[Result]
    users: int = 0
    size: int = 0

    @property
    def result(self) -> Result | None:
        task = self.task
        return task.result() if task.done() and not task.cancelled() and not task.exception() else None

    @property
    def is_worth_keeping(self) -> bool:
        """A compiler's complaint will be the same next time. A timeout may not."""
        return self.result is not None and self.result.verdict == "exited" and not self.result.error


class Builds:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._kept: defaultdict[str, OrderedDict[bytes, _Build]] = defaultdict(OrderedDict)
        self._removals: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def use(self, principal: str, identity: Document, run: Run, *, must_finish: bool) -> AsyncIterator[Result]:
        """The result of `run`, or of an earlier one with the same identity. Its files last through the block.

        Unless it `must_finish`, it is cancelled when nobody waits for it any more.
        """
        kept, key = self._kept[principal], hashlib.sha256(encode(identity)).digest()
        if (old := kept.get(key)) and old.users == 0 and old.task.done() and not old.is_worth_keeping:
            self._remove(kept.pop(key))  # It failed after its last caller had left.
        if key not in kept:
            kept[key] = _Build(asyncio.create_task(run()))
        build = kept[key]
        kept.move_to_end(key)
        build.users += 1
        try:
            result = await asyncio.shield(build.task)
            build.size = len(result.stdout.data) + len(result.stderr.data) + sum(file.size for file in result.artifacts)
            yield result
        finally:
            build.users -= 1
            stays = build.is_worth_keeping if build.task.done() else must_finish
            if not stays and build.users == 0 and kept.get(key) is build:
                self._remove(kept.pop(key))
            self._make_room(kept)

    def forget(self, principal: str, results: list[Result]) -> None:
        """Their files may have left the quarantine, so they are built anew when they are next used."""
        kept, jobs = self._kept[principal], {result.id for result in results}
        for key, build in list(kept.items()):
            if build.result and build.result.id in jobs:
                self._remove(kept.pop(key))

    async def aclose(self) -> None:
        for kept in self._kept.values():
            while kept:
                self._remove(kept.popitem()[1])
        await asyncio.gather(*self._removals, return_exceptions=True)

    def _make_room(self, kept: OrderedDict[bytes, _Build]) -> None:
        size = sum(build.size for build in kept.values())
        for key in list(kept):
            if len(kept) <= _MOST_BUILDS and size <= _MOST_BYTES:
                break
            if kept[key].users == 0:
                size -= kept[key].size
                self._remove(kept.pop(key))

    def _remove(self, build: _Build) -> None:
        build.task.cancel()  # One that is under way then discards its own files.
        removal = asyncio.create_task(self._discard(build.result)) if build.result else build.task
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)

    async def _discard(self, result: Result) -> None:
        with suppress(EntombError):  # Its files have expired, or will.
            await self._supervisor.discard(result)
