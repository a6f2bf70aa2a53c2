import os
import posixpath
import shlex
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    concurrency,
    sandboxenv,
)
from inspect_ai.util._subprocess import max_subprocesses_context_var

from .. import Chunk, EntombError, Job, Limits, Output, Request, Result, Sandbox, SupervisorError
from .._following import OnOutput
from ..compose import Stack
from ._config import EntombConfig
from ._declared import check_none_was_dropped, files_to_look_for
from ._docker import NeedsSampleError, bring_up, is_for_docker, services_of
from ._outcomes import check_file_command, exec_result
from ._pool import Pool
from ._supervisors import supervisors
from ._tails import Tails
from ._timeout import run_under_timeout

_MOST_INLINE_BYTES = 1 << 20
# Inspect expects a file to be opened as a program opens it: through links, within its mode, and from the working
# folder. `put` and `get` replace and copy instead, so these are commands.
_READ = """
if [ -e "$1" ] && [ ! -f "$1" ] && [ ! -d "$1" ]; then echo "not a regular file: Invalid argument" >&2; exit 1; fi
exec cat -- "$1"
"""
_WRITE = '[ -d "$2" ] || mkdir -p -- "$2" && exec tee -- "$1" >/dev/null'
_PLAIN_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
_FILE_SECONDS = 120  # The file may be a FIFO.


