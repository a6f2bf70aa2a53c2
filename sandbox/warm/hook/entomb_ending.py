"""Spares a job the teardown of the preloaded modules, which takes longer than most programs."""

from __future__ import annotations

import _io
import _thread
import ctypes
import gc
import os
import sys

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from typing import Any

api = ctypes.PyDLL(None)
GENERATOR = type(_ for _ in ())
FILES = (_io.FileIO, _io.BufferedReader, _io.BufferedWriter, _io.BufferedRandom, _io.TextIOWrapper)


def is_inert(thing: Any) -> bool:
    """Whether an object that has a finalizer is known to have nothing left for it to do."""
    kind = type(thing)
    if kind is GENERATOR:
        return thing.gi_frame is None
    try:
        return kind in (_io.StringIO, _io.BytesIO) or (kind in FILES and (thing.closed or not thing.writable()))
    except ValueError:  # It was detached.
        return False


def has_work_for_finalizers() -> bool:
    """gc lists only what is not frozen, which is what the job has made."""
    if _thread._count() > 0 or len(os.listdir("/proc/self/fd")) > 4:  # The listing has one of its own.
        return True
    things = gc.get_objects()
    kinds = {kind for kind in set(map(type, things)) if hasattr(kind, "__del__")}
    return not all(is_inert(thing) for thing in things if type(thing) in kinds)


class Ending:
    def freeze_objects(self) -> None:
        """Hides all present objects from the collector, which would otherwise copy every page by marking them."""
        self._modules = [name for name in sys.modules if name not in ("__main__", "sys", "builtins")]
        self._kept = dict(sys.modules)
        del self._kept["__main__"]
        api.Py_IncRef(ctypes.py_object(self))
        gc.freeze()

    def skip_teardown(self) -> None:
        """Python tears down only the modules that it finds in sys.modules."""
        if sys._getframe().f_back is not None:
            return  # The program has called the exit functions itself, and goes on.
        if has_work_for_finalizers():
            gc.unfreeze()
            self._kept.clear()
            return
        for name in self._modules:
            sys.modules.pop(name, None)
