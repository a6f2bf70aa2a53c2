"""Records what the import of each module consists of, so that a job can repeat its visible part."""

from __future__ import annotations

import builtins
import os
import sys

from entomb_changes import Settings
from entomb_keeping import Keepable, keepables

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Union

    from entomb_changes import Change

    # The name of a module that it imports or of a variable that it reads, a thing that it keeps, or a change.
    Step = Union[str, bytes, Keepable, Change]

bootstrap: Any = sys.modules["_frozen_importlib"]


def attributes_of(module: object) -> dict[str, Any]:
    """Unlike vars, it does not make a lazy module load."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def names_in_statement(name: str, scope: dict[str, Any] | None, members: Any, level: int) -> list[str]:
    """The loaded modules that an import statement has asked for."""
    if level > 0:
        name = bootstrap._resolve_name(name, bootstrap._calc___package__(scope), level)
    if members and "*" in members:
        members = attributes_of(sys.modules.get(name)).get("__all__")
    return [name, *filter(sys.modules.__contains__, (f"{name}.{member}" for member in members or ()))]


class Recorder:
    def __init__(self, started_with: set[str]) -> None:
        self.steps: dict[str, list[Step]] = {}  # Failed imports have them too.
        self.covered: dict[str, object] = {}  # By submodule, what its package had under that name before.
        self.started_with = started_with
        self._known = set(started_with)
        self._importing = [""]
        self._settings: Settings | None = None
        self._on_progress: Callable[[str], None] = lambda _: None

        self._real_import, self._real_load = builtins.__import__, bootstrap._find_and_load
        self._real_read = os._Environ.__getitem__
        # A warning skips the frames of this file name, as it looks for the importer.
        for method in Recorder._import, Recorder._load:
            method.__code__ = method.__code__.replace(co_filename=self._real_load.__code__.co_filename)
        builtins.__import__, bootstrap._find_and_load = self._import, self._load
        os._Environ.__getitem__ = lambda variables, key: self._read(variables, key)  # type: ignore[method-assign]

    def watch_settings(self, on_progress: Callable[[str], None]) -> None:
        """`on_progress` is given the module whose code has just run, whenever an import begins or ends."""
        self._settings, self._first_settings = Settings(), Settings()
        self._keepables = keepables()
        self._newly_kept()
        self._on_progress = on_progress

    def stop(self) -> None:
        """It also takes back what the imports have changed."""
        self._catch_up()
        self._settings = None
        self._first_settings.restore()
        builtins.__import__, bootstrap._find_and_load = self._real_import, self._real_load
        os._Environ.__getitem__ = self._real_read  # type: ignore[method-assign]

    def forget(self) -> None:
        """Otherwise each job would free the records, and copy their pages to do so."""
        for records in self.steps, self.covered, self.started_with, self._known:
            records.clear()
        del self._first_settings, self._on_progress

    def _note(self, *steps: Step) -> None:
        self.steps.setdefault(self._importing[-1], []).extend(steps)

    def _begin_steps(self, name: str) -> None:
        package = name.rpartition(".")[0]
        self.steps.setdefault(name, [package] if package else [])

    def _catch_up(self) -> None:
        # A module can put others into sys.modules, as os does with os.path.
        for name in sorted(sys.modules.keys() - self._known):
            self._known.add(name)
            self._begin_steps(name)
            self._note(name)
        if self._settings is not None:
            before, self._settings = self._settings, Settings()
            self._note(*before.changes_to(self._settings))
            del before  # Its references would be counted.
            self._note(*self._newly_kept())
            self._on_progress(self._importing[-1])

    def _newly_kept(self) -> list[Keepable]:
        return [thing for thing in self._keepables if thing.has_new_keeper()]

    def _read(self, variables: Any, key: Any) -> Any:
        self._note(variables.encodekey(key))
        return self._real_read(variables, key)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """Sees the statements that find their module loaded, which never reach _load."""
        module = self._real_import(name, globals, locals, fromlist, level)
        self._note(*names_in_statement(name, globals, fromlist, level))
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