@sandboxenv(name="entomb")
class EntombSandbox(SandboxEnvironment):
    def __init__(self, box: Sandbox, config: EntombConfig, pool: Pool, stack: Stack | None = None) -> None:
        super().__init__()
        self.box = box
        self._config = config
        self._pool = pool
        self._stack = stack

    @classmethod
    def config_files(cls) -> list[str]:
        return files_to_look_for()

    @classmethod
    def is_docker_compatible(cls) -> bool:
        return True

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> EntombConfig:
        return EntombConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        """Docker's, for tasks that were written for it, whose samples have no limits of their own."""
        with suppress(RuntimeError):  # There is no event loop, and so no task.
            if supervisors().has_docker_task:
                return 2 * len(os.sched_getaffinity(0))
        return None

    @classmethod
    async def task_init_environment(
        cls, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, str]:
        """Inspect calls this before any sample has begun."""
        check_none_was_dropped(config)
        return {}

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        socket = _settings_of(config).socket
        await supervisors().join(socket)
        if not is_for_docker(config):
            return
        supervisors().has_docker_task = True
        try:
            with suppress(NeedsSampleError):
                await supervisors()[socket].composer.prepare(services_of(config, None))
        except BaseException:  # Inspect cleans up only after a task that has begun.
            await cls.task_cleanup(task_name, config, True)
            raise

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        with anyio.CancelScope(shield=True):
            await supervisors().leave(_settings_of(config).socket)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = _settings_of(config)
        pool = supervisors()[settings.socket]
        if not is_for_docker(config):
            return {"default": cls(await pool.open(settings, task_name), settings, pool)}
        stack = await bring_up(pool.composer, services_of(config, metadata), task_name)
        return {name: cls(box, settings, pool, stack) for name, box in stack.sandboxes.items()}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        # A sandbox does not outlive its supervisor, so the death of that leaves nothing to do.
        with anyio.CancelScope(shield=True), suppress(SupervisorError):
            for environment in environments.values():
                own = environment.as_type(cls)
                if own._stack:
                    await own._stack.down()
                await own._pool.close(own.box)

    def default_polling_interval(self) -> float:
        return 0.2

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        socket, principal = self._config.socket, self._config.principal
        if socket is None:
            raise NotImplementedError("only a sandbox on a server can be entered")
        words = ["entomb", "exec", "--socket", socket, *(["--as", principal] if principal else []), self.box.id]
        return SandboxConnection(
            type="entomb",
            command=shlex.join(
                [*words, *(["--user", name] if (name := self._user(user)) else []), "-it", "--", "bash", "-l"]
            ),
        )

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        if cwd and not posixpath.isabs(cwd):
            here = exec_result(await self._run(Request(["/bin/sh", "-c", "pwd"])), None)
            cwd = posixpath.join(here.stdout.removesuffix("\n"), cwd)
        request = Request(
            cmd,
            stdin=_as_stdin(input),
            cwd=cwd or None,
            env=env,
            user=self._user(user),
            limits=Limits(wall=timeout or None),
        )
        async with _subprocess_slot() if concurrency else nullcontext():
            if self._stack and timeout:
                return exec_result(await run_under_timeout(self._run_for_output, request, timeout), timeout)
            return exec_result(await self._run_for_output(request), timeout)

    async def _run_for_output(self, request: Request) -> Result:
        if "output" in self._config.limits:
            return await self._run(request)
        tails = Tails(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
        return tails.put_into(await self._run(request, tails.take))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        check_file_command(
            exec_result(await self._run(_file_command(_WRITE, file, self._user(user), contents)), _FILE_SECONDS), file
        )

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        data = bytearray()
        # `take` runs outside this task, and so would not see its limits.
        most, most_text = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE, SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR

        def take(chunk: Chunk) -> None:
            if chunk.stream == "stdout":
                data.extend(chunk.data)
            if len(data) > most:
                raise OutputLimitExceededError(most_text, truncated_output=None)

        result = await self._run(_file_command(_READ, file, self._user(user)), take)
        # What the result dropped of stdout was streamed all the same.
        check_file_command(exec_result(replace(result, stdout=Output()), _FILE_SECONDS), file)
        return data.decode() if text else bytes(data)

    def _user(self, user: str | None) -> str | None:
        """Docker takes USER or USER:GROUP, by name or by number. So does Entomb, but `job` only by name."""
        is_job = user and self._config.user in (None, "job") and set(user.split(":", 1)) <= {"job", "1000"}
        return None if is_job else user or None

    async def _run(self, request: Request, on_output: OnOutput | None = None) -> Result:
        try:
            result = await self._pool.run(self.box, request, on_output)
            if result.verdict in ("refused", "cancelled"):
                await self._check_for_expiry()
        except EntombError as error:
            raise SandboxUnavailableError(error.message) from None
        return result

    async def _check_for_expiry(self) -> None:
        """Inspect would show the model that its sandbox is gone, and score that. This fails the sample instead."""
        ending = (await self._pool.supervisor.observe(Job(self.box.id, principal=self._config.principal))).result
        if ending and ending.verdict == "wall_limit":
            limit = "idle" if "idle" in ending.limits_hit else "wall"
            if limit not in self._config.limits:
                raise RuntimeError(
                    f"the sample's sandbox reached its `{limit}` limit, which the task did not set; "
                    f"raise limits.{limit}, and on a server the policy's max.{limit}"
                )


def _settings_of(config: SandboxEnvironmentConfigType | None) -> EntombConfig:
    """A Docker task has the private supervisor, and real users."""
    return EntombConfig(user="root") if is_for_docker(config) else EntombConfig.of(config)


def _subprocess_slot() -> AbstractAsyncContextManager[object]:
    """One of `--max-subprocesses`, so that commands do not time out for want of a core. Inspect has no public name
    for that number, or for the slots that its own providers take."""
    return concurrency("subprocesses", max_subprocesses_context_var.get(), resizable=True)


def _file_command(script: str, file: str, user: str | None, contents: str | bytes | None = None) -> Request:
    path = posixpath.join(".", file)  # So that "-" is a file too.
    return Request(
        ["/bin/sh", "-c", script, "sh", path, posixpath.dirname(path)],
        stdin=_as_stdin(contents),
        cwd="/" if posixpath.isabs(path) else None,  # The model may have deleted the working folder.
        env=_PLAIN_ENVIRONMENT,
        user=user,
        limits=Limits(wall=_FILE_SECONDS, output="16K", on_output_limit="truncate"),
    )


def _as_stdin(given: str | bytes | None) -> bytes | list[bytes] | None:
    """A list is streamed."""
    data = given.encode() if isinstance(given, str) else given
    return data if data is None or len(data) <= _MOST_INLINE_BYTES else [data]
