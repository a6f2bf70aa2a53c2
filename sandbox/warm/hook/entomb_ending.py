"""Spares a job the teardown of the preloaded modules, which takes longer than most programs."""

from __future__ import annotations

import _io
import _thread
import _weakref
import atexit
import ctypes
import gc
import sys
from os import listdir

from entomb_changes import Registration
from entomb_detour import Detour

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

api = ctypes.PyDLL(None)
GENERATOR = type(_ for _ in ())
FILES = (_io.FileIO, _io.BufferedReader, _io.BufferedWriter, _io.BufferedRandom, _io.TextIOWrapper)
FLUSH_FAILURE = "Exception ignored in: {!r}"
if sys.hexversion >= 0x030D0000:
    FLUSH_FAILURE = f"Exception ignored {'on' if sys.hexversion < 0x030E0000 else 'while'} flushing sys.stdout:"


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


def has_work_for_finalizers(things: list[Any]) -> bool:
    kinds = {kind for kind in set(map(type, things)) if hasattr(kind, "__del__")} | {_weakref.ref}
    return not all(is_inert(thing) for thing in things if type(thing) in kinds)


def standard_streams() -> list[Any]:
    return [sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__]


class Ending:
    def __init__(self) -> None:
        atexit.register(self._hide_modules)  # The first to be registered is the last to run.
        self.detour = Detour(self._finish_briefly)
        self._streams = standard_streams()

    def freeze_objects(self, modules: list[str], release_modules: Callable[[], None]) -> None:
        """Hides all present objects from the collector, which would otherwise copy every page by marking them.

        Until `release_modules` is called, something holds the preloaded `modules`."""
        self._modules = [name for name in modules if name not in ("sys", "builtins")]
        self._release_modules = release_modules
        self._exit_function_count = atexit._ncallbacks()
        layers = [(text, text.buffer, getattr(text.buffer, "raw", None)) for text in self._streams]
        standard = {id(layer) for stream in layers for layer in stream}
        files = [thing for thing in gc.get_objects() if type(thing) in FILES and id(thing) not in standard]
        self._modules_have_files = has_work_for_finalizers(files)
        api.Py_IncRef(ctypes.py_object(self))
        gc.freeze()
        self._first_unfrozen: list[None] = []

    def _needs_teardown(self) -> bool:
        """The program may have changed anything, so a failure here means yes."""
        try:
            things = gc.get_objects()  # Only what is not frozen, which is what the job has made.
            return (
                self._modules_have_files
                or _thread._count() > 0
                or len(listdir("/proc/self/fd")) > 4  # The listing has one of its own.
                or standard_streams() != self._streams
                or id(self._first_unfrozen) not in map(id, things)  # The job has frozen objects itself.
                or has_work_for_finalizers(things)
            )
        except BaseException:
            return True

    def _finish_briefly(self) -> int | None:
        """Takes the first steps of Py_FinalizeEx. If the rest would change nothing, returns what that would."""
        if _thread._count() > 0 or atexit._ncallbacks() != self._exit_function_count + Registration.exit_functions:
            return None  # The job's own code would run with this frame beneath it.
        atexit.unregister(self._hide_modules)
        try:
            if "threading" in sys.modules:
                sys.modules["threading"]._shutdown()
            atexit._run_exitfuncs()
        except BaseException:
            pass  # Python 3.9 raises what it has already reported.
        if self._needs_teardown():
            self._allow_teardown()
            return None
        return self._flush()

    def _flush(self) -> int:
        status = 0
        for stream in self._streams[:2]:
            try:
                if not stream.closed:
                    stream.flush()
            except Exception as error:
                status = -1
                if stream is sys.stdout:
                    print(f"{FLUSH_FAILURE.format(stream)}\n{type(error).__name__}: {error}", file=sys.stderr)
        return status

    def _allow_teardown(self) -> None:
        gc.unfreeze()
        self._release_modules()
        self._streams.clear()  # Freeing them flushes them.

    def _hide_modules(self) -> None:
        """For an ending without the detour. Python tears down only the modules that it finds in sys.modules."""
        if sys._getframe().f_back is not None:
            return  # The program has called the exit functions itself, and goes on.
        if self._needs_teardown():
            self._allow_teardown()
            return
        for name in self._modules:
            sys.modules.pop(name, None)
