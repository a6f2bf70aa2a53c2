"""The `entomb serve --private` behind a private Supervisor."""

import asyncio
import os
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import _waiting
from ._errors import SupervisorError
from ._fork import Owner
from ._waiting import outlast

# The package has its own copy, since no rule finds the scripts folder of every way to install.
PROGRAM = Path(__file__).absolute().with_name("entomb")


class PrivateServer:
    """It exits, and its jobs die, when the other end of `its_end` closes or this process dies."""

    def __init__(self, flags: Sequence[str], variables: Mapping[str, str], its_end: socket.socket) -> None:
        self._owner = Owner()
        try:
            # In a session of its own, so that Ctrl-C reaches only its owner.
            self._process = subprocess.Popen(
                [str(PROGRAM), "serve", "--private", *flags],
                stdin=its_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={**os.environ, **variables},
                start_new_session=True,
            )
        except OSError as error:
            raise SupervisorError("no_supervisor", f"cannot start {PROGRAM}: {error.strerror}") from None

    async def wait(self) -> str:
        """Waits until it has exited, even if cancelled, and returns what it complained of."""
        if not self._owner.is_this_process:
            return ""
        loop = asyncio.get_running_loop()
        exited: asyncio.Future[str] = loop.create_future()
        # Not a pidfd, which conda's Python lacks, nor the loop's executor, which may be full or shut down.
        threading.Thread(target=lambda: loop.call_soon_threadsafe(exited.set_result, self._reap())).start()
        # One that is stopped would never exit. Its jobs die with it.
        killing = loop.call_later(_waiting.SILENCE_SECONDS, self._process.kill)
        try:
            await outlast(exited)
        finally:
            killing.cancel()
        return exited.result()

    def _reap(self) -> str:
        with self._process as process:
            process.wait()
            assert process.stderr
            # A fork of this process may hold the pipe open, so its end is not awaited.
            os.set_blocking(process.stderr.fileno(), False)
            return (process.stderr.read() or b"").decode(errors="replace").strip().removeprefix("entomb: ")
