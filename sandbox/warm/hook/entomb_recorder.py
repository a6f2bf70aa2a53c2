"""Records what the import of each module consists of, so that a job can repeat its visible part."""

from __future__ import annotations

import atexit
import builtins
import os
import sys

from entomb_changes import Registration, Settings
from entomb_loggers import Loggers
from entomb_words import Words

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, Union

    from entomb_changes import Change
    from entomb_watch import Watch

    # The name of a module that it imports or of a variable that it reads, or a change.
    Step = Union[str, bytes, Change]

bootstrap: Any = sys.modules["_frozen_importlib"]
REGISTRARS = (
    (atexit, "register", atexit.register),
    (atexit, "unregister", atexit.unregister),
    (os, "register_at_fork", os.register_at_fork),
)


def attributes_of(module: object) -> dict[str, Any]:
    """Unlike vars, it does not make a lazy module load."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def members_of(module: object) -> list[str]:
    """What `import *` takes from it."""
    return list(attributes_of(module).get("__all__", attributes_of(module)))


class Recorder:
    def __init__(self, started_with: set[str]) -> None:
        self.steps: dict[str, list[Step]] = {}  # Failed imports have them too.
        self.covered: dict[str, object] = {}  # By submodule, what its package had under that name before.
        self.words: dict[str, set[str]] = {}  # By module, those of the code that its import has run.
        self.native_readers: set[str] = set()  # The modules at whose import a native library has read a variable.
        self.started_with = started_with
        self._known = set(started_with)
        self._importing = [""]
        self._unwatched: list[str] = []
        self._settings: Settings | None = None
        self._tracer = Words()
        self._on_progress: Callable[[str], None] = lambda _: None

        self._real_import, self._real_load = builtins.__import__, bootstrap._find_and_load
        self._real_read = os._Environ.__getitem__
        # A warning skips the frames of this file name, as it looks for the importer.
        for method in Recorder._import, Recorder._load:
            method.__code__ = method.__code__.replace(co_filename=self._real_load.__code__.co_filename)
        builtins.__import__, bootstrap._find_and_load = self._import, self._load
        os._Environ.__getitem__ = lambda variables, key: self._read(variables, key)  # type: ignore[method-assign]

    def watch(self, contents: Watch, variables_log: str, on_progress: Callable[[str], None]) -> None:
        """`on_progress` is given the module whose code has just run, whenever an import begins or ends."""
        self._catch_up()
        for module, name, call in REGISTRARS:
            setattr(module, name, self._deferring(call))
        self._settings, self._first_settings = Settings(), Settings()
        self.contents = contents
        self._loggers = Loggers(self._note, contents.leave_out)
        self._unwatched = [name for name in sys.modules if name != "__main__"]
        self._variables_log = open(variables_log, "rb")  # noqa: SIM115
        self._variables_log.read()
        self._on_progress = on_progress
        self._watch_finished_modules()

    def stop(self) -> None:
        self._catch_up()
        self._tracer.pause()
        if self._tracer.was_displaced:
            raise RuntimeError("a module sets a trace or profile function as it is imported")
        self._settings = None
        self._variables_log.close()
        for module, name, call in REGISTRARS:
            setattr(module, name, call)
        builtins.__import__, bootstrap._find_and_load = self._real_import, self._real_load
        os._Environ.__getitem__ = self._real_read  # type: ignore[method-assign]

    def take_back(self) -> None:
        """Undoes what the imports have changed."""
        self._first_settings.restore()
        self._loggers.take_back()
        passing = self.contents.undo_patches()
        for steps in self.steps.values():
            steps[:] = [step for step in steps if step not in passing]

    def forget(self) -> None:
        """Otherwise each job would free the records, and copy their pages to do so."""
        for records in self.steps, self.covered, self.started_with, self._known:
            records.clear()
        del self._first_settings, self._loggers, self._on_progress, self.words

    def _deferring(self, call: Callable[..., object]) -> Callable[..., object]:
        def defer(*arguments: Any, **keywords: Any) -> object:
            if self._settings is None:  # A module has kept this function, and a job calls it.
                return call(*arguments, **keywords)
            self._note(Registration(call, arguments, keywords))
            return arguments[0] if call.__name__ == "register" else None

        return defer

    def _note(self, *steps: Step) -> None:
        self.steps.setdefault(self._importing[-1], []).extend(steps)

    def _begin_steps(self, name: str) -> None:
        package = name.rpartition(".")[0]
        self.steps.setdefault(name, [package] if package else [])

    def _catch_up(self) -> None:
        running = self._importing[-1]
        self._note_words(self._tracer.pause())
        # A module can put others into sys.modules, as os does with os.path.
        for name in sorted(sys.modules.keys() - self._known):
            self._known.add(name)
            self._begin_steps(name)
            self._note(name)
            self._unwatched.append(name)
        if self._settings is not None:
            before, self._settings = self._settings, Settings()
            self._note(*before.changes_to(self._settings))
            self._note(*self.contents.take_patches(running))
            self._loggers.catch_up()
            for line in self._variables_log.readlines():
                self._note(bytes.fromhex(line.decode()))
                self.native_readers.add(running)
            self._on_progress(running)
        self._tracer.resume()

    def _note_words(self, words: Iterable[str]) -> None:
        self.words.setdefault(self._importing[-1], {"__import__"}).update(words)

    def _watch_finished_modules(self) -> None:
        """Until its own import and those of its packages have ended, whatever changes a module comes with it anyway."""
        if self._settings is None:
            return
        unfinished = tuple(f"{name}." for name in self._importing)
        waiting, self._unwatched = self._unwatched, []
        for name in waiting:
            if f"{name}.".startswith(unfinished):
                self._unwatched.append(name)
            elif name in sys.modules:
                self.contents.add(name)

    def _read(self, variables: Any, key: Any) -> Any:
        self._note(variables.encodekey(key))
        return self._real_read(variables, key)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Sees the statements that find their module loaded, which never reach _load."""
        module = self._real_import(name, globals, locals, fromlist, level)
        if level > 0:
            name = bootstrap._resolve_name(name, bootstrap._calc___package__(globals), level)
        members = members_of(module) if fromlist and "*" in fromlist else fromlist or ()
        self._note(name, *filter(sys.modules.__contains__, (f"{name}.{member}" for member in members)))
        self._note_words(members)
        return module

    def _load(self, name: str, import_: Callable[[str], object]) -> Any:
        self._note(name)
        if name in sys.modules:
            return self._real_load(name, import_)
        package, _, member = name.rpartition(".")
        self._catch_up()
        self._begin_steps(name)
        self._importing.append(name)
        try:
            if package and package not in sys.modules:
                import_(package)
            if member in attributes_of(sys.modules.get(package)):
                self.covered[name] = attributes_of(sys.modules[package])[member]
            return self._real_load(name, import_)
        finally:
            self._catch_up()
            self._importing.pop()
            self._watch_finished_modules()
