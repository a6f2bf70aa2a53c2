"""Starts the interpreter with the hook in ../hook, and catches the fork that the hook makes."""

import contextlib
import marshal
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from image import write_image
from tracee import Tracee

TOOLS = Path(__file__).parent.parent
IMAGE = TOOLS.parent / "image"


class RefusedError(Exception):
    """A module cannot be preloaded."""


def hooked_environment() -> dict[bytes, bytes]:
    # os.environ will not do, since Python adds to it as it starts.
    pairs = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0") if entry)
    variables = {name: value for name, _, value in pairs}
    hook = bytes(TOOLS / "hook")
    own = variables.get(b"PYTHONPATH")
    # An empty entry would mean the current folder, and Python drops a repeated one.
    variables[b"PYTHONPATH"] = hook if own is None else hook + b":" + (own or hook)
    return variables


def find_program(name: str) -> str:
    """Returns the path that the kernel was given, which a job's must equal."""
    path = name if "/" in name else shutil.which(name)
    if path is None or not os.path.samefile(path, "/proc/self/exe"):
        sys.exit(f"{name} is a script; name the interpreter itself")
    return path


def check_leftovers(pid: int) -> None:
    """Numerical libraries stop their threads for a fork, and start them again on demand, so this comes after one."""
    deadline = time.monotonic() + 1  # A thread that has been joined is listed for a moment longer.
    while len(os.listdir(f"/proc/{pid}/task")) > 1:
        if time.monotonic() > deadline:
            raise RefusedError("importing the modules leaves threads running")
        time.sleep(0.001)
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if int(link.name) > 2:
            raise RefusedError(f"importing the modules leaves {os.readlink(link)} open")


def await_imports(template: "subprocess.Popen[bytes]", report: int) -> list[str]:
    """Returns the files and folders that the interpreter has read."""
    with open(report, "rb") as reports:
        try:
            outcome, details = marshal.load(reports)
        except EOFError:
            raise RefusedError(f"importing the modules ended the interpreter, with status {template.wait()}") from None
    if outcome == "refused":
        raise RefusedError(details)
    if outcome == "unable":
        sys.exit(details)
    return list(details)


def freeze(cwd: str, modules: str, interpreter: list[str]) -> None:
    began_ns = time.time_ns()
    with contextlib.suppress(OSError):  # A job's inputs may make the folder, which is then empty here.
        os.makedirs(cwd, exist_ok=True)
    os.chdir(cwd)
    program = find_program(interpreter[0])
    report, their_report = os.pipe()
    their_cue, cue = os.pipe()
    arguments = [modules, str(len(interpreter)), str(their_report), str(their_cue)]
    template = subprocess.Popen(
        [*interpreter, "-c", "raise SystemExit('entomb: the hook did not run')", *arguments],
        executable=program,
        env=hooked_environment(),
        pass_fds=[their_report, their_cue],
        start_new_session=True,
    )
    os.close(their_report)
    try:
        sources = await_imports(template, report)
        parent = Tracee.seize(template.pid)
        os.write(cue, b"!")
        fork = parent.await_fork()
        check_leftovers(template.pid)
        write_image(IMAGE, (TOOLS / "thaw").read_bytes(), fork, program, sources, began_ns)
    finally:
        # They share stderr, whose last line must be the freezer's.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(template.pid, signal.SIGKILL)
        print(file=sys.stderr)
