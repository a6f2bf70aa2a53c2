"""Prepares an interpreter for ../freezer, which freezes its fork. Each job thaws that fork."""

from __future__ import annotations

import ctypes
import gc
import marshal
import os
import site
import sys
import time

from entomb_ending import Ending
from entomb_generators import Entropy
from entomb_holes import fill_heap, fill_pools
from entomb_job import JobStart
from entomb_modules import HiddenModules
from entomb_recorder import Recorder, attributes_of
from entomb_search import Search
from entomb_watch import Watch

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, NoReturn

HOOK = os.path.dirname(__file__)
# As in ../freezer/interpreter.py.
REPORT, DRAWS, VARIABLES = f"{HOOK}/../report", f"{HOOK}/../draws", f"{HOOK}/../variables"
CUSTOMIZATIONS = ["sitecustomize", "usercustomize"] if site.ENABLE_USER_SITE else ["sitecustomize"]
CLOCKS = (time.time, time.time_ns, time.monotonic, time.monotonic_ns)


def report(outcome: str, details: Any) -> None:
    with open(REPORT, "wb") as file:
        marshal.dump((outcome, details), file)


def give_up(outcome: str, reason: str) -> NoReturn:
    report(outcome, reason)
    os._exit(1)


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


def watch_arguments() -> list[str]:
    """Returns sys.argv. Until it is freed, reading it makes every job start cold."""

    def read(*_: object) -> NoReturn:
        give_up("cold", "a module reads sys.argv as it is imported")

    readers = ("__getitem__", "__iter__", "__len__", "__contains__", "__eq__", "__add__", "__repr__", "copy")
    watched: list[str] = type("list", (list,), {"__slots__": (), **dict.fromkeys(readers, read)})(["-c"])
    sys.argv = watched
    return watched


def free_arguments(watched: list[str]) -> None:
    """Makes it a plain list, in place since a module may have kept it. Python refuses to set its __class__ so."""
    type_offset = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
    ctypes.c_void_p.from_address(id(watched) + type_offset).value = id(list)


def import_customizations() -> list[str]:
    """Returns those that exist."""
    for name in CUSTOMIZATIONS:
        try:
            __import__(name)
        except ImportError as error:
            if error.name != name:
                raise
    return [name for name in CUSTOMIZATIONS if name in sys.modules]


def import_modules(names: list[str]) -> None:
    for name in names:
        try:
            exec("__import__(name)", {"__name__": "__main__", "name": name})  # Some warnings are only for a program.
        except BaseException as error:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
            hint = "; it must be installed or mounted, not an input" if isinstance(error, ModuleNotFoundError) else ""
            give_up("refused", f"cannot import {name}: {cause}{hint}")


def check_kept_values(seeds: set[int], clocks_at_start: list[float]) -> None:
    """A job would get the template's seed or time from a module's variable."""
    spans = [(start, clock()) for start, clock in zip(clocks_at_start, CLOCKS)]
    for name, module in list(sys.modules.items()):
        for key, value in list(attributes_of(module).items()):
            if type(value) not in (int, float) or (name, key) == ("logging", "_startTime"):  # JobStart renews that.
                continue
            if value in seeds or any(type(value) is type(start) and start <= value <= end for start, end in spans):
                give_up("cold", f"{name}.{key} keeps the time or a seed of its import")


def check_shared_settings() -> None:
    """A job would have them without importing the module, and its own logging.basicConfig would do nothing."""
    logging, decimal = sys.modules.get("logging"), sys.modules.get("decimal")
    if logging is not None and (logging.root.handlers or logging.root.level != logging.WARNING):
        give_up("cold", "a module configures the root logger as it is imported")
    if decimal is None:
        return
    # Not getcontext(), which would make one before the program has had a chance to change DefaultContext.
    variables = ctypes.PYFUNCTYPE(ctypes.py_object)(("PyContext_CopyCurrent", ctypes.pythonapi))()
    for context in variables.values():
        if isinstance(context, decimal.Context) and repr(context) != repr(decimal.Context()):
            give_up("cold", "a module changes the context of decimal as it is imported")


def preload(recorder: Recorder) -> None:
    """The fork follows once Python has finished with site.py, so that no job has to do the rest of that."""
    modules, word_count = sys.argv[1:]
    clocks_at_start = [clock() for clock in CLOCKS]
    try:
        hide_hook()
        ending = Ending()
        start = JobStart(int(word_count))
        entropy = Entropy(DRAWS)
        watched_arguments = watch_arguments()
        recorder.watch(Watch(), VARIABLES, entropy.follow)
        customizations = import_customizations()
        import_modules(modules.split(","))
        sys.stdout.flush()
        sys.stderr.flush()
        recorder.stop()
        free_arguments(watched_arguments)

        gc.collect()
        entropy.settle()
        if entropy.culprit is not None:
            give_up("cold", f"importing {entropy.culprit} takes random numbers that are then used or replaced")
        check_kept_values(entropy.seeds, clocks_at_start)
        check_shared_settings()
        recorder.take_back()
        search = Search({*sys.modules, *recorder.steps} - {"__main__"})
        start.note_modules(search, entropy)
        fill_pools()
        hidden = HiddenModules(recorder, search)
        start.has_native_library = bool(hidden.natives)
        recorder.forget()
        for name in customizations:
            __import__(name)  # They are in sight from the start.
        report("ready", (sys.path, entropy.draw_count, entropy.own_states))
    except Exception as error:
        give_up("cold", f"{type(error).__name__}: {error}")

    def see_event(frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_back is None:
            sys.setprofile(None)
            search.forget_listings()
            recorder.contents.accept()
            fork(start, ending, hidden)

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(see_event))  # Otherwise each job would free all that it refers to.
    sys.setprofile(see_event)


def fork(start: JobStart, ending: Ending, hidden: HiddenModules) -> None:
    """Returns only in a job."""
    ending.detour.open()
    start.practise()
    gc.collect()  # It also empties Python's lists of free objects.
    ending.freeze_objects(hidden.names(), hidden.release)
    fill_heap()
    fill_pools()
    if os.fork() != 0:
        os._exit(0)
    start.take_over()
