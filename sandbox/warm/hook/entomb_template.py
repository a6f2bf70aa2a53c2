"""Prepares an interpreter for ../freezer, which freezes its fork. Each job thaws that fork."""

import gc
import marshal
import os
import sys

from entomb_ending import Ending
from entomb_job import JobStart

HOOK = os.path.dirname(__file__)


def hide_hook() -> None:
    """Makes the interpreter look as if it had started without this folder on its path."""
    sys.path.remove(HOOK)
    sys.path_importer_cache.pop(HOOK, None)
    for name, module in list(sys.modules.items()):
        if os.path.dirname(getattr(module, "__file__", None) or "") == HOOK:
            del sys.modules[name]
    _, has_own, own = os.environ["PYTHONPATH"].partition(":")
    if has_own:
        os.environ["PYTHONPATH"] = "" if own == HOOK else own
    else:
        del os.environ["PYTHONPATH"]


def import_own_customization() -> None:
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise


def list_sources() -> list[str]:
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    folders = [entry for entry in sys.path if os.path.isdir(entry)]
    settings = [
        os.path.join(folder, name) for folder in folders for name in os.listdir(folder) if name.endswith(".pth")
    ]
    return [path for path in [*files, *sys.path, *settings] if isinstance(path, str)]


def preload_and_fork() -> None:
    """Returns only in a job."""
    modules, *numbers = sys.argv[1:]
    word_count, report_fd, cue_fd = map(int, numbers)
    del sys.argv[1:]

    def report(outcome: str, details: object) -> None:
        with open(report_fd, "wb") as pipe:
            pipe.write(marshal.dumps((outcome, details)))  # type: ignore[arg-type]
        os.read(cue_fd, 1)  # After a failure no cue comes, and this process is killed.
        os.close(cue_fd)

    try:
        hide_hook()
        ending = Ending()
        start = JobStart(word_count)
        import_own_customization()
    except Exception as error:
        report("unable", f"{type(error).__name__}: {error}")
    for name in modules.split(","):
        try:
            __import__(name)
        except BaseException as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
            hint = "; it must be installed or mounted, not an input" if isinstance(error, ModuleNotFoundError) else ""
            report("refused", f"cannot import {name}: {cause}{hint}")

    start.note_modules()
    sys.stdout.flush()
    sys.stderr.flush()
    report("ready", list_sources())
    gc.collect()
    ending.freeze_objects()
    if os.fork() != 0:
        os._exit(0)
    start.take_over()
    ending.detour.open()
