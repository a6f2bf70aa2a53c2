"""One service in its sandbox. As in a container, its processes end when the service's command has."""

import asyncio
import time
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from .. import EntombError, Job, Limits, Result, Sandbox
from ._health import completed, probe
from ._service import ComposeError, Condition, Service, printable

# Docker takes about this long to report a container as up, and tasks without a health check have come to rely on it.
_HEAD_START_SECONDS = 1.0
_IDLE_COMMANDS = ("sleep infinity", "tail -f /dev/null")
_SHELLS = ("sh", "bash", "/bin/sh", "/bin/bash")
_MAKE_OPEN = 'mkdir -p "$@" && chmod 777 "$@"'
_FAULTS = ("SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGSYS", "SIGTRAP")


class Container:
    def __init__(self, name: str, service: Service, config: dict[str, Any], box: Sandbox) -> None:
        self.box = box
        self._name = name
        self._service = service
        self._argv = _argv_of(service, config)
        self._check = completed(service.healthcheck, config)
        self._folders = [*service.volumes, service.working_dir or _covered(config.get("WorkingDir"), service)]
        self._launched = asyncio.Event()
        self._life: asyncio.Task[Result | None]
        self._head_start: asyncio.Task[None]
        self._probing: asyncio.Task[Result]
        self.tasks: list[asyncio.Task[Any]] = []
        """For its owner to cancel."""

    @property
    def ending(self) -> Result | None:
        """The result of its command, if the service has stopped."""
        return self._life.result() if self._life.done() and not self._life.cancelled() else None

    async def furnish(self) -> None:
        """Makes the folders that Docker would, and gives them their modes."""
        for path in filter(None, self._folders):
            await self.box.make_folder(path, user="0")
        for path, mode in self._service.tmpfs.items():
            result = await self.box.run(["chmod", f"{mode:o}", path], user="0", cwd="/")
            if not result.ok:
                raise self._failure(f"needs chmod for its tmpfs at {path}: that", result)
        if folders := self._service.open_folders:
            result = await self.box.run(["sh", "-c", _MAKE_OPEN, "sh", *folders], user="0", cwd="/")
            if not result.ok:
                raise self._failure(f"needs {', '.join(folders)} to be writable: making them", result)

    async def start(self) -> None:
        if not self._argv:
            raise self._failure("has no command, and nor has its image")
        command = await self._launch()
        self._life = asyncio.create_task(self._live(command))
        self._head_start = asyncio.create_task(self._give_head_start(command))
        self.tasks += [self._life, self._head_start]
        if self._check:
            self._probing = asyncio.create_task(probe(self.box, self._check))
            self.tasks.append(self._probing)
        self._launched.set()

    async def reach(self, condition: Condition) -> None:
        """Waits for that, and raises if it can no longer come."""
        await self._launched.wait()
        if condition == "service_completed_successfully":
            await asyncio.wait([self._life])
            if self.ending is None:
                raise self._failure("was killed before it completed")
        elif condition == "service_started":
            await asyncio.wait([self._life, self._head_start], return_when=asyncio.FIRST_COMPLETED)
        elif not self._check:
            raise self._failure("has no health check, so no other can wait for it to be healthy")
        else:
            await asyncio.wait([self._life, self._probing], return_when=asyncio.FIRST_COMPLETED)
            if not self._probing.done():
                raise self._failure("was never healthy: its command", self.ending)
            if not self._probing.result().ok:
                raise self._failure("is unhealthy: its check", self._probing.result())
        self.check_not_failed()

    async def come_up(self) -> None:
        """As `docker compose up --wait`. A service may also have done its work, and exited with 0."""
        await self.reach("service_started")
        if self._check and not self.ending:
            await self.reach("service_healthy")

    def check_not_failed(self) -> None:
        if self.ending and not self.ending.ok:
            raise self._failure("has stopped: its command", self.ending)

    async def _launch(self) -> Job:
        tty = self._service.tty
        limits = Limits(output="8K", linger=0)
        return await self.box.launch(
            self._argv, terminal=tty, interactive=tty or self._service.stdin_open, limits=limits
        )

    async def _give_head_start(self, command: Job) -> None:
        """A command that only idles needs none, once it is seen to run."""
        pause = 0.002
        while command.state == "queued":
            await asyncio.sleep(pause)
            command, pause = await self.box.observe(command), min(pause * 2, 0.1)
        if command.state != "running" or not _only_idles(self._argv):
            await asyncio.sleep(_HEAD_START_SECONDS)

    async def _live(self, command: Job) -> Result | None:
        """Restarts the command with Docker's pauses. Returns its last result, or None if the sandbox stays open."""
        restarts, pause = 0, 0.1
        while True:
            began = time.monotonic()
            result = await self.box.wait(command)
            if self._would_have_survived(result):
                return None
            if not self._wants_restart(result, restarts):
                await self._stop(command)
                return result
            await self.box.cancel(command)  # That ends what it left in the background.
            pause = 0.1 if time.monotonic() > began + 10 else pause
            await asyncio.sleep(pause)
            restarts, pause = restarts + 1, min(pause * 2, 60)
            command = await self._launch()

    async def _stop(self, command: Job) -> None:
        if not self._service.keeps_files:
            await self.box.close()
            return
        with suppress(EntombError):  # The whole sandbox may have ended.
            await self.box.cancel(command)
            await self.box.run(["sh", "-c", "kill -9 -1"], user="0", cwd="/")

    def _would_have_survived(self, result: Result) -> bool:
        """Without `init` a container's command is process 1, which a stray `pkill sleep` cannot kill."""
        was_sent = result.verdict == "signaled" and result.signal not in _FAULTS and "memory" not in result.limits_hit
        return was_sent and not self._service.init

    def _wants_restart(self, result: Result, restarts: int) -> bool:
        if result.verdict not in ("exited", "signaled") or restarts == self._service.most_restarts:
            return False
        return self._service.restart == "always" or (self._service.restart == "on-failure" and not result.ok)

    def _failure(self, what: str, result: Result | None = None) -> ComposeError:
        message = f"the service {self._name} {what}"
        if result:
            how = result.error.message if result.error else result.signal or result.exit_code
            message += f" ended with {result.verdict if how is None else how}\n{result.stdout.text}{result.stderr.text}"
        return ComposeError("service_failed", printable(message.rstrip()))


def _argv_of(service: Service, config: dict[str, Any]) -> list[str]:
    """A service's own entrypoint sets the image's command aside too."""
    if service.entrypoint is not None:
        return [*(() if service.entrypoint == ("",) else service.entrypoint), *(service.command or ())]
    command = config.get("Cmd") if service.command is None else service.command
    return [*(config.get("Entrypoint") or ()), *(command or ())]


def _covered(folder: str | None, service: Service) -> str | None:
    """That folder of the image, if a volume hides it."""
    volumes = {*service.tmpfs, *(shared.volume.to for shared in service.shared if not shared.volume.read_only)}
    return folder if folder and not volumes.isdisjoint(map(str, PurePosixPath(folder).parents)) else None


def _only_idles(argv: list[str]) -> bool:
    is_script = argv[0] in _SHELLS and argv[1:2] == ["-c"]
    return " ".join(argv[2:] if is_script else argv) in _IDLE_COMMANDS
