"""Starts the interpreter with the hook in ../hook, and follows it to the fork that the hook makes."""

import contextlib
import marshal
import os
import signal
import time
from pathlib import Path
from typing import Any

from failures import ColdError, RefusedError
from observer import Observer, install_filter
from tracee import EVENT_FORK, EVENT_SECCOMP, EVENT_STOP, EVENTS_OF_BIRTH, SYSCALL_STOP, WAIT_FOR_ANY, Tracee
from traps import Traps, trap_the_counter

TOOLS = Path(__file__).parent.parent
# As in ../hook/entomb_template.py.
REPORT, DRAWS, VARIABLES = TOOLS / "report", TOOLS / "draws", TOOLS / "variables"


def hooked_environment() -> dict[bytes, bytes]:
    # os.environ will not do, since Python adds to it as it starts.
    pairs = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0") if entry)
    variables = {name: value for name, _, value in pairs}
    hook = bytes(TOOLS / "hook")
    own = variables.get(b"PYTHONPATH")
    # An empty entry would mean the current folder, and Python drops a repeated one.
    variables[b"PYTHONPATH"] = hook if own is None else hook + b":" + (own or hook)
    return variables


def start_traced(program: str, argv: list[str]) -> int:
    environment = hooked_environment()
    awaited, cue = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            os.read(awaited, 1)
            install_filter()
            trap_the_counter()
            os.execve(program, argv, environment)
        except OSError as error:
            REPORT.write_bytes(marshal.dumps(("cold", f"cannot watch the interpreter: {error.strerror}")))
        finally:
            os._exit(1)
    Tracee(pid).seize()
    os.write(cue, b"!")
    return pid


class Interpreter:
    def __init__(self, program: str, words: list[str], modules: str) -> None:
        REPORT.unlink(missing_ok=True)
        placeholder = "raise SystemExit('entomb: the hook did not run')"
        self.pid = start_traced(program, [*words, "-c", placeholder, modules, str(len(words))])
        self.traps = Traps(self.pid, VARIABLES)
        self.observer = Observer(self.pid, DRAWS, self.traps)
        self._tasks = {self.pid}  # Its threads and processes, once their parents have told of them.
        self._early: set[int] = set()  # Those that stopped at their birth before that. They wait.

    def kill(self) -> None:
        for task in self._tasks | self._early:
            with contextlib.suppress(ProcessLookupError):
                os.kill(task, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-1, WAIT_FOR_ANY)

    def await_fork(self) -> tuple[Tracee, Any]:
        """Returns the child, which is stopped before its first instruction, and the hook's report."""
        while True:
            task, status = os.waitpid(-1, WAIT_FOR_ANY)
            if task == self.pid and not os.WIFSTOPPED(status):
                self._explain_end(status)
            if task == self.pid and status >> 16 == EVENT_FORK and REPORT.exists():
                break
            with contextlib.suppress(ProcessLookupError):  # Another of its threads has ended the process.
                self._serve(task, status)
        fork = Tracee(Tracee(self.pid).newborn())
        if fork.pid not in self._early:
            self._early.add(fork.pid)
            fork.await_stop()
        self._check_leftovers()
        return fork, marshal.loads(REPORT.read_bytes())[1]

    def _serve(self, task: int, status: int) -> None:
        tracee, event = Tracee(task), status >> 16
        if not os.WIFSTOPPED(status):
            self._tasks.discard(task)
            return
        if task not in self._tasks:
            self._early.add(task)
            return
        passed_signal = 0
        if event in EVENTS_OF_BIRTH:
            child = tracee.newborn()
            self._tasks.add(child)
            if child in self._early:
                self._early.remove(child)
                Tracee(child).resume()
        elif event == EVENT_SECCOMP:
            self.observer.see_call(tracee)
        elif os.WSTOPSIG(status) == SYSCALL_STOP:
            self.observer.see_result(tracee)
        elif event != EVENT_STOP:
            passed_signal = self.traps.see_signal(tracee, os.WSTOPSIG(status))
        tracee.resume(passed_signal, stop_at_calls=self.observer.wants_result(task))

    @staticmethod
    def _explain_end(status: int) -> None:
        if not REPORT.exists():
            code = os.waitstatus_to_exitcode(status)
            raise RefusedError(f"importing the modules ended the interpreter, with status {code}")
        outcome, details = marshal.loads(REPORT.read_bytes())
        if outcome == "ready":
            raise OSError("the interpreter could not fork")
        raise RefusedError(details) if outcome == "refused" else ColdError(details)

    def _check_leftovers(self) -> None:
        """Numerical libraries stop their threads for a fork, and restart them on demand, so this comes after one."""
        deadline = time.monotonic() + 1  # A thread that has been joined lasts for a moment longer.
        while len(self._tasks) > 1 and time.monotonic() < deadline:
            task, status = os.waitpid(-1, WAIT_FOR_ANY | os.WNOHANG)
            if task == 0:
                time.sleep(0.001)
            else:
                self._serve(task, status)
        if len(os.listdir(f"/proc/{self.pid}/task")) > 1:
            raise RefusedError("importing the modules leaves threads running")
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            if int(link.name) > 2:
                raise RefusedError(f"importing the modules leaves {os.readlink(link)} open")
        if len(self._tasks) > 1:
            raise ColdError("importing the modules leaves a process running")
