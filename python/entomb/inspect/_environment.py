import posixpath
import shlex
from collections.abc import AsyncIterator
from contextlib import suppress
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
    SandboxUserUnsupportedError,
    sandboxenv,
)

from .. import Chunk, EntombError, Limits, Output, Request, Sandbox, SupervisorError
from .._following import OnOutput
from ._config import EntombConfig
from ._outcomes import check_file_command, exec_result
from ._supervisors import supervisors

_MOST_INLINE_BYTES = 1 << 20
# Inspect expects a file to be opened as a program opens it: through links, within its mode, and from the working
# folder. `put` and `get` replace and copy instead, so these are commands.
_READ = 'exec cat -- "$1"'
_WRITE = '[ -d "$2" ] || mkdir -p -- "$2" && exec tee -- "$1" >/dev/null'
_PLAIN_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
_FILE_SECONDS = 120  # The file may be a FIFO.


@sandboxenv(name="entomb")
class EntombSandbox(SandboxEnvironment):
    def __init__(self, box: Sandbox, config: EntombConfig) -> None:
        super().__init__()
        self.box = box
        self._config = config
        self._may_raise_output = "output" not in config.limits
        self._users = ("root", "0") if config.user in ("root", "0") else ("job", "1000")

    @classmethod
    def config_files(cls) -> list[str]:
        return ["entomb.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> EntombConfig:
        return EntombConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        await supervisors().join(EntombConfig.of(config).socket)

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        with anyio.CancelScope(shield=True):
            await supervisors().leave(EntombConfig.of(config).socket)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = EntombConfig.of(config)
        box = await supervisors()[settings.socket].open(settings.request(), labels={"task": task_name[:200]})
        return {"default": cls(box, settings)}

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
                await environment.as_type(cls).box.close()

    def default_polling_interval(self) -> float:
        return 0.2

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        socket, principal = self._config.socket, self._config.principal
        if socket is None:
            raise NotImplementedError("only a sandbox on a server can be entered")
        words = ["entomb", "exec", "--socket", socket, *(["--as", principal] if principal else []), self.box.id]
        return SandboxConnection(type="entomb", command=shlex.join([*words, "-it", "--", "bash"]))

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
            here = await self._run(Request(["/bin/sh", "-c", "pwd"]), user)
            cwd = posixpath.join(here.stdout.removesuffix("\n"), cwd)
        request = Request(cmd, stdin=_as_stdin(input), cwd=cwd or None, env=env, limits=Limits(wall=timeout or None))
        if self._may_raise_output:
            limits = Limits(wall=timeout or None, output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
            try:
                return await self._run(replace(request, limits=limits), user)
            except SandboxUnavailableError as error:
                if "limits.output" not in str(error):
                    raise
                self._may_raise_output = False  # A server's policy allows less.
        return await self._run(request, user)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        check_file_command(await self._run(_file_command(_WRITE, file, contents), user), file)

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

        check_file_command(await self._run(_file_command(_READ, file), user, take), file)
        return data.decode() if text else bytes(data)

    async def _run(self, request: Request, user: str | None, on_output: OnOutput | None = None) -> ExecResult[str]:
        if user is not None and user not in self._users:
            raise SandboxUserUnsupportedError(f"this sandbox's only user is {self._users[0]!r}, not {user!r}")
        try:
            result = await self.box.run(request, on_output=on_output)
        except EntombError as error:
            raise SandboxUnavailableError(error.message) from None
        if on_output:
            result = replace(result, stdout=Output())  # Nothing is missing from what was streamed.
        return exec_result(result)


def _file_command(script: str, file: str, contents: str | bytes | None = None) -> Request:
    path = posixpath.join(".", file)  # So that "-" is a file too.
    return Request(
        ["/bin/sh", "-c", script, "sh", path, posixpath.dirname(path)],
        stdin=_as_stdin(contents),
        env=_PLAIN_ENVIRONMENT,
        limits=Limits(wall=_FILE_SECONDS, output="16K", on_output_limit="truncate"),
    )


def _as_stdin(given: str | bytes | None) -> bytes | AsyncIterator[bytes] | None:
    data = given.encode() if isinstance(given, str) else given
    return data if data is None or len(data) <= _MOST_INLINE_BYTES else _streamed(data)


async def _streamed(data: bytes) -> AsyncIterator[bytes]:
    yield data
