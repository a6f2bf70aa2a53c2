"""An environment for mini-swe-agent that takes the place of its Docker environment, and reads the same settings.

mini-extra swebench --environment-class entomb.mini_swe_agent.EntombEnvironment
"""

import argparse
import asyncio
import os
import subprocess
import sys
import threading
import traceback
from contextlib import AsyncExitStack, suppress
from typing import Any

from minisweagent.environments.docker import DockerEnvironment, DockerEnvironmentConfig

from . import EntombError, Limits, Result, Sandbox, Supervisor
from ._loop_thread import LoopThread
from ._result import signal_number
from .compose import Composer, Service

_MOST_OUTPUT = 16 << 20
_WITH_ONE_STREAM = ["/bin/sh", "-c", 'exec "$@" 2>&1', "sh"]
_STATUS_OF_FAILED_START = 126  # As `docker exec` exits when, say, the working folder is gone.


class EntombEnvironmentConfig(DockerEnvironmentConfig, extra="forbid"):
    allow: tuple[str, ...] = ("public",)
    """The network rules."""


class EntombEnvironment(DockerEnvironment):
    """One open sandbox, which ends with `cleanup`, with this object, or with this process."""

    config: EntombEnvironmentConfig
    _thread: LoopThread | None = None

    def __init__(self, *, config_class: type = EntombEnvironmentConfig, **settings: Any) -> None:
        settings.update(_image_of_instance())
        super().__init__(config_class=config_class, **settings)

    def _start_container(self) -> None:
        service = _service_of(self.config)
        self._stack = AsyncExitStack()
        self._thread = LoopThread()
        try:
            self._box = self._thread.complete(self._open(service))
        except BaseException:
            self.cleanup()
            raise
        self.logger.info("Started sandbox %s", self._box.id)

    async def _open(self, service: Service) -> Sandbox:
        supervisor = await self._stack.enter_async_context(Supervisor())
        try:
            async with asyncio.timeout(self.config.pull_timeout):
                services = await self._stack.enter_async_context(await Composer(supervisor).up({"main": service}))
        except TimeoutError:
            raise TimeoutError(f"{service.image} took over {self.config.pull_timeout} s; raise pull_timeout") from None
        if "main" not in services.sandboxes:
            raise EntombError("sandbox_closed", f"the entrypoint of {service.image} exited at once")
        return services.sandboxes["main"]

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        """Raises `EntombError` if the sandbox has ended, since nothing that the model tries could then work."""
        if self._thread is None:
            raise EntombError("sandbox_closed", "the environment has been cleaned up")
        argv = [*self.config.interpreter, action.get("command", "")]
        seconds = timeout or self.config.timeout
        forwarded = {name: os.environ[name] for name in self.config.forward_env if name in os.environ}
        running = self._box.run(
            [*_WITH_ONE_STREAM, *argv],
            cwd=cwd or self.config.cwd,
            env=forwarded | self.config.env,
            limits=Limits(wall=seconds, output=_MOST_OUTPUT),
        )
        output = _output_of(self._thread.complete(running), argv, seconds)
        self._check_finished(output)
        return output

    def cleanup(self) -> None:
        """Returns once every process of the sandbox is dead."""
        thread, self._thread = self._thread, None
        if thread and thread.owner.is_this_process:
            try:
                thread.complete(self._stack.aclose())
            finally:
                thread.close()

    def __del__(self) -> None:
        # The runners never call cleanup(). The collector may call this on the very thread that cleanup() waits for.
        if self._thread and not sys.is_finalizing():
            with suppress(RuntimeError):  # Python is exiting, and the sandbox ends with it.
                threading.Thread(target=self.cleanup).start()


def _image_of_instance() -> dict[str, str]:
    """The SWE-bench runners work out each instance's image, but pass it only to the classes in a list of their own,
    and have no hook. So it is read from the runner's frame. With another caller, the settings must name an image."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "get_sb_environment" and "image_name" in frame.f_locals:
            return {"image": frame.f_locals["image_name"]}
    return {}


def _service_of(config: EntombEnvironmentConfig) -> Service:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--rm", action="store_true")
    parser.add_argument("--network", "--net", choices=["bridge", "none"])
    parser.add_argument("--user", "-u")
    parser.add_argument("--memory", "-m", type=lambda size: size.lower().removesuffix("b").removesuffix("i"))
    parser.add_argument("--cpus", type=float)
    parser.add_argument("--pids-limit", type=int)
    try:
        flags, others = parser.parse_known_args(config.run_args)
    except argparse.ArgumentError as error:
        raise ValueError(f"run_args: {error}") from None
    if others:
        raise ValueError(f"run_args: Entomb does not support {others[0]!r}")
    return Service(
        image=config.image,
        command=("sleep", "infinity"),
        working_dir=config.cwd,
        user=flags.user,
        allow=() if flags.network == "none" else config.allow,
        limits=Limits(
            wall=None if config.container_timeout in ("inf", "infinity") else config.container_timeout,
            memory=None if flags.memory == "0" else flags.memory,  # To Docker, 0 and -1 mean no limit.
            cpus=flags.cpus or None,
            pids=max(flags.pids_limit or 0, 0) or None,
        ),
    )


def _output_of(result: Result, argv: list[str], seconds: int) -> dict[str, Any]:
    # The Docker environment reads in text mode, so the model must see the same line ends here.
    text = result.stdout.text.replace("\r\n", "\n").replace("\r", "\n")
    if result.verdict == "wall_limit":
        return _failure(text, subprocess.TimeoutExpired(argv, seconds))
    if result.stdout.dropped:  # With a status of 0, a patch that lacks its middle would be submitted.
        return _failure(text, OverflowError(f"{result.stdout.dropped} bytes from the middle of its output are lost"))
    if result.exit_code is not None:
        return {"output": text, "returncode": result.exit_code, "exception_info": ""}
    if result.verdict == "signaled" and result.signal:
        return {"output": text, "returncode": 128 + signal_number(result.signal), "exception_info": ""}
    if result.verdict == "start_failed" and result.error:
        return {"output": result.error.message + "\n", "returncode": _STATUS_OF_FAILED_START, "exception_info": ""}
    if result.error and result.error.code in ("invalid_request", "too_large", "queue_full"):
        return _failure(text, ValueError(result.error.message))
    cause = result.error.message if result.error else result.verdict
    raise EntombError("sandbox_closed", f"the sandbox has ended, as it does after container_timeout: {cause}")


def _failure(text: str, error: Exception) -> dict[str, Any]:
    """In the Docker environment's words, which are part of what the model is shown."""
    return {
        "output": text,
        "returncode": -1,
        "exception_info": f"An error occurred while executing the command: {error}",
        "extra": {"exception_type": type(error).__name__, "exception": str(error)},
    }
