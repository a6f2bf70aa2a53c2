"""Makes the dump, unless a job that started from it could act otherwise than a cold one."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from dump import write_dump
from failures import ColdError, RefusedError
from interpreter import TOOLS, Interpreter
from sources import check_unseen, find_sources

DUMP = TOOLS.parent / "dump"


def find_program(name: str) -> str:
    """Returns the path that the kernel was given, which a job's must equal."""
    candidates = [name] if "/" in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    path = next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)
    if path is None or not os.path.samefile(path, "/proc/self/exe"):
        raise ColdError(f"{name} is a script; name the interpreter itself")
    return path


def process_settings(pid: int) -> dict[str, object]:
    """What a job gets from Entomb, and not from the dump."""
    status = Path(f"/proc/{pid}/status").read_text("latin-1").splitlines()
    return {
        "current folder": os.readlink(f"/proc/{pid}/cwd"),
        "umask": [line for line in status if line.startswith("Umask:")],
        "rlimits": Path(f"/proc/{pid}/limits").read_bytes(),
        "cores": os.sched_getaffinity(pid),
        "priority": os.getpriority(os.PRIO_PROCESS, pid),
        "streams": [os.path.realpath(f"/proc/{pid}/fd/{fd}").rpartition("/")[2] for fd in range(3)],
    }


def check_process_settings(pid: int) -> None:
    own = process_settings(os.getpid())
    for name, value in process_settings(pid).items():
        if value != own[name]:
            raise ColdError(f"importing the modules changes the {name}")


@contextlib.contextmanager
def running(program: str, words: list[str], modules: str, unseen: list[str]) -> Iterator[Interpreter]:
    interpreter = Interpreter(program, words, modules)
    try:
        yield interpreter
    except RefusedError:
        check_unseen(interpreter.observer, unseen)  # What it lacks may be there.
        raise
    finally:
        interpreter.kill()


def freeze(cwd: str, modules: str, unseen: list[str], words: list[str]) -> None:
    """`words` are the interpreter and its options."""
    began_ns = time.time_ns()
    with contextlib.suppress(OSError):  # A job's inputs may make the folder, which is then empty here.
        os.makedirs(cwd, exist_ok=True)
    os.chdir(cwd)
    program = find_program(words[0])
    with running(program, words, modules, unseen) as interpreter:
        fork, (search_path, explained_draws, own_states) = interpreter.await_fork()
        imported_at = time.time()
        observer = interpreter.observer
        if observer.draw_count != explained_draws:
            raise ColdError("a module takes random numbers before each fork")
        check_process_settings(interpreter.pid)
        check_unseen(observer, unseen)
        sources = find_sources(observer, search_path)
        interpreter.traps.remove(fork)
        write_dump(DUMP, (TOOLS / "thaw").read_bytes(), fork, program, words, sources, began_ns)

    # A module has seeded a generator itself. Only an import in another second shows whether that was with a constant.
    if own_states:
        time.sleep(max(0, int(imported_at) + 1.01 - time.time()))
        with running(program, words, modules, unseen) as interpreter:
            _, (_, _, later_states) = interpreter.await_fork()
        if later_states != own_states:
            raise ColdError("a module seeds a generator differently at each import")
