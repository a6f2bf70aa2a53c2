"""Spares a job the teardown of the preloaded modules, which takes longer than most programs."""

from __future__ import annotations

import _io
import _thread
import _weakref
import atexit
import ctypes
import gc
import os
import sys

from entomb_detour import Detour

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from typing import Any

api = ctypes.PyDLL(None)
GENERATOR = type(_ for _ in ())
FILES = (_io.FileIO, _io.BufferedReader, _io.BufferedWriter, _io.BufferedRandom, _io.TextIOWrapper)


def is_inert(thing: Any) -> bool:
    """Whether an object that has a finalizer, or may have a callback, is known to have nothing left for it to do."""
    kind = type(thing)
    if kind is GENERATOR:
        return thing.gi_frame is None
    if kind is _weakref.ref:
        return getattr(thing.__callback__, "__module__", None) in (None, "weakref", "_weakrefset")
    try:
        return kind in (_io.StringIO, _io.BytesIO) or (kind in FILES and (thing.closed or not thing.writable()))
    except ValueError:  # It was detached.
        return False


def has_work_for_finalizers() -> bool:
    """gc lists only what is not frozen, which is what the job has made."""
    if _thread._count() > 0 or len(os.listdir("/proc/self/fd")) > 4:  # The listing has one of its own.
        return True
    things = gc.get_objects()
    kinds = {kind for kind in set(map(type, things)) if hasattr(kind, "__del__")} | {_weakref.ref}
    return not all(is_inert(thing) for thing in things if type(thing) in kinds)


class Ending:
    def __init__(self) -> None:
        atexit.register(self._hide_modules)  # The first to be registered is the last to run.
        self.detour = Detour(self._finish_briefly)

    def freeze_objects(self) -> None:
        """Hides all present objects from the collector, which would otherwise copy every page by marking them."""
        self._modules = [name for name in sys.modules if name not in ("__main__", "sys", "builtins")]
        self._kept = dict(sys.modules)
        del self._kept["__main__"]
        self._exit_function_count = atexit._ncallbacks()
        api.Py_IncRef(ctypes.py_object(self))
        gc.freeze()

    def _finish_briefly(self) -> bool:
        """Takes the first steps of Python's finalization, and returns whether the rest would change nothing."""
        if _thread._count() > 0 or atexit._ncallbacks() != self._exit_function_count:
            return False  # The job's own code would run with this frame beneath it.
        atexit.unregister(self._hide_modules)
        try:
            if "threading" in sys.modules:
                sys.modules["threading"]._shutdown()
            atexit._run_exitfuncs()
            for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
                stream.flush()  # type: ignore[union-attr]
            if not has_work_for_finalizers():
                return True
        except BaseException:
            pass  # Python has reported it, or meets it again.
        self._allow_teardown()
        return False

    def _allow_teardown(self) -> None:
        gc.unfreeze()
        self._kept.clear()

    def _hide_modules(self) -> None:
        """For an ending without the detour. Python tears down only the modules that it finds in sys.modules."""
        if sys._getframe().f_back is not None:
            return  # The program has called the exit functions itself, and goes on.
        if has_work_for_finalizers():
            self._allow_teardown()
            return
        for name in self._modules:
            sys.modules.pop(name, None)
