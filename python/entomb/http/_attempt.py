"""One call of /run_code, from what its build needs to its answer."""

import base64
import re
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from .. import Artifact, EntombError, Result
from .._json import Document
from ._builds import Builds
from ._caller import Caller
from ._capacity import largest_stack
from ._fusion import RunCode, answer
from ._languages import Language, Step
from ._pacer import Entrant
from ._runner import Runner, TimeLimit
from ._workspace import Workspace, through_shell

_MOST_FETCHED = "16MiB"
_MOST_PREPARED_NAMES = 64
_PREPARING = TimeLimit(300)
_VERL_WAITS_SECONDS = 10  # Beyond the two timeouts.
_DENIALS_LAST_SECONDS = 60


@dataclass
class Workshop:
    """What all calls share."""

    languages: dict[str, Language]
    runner: Runner
    builds: Builds
    # When a policy last denied a principal a stack of that size. Asking each time would fill the audit trail.
    denied_stacks: dict[tuple[str, int], float] = field(default_factory=dict)


class _ExpiredError(Exception):
    """A file of an earlier job has left the quarantine."""


class Attempt:
    def __init__(self, workshop: Workshop, caller: Caller, asked: RunCode) -> None:
        self._workshop = workshop
        self._caller = caller
        self._asked = asked
        self._language = workshop.languages[asked.language]
        self._workspace = Workspace(self._language, asked)
        self._arrived = time.monotonic()
        self._held = AsyncExitStack()  # Keeps the files of `_used` in quarantine.
        self._used: list[Result] = []
        self._may_start_over = True

    async def answer(self) -> Document:
        try:
            return await self._build_and_run()
        except _ExpiredError:
            self._workshop.builds.forget(self._caller.principal, self._used)
            self._may_start_over = False
            return await self._build_and_run()

    async def is_offered(self) -> bool:
        """Whether the language's compiler or interpreter is there, and the caller may use it."""
        first = self._language.request(self._language.build or self._language.run, {})
        program = first["argv"][0]
        # Only a Python can start warm, and only so does the probe meet the policy's grant for that.
        argv = [program, "-c", ""] if first.get("warm") else ["/bin/sh", "-c", 'command -v "$0"', program]
        try:
            return (await self._start(first | {"argv": argv, "collect": None}, _PREPARING)).ok
        except EntombError as error:
            if error.code != "denied":
                raise
            return False

    async def _build_and_run(self) -> Document:
        async with self._held:
            build = await self._build(self._language.build) if self._language.build else None
            if build and not build.ok:
                return answer(build, None, {})
            run = await self._run(build)
        files: dict[str, str] = {}
        supervisor = self._workshop.runner.supervisor
        try:
            for file in run.artifacts:
                names = self._workspace.names_of(file)
                self._caller.hold(file.size * len(names))
                files |= dict.fromkeys(names, base64.b64encode(await supervisor.read(file)).decode())
        finally:
            await supervisor.discard(run)
        return answer(build, run, files)

    async def _build(self, step: Step) -> Result:
        prepared, flags = await self._prepare(), await self._usable_flags(step)

        async def build_with(argv: list[str]) -> Result:
            request = self._language.request(step, {"limits": {"grace": 0}}) | {"argv": argv + flags}
            return await self._once(self._workspace.furnish(request, prepared), TimeLimit(self._asked.compile_timeout))

        first = await build_with(step.argv)
        if first.verdict != "exited" or first.ok or not self._language.second_try:
            return first
        second = await build_with(self._language.second_try)
        return second if second.ok else first

    async def _prepare(self) -> list[Artifact]:
        """These jobs get none of a caller's files, and what they collect cannot change, so no caller can poison it."""
        language = self._language
        if language.prepare is None:
            return []
        # It may take longer than any caller waits. If each hang-up cancelled it, no build would ever begin.
        common = await self._once(language.request(language.prepare, {}), _PREPARING, must_finish=True)
        if not common.ok:  # The build then does all the work, or says what is missing.
            return []
        files = list(common.artifacts)
        inputs = [{"to": file.path, "job": file.job, "artifact": file.id} for file in files]
        names = re.findall(language.prepare_each, self._asked.code) if language.prepare_each else []
        for name in sorted(set(names))[:_MOST_PREPARED_NAMES]:
            more = await self._once(language.request(language.prepare, {"argv": [name], "inputs": inputs}), _PREPARING)
            files += more.artifacts if more.ok else ()
        return files

    async def _usable_flags(self, step: Step) -> list[str]:
        language = self._language
        sample = {"inputs": [{"to": language.source, "text": language.sample}]}
        usable = []
        for flag in language.optional_flags:
            trial = await self._once(language.request(step, sample | {"argv": [flag]}), _PREPARING)
            if trial.verdict != "exited":
                raise EntombError("system", f"cannot tell whether the compiler takes {flag}: it was {trial.verdict}")
            usable += [flag] if trial.ok else []
        return usable

    async def _once(self, request: Document, limit: TimeLimit, *, must_finish: bool = False) -> Result:
        """Runs a step of the build, unless the principal has its result already."""
        identity = {"request": request, "timeout": limit.seconds}
        use = self._workshop.builds.use(
            self._caller.principal, identity, lambda: self._start(request, limit, True), must_finish=must_finish
        )
        self._used.append(await self._held.enter_async_context(use))
        return self._checked(self._used[-1], is_offered_program=True)

    async def _run(self, build: Result | None) -> Result:
        asked, language = self._asked, self._language
        limits: Document = {"grace": 0}
        if (memory := min(asked.memory_limit_MB or 0, language.most_memory_mb) << 20) > 0:
            limits["memory"] = memory
        if asked.fetch_files:
            limits["artifacts"] = _MOST_FETCHED
        added = {"stdin": None if asked.stdin is None else {"text": asked.stdin}, "limits": limits}
        made = build.artifacts if build else ()
        request = self._workspace.furnish(language.request(language.run, added), made, fetch=True)
        patience = asked.compile_timeout + asked.run_timeout + _VERL_WAITS_SECONDS
        limit = TimeLimit(asked.run_timeout, answer_by=self._arrived + patience)
        if memory > 0 and "stack" not in request["limits"]:
            result = await self._start_with_large_stack(request, limit, memory)
        else:
            result = await self._start(request, limit)
        return self._checked(result, is_offered_program=build is None)

    async def _start_with_large_stack(self, request: Document, limit: TimeLimit, memory: int) -> Result:
        """SandboxFusion lets the stack take all of the memory, and lets the program raise that limit further."""
        size = min(memory, largest_stack())
        denied, key = self._workshop.denied_stacks, (self._caller.principal, size)
        was_denied = key in denied and time.monotonic() <= denied[key] + _DENIALS_LAST_SECONDS
        # A `stack` in a request is a hard limit, and needs a policy's leave.
        if not was_denied and not self._workspace.mentions(b"RLIMIT_STACK", b"ulimit"):
            try:
                return await self._start(request | {"limits": request["limits"] | {"stack": size}}, limit)
            except EntombError as error:
                if error.code != "denied" or not error.message.startswith("limits.stack"):
                    raise
                denied[key] = time.monotonic()
        # A shell raises the soft limit as far as it may, at the price of a cold start.
        script = f'ulimit -Ss {size >> 10} 2>/dev/null || ulimit -Ss "$(ulimit -Hs)"; exec "$@"'
        return await self._start(through_shell(request, script), limit)

    async def _start(self, request: Document, limit: TimeLimit, is_build: bool = False) -> Result:
        params = self._caller.params(request=request, detach=False, guest=not self._language.unrestricted)
        entrant = Entrant(self._caller.principal, hash(self._asked.code), self._arrived, is_build)
        return await self._workshop.runner.run(params, entrant, limit)

    def _checked(self, result: Result, *, is_offered_program: bool) -> Result:
        """Raises what is wrong with the request, or with the room for it."""
        error = result.error
        if error is None:
            return result
        if error.code in ("input_failed", "digest_mismatch") and self._used and self._may_start_over:
            raise _ExpiredError
        if error.code == "not_found" and is_offered_program:
            raise EntombError("invalid_request", f"language: {self._asked.language} is not offered: {error.message}")
        if result.verdict == "refused":
            raise EntombError(error.code, error.message)
        return result
