"""What an import changes in the interpreter's shared settings, in a form that a job can repeat."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _warnings
import atexit
import os
import sys

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, Union

    from entomb_contents import Patch
    from entomb_loggers import LoggerChange

    Change = Union["SettingsListChange", "VariableChange", "ValueChange", "Registration", Patch, LoggerChange]

LISTS = ((sys, "path"), (sys, "meta_path"), (sys, "path_hooks"), (_warnings, "filters"))
ABSENT = object()


class ListChange:
    """A job's list has other items too, such as the program's folder, so only the difference is repeated."""

    def __init__(self, before: list[Any], after: list[Any]) -> None:
        self._removed: list[Any] = []
        self._inserted: list[tuple[int, Any]] = []
        kept = list(before)
        for item in before:
            if kept.count(item) > after.count(item):
                kept.remove(item)
                self._removed.append(item)
        for index, item in enumerate(after):
            if item in kept[:1]:
                del kept[0]
                continue
            self._inserted.append((index if kept else sys.maxsize, item))
            if item in kept and item not in after[index + 1 :]:  # It was moved forward.
                kept.remove(item)
                self._removed.append(item)

    def apply_to(self, items: list[Any]) -> None:
        for item in filter(items.__contains__, self._removed):
            items.remove(item)
        for index, item in self._inserted:
            items.insert(index, item)


class SettingsListChange(ListChange):
    def __init__(self, owner: object, name: str, before: list[Any], after: list[Any]) -> None:
        super().__init__(before, after)
        self._owner, self._name = owner, name

    def apply(self) -> None:
        # Within catch_warnings, a copy of the filters is in use.
        owner = sys.modules.get("warnings", _warnings) if self._owner is _warnings else self._owner
        self.apply_to(getattr(owner, self._name))


class VariableChange:
    def __init__(self, name: bytes, value: bytes | None) -> None:
        self.name, self._value = name, value

    def apply(self) -> None:
        if self._value is None:
            os.environb.pop(self.name, None)
        else:
            os.environb[self.name] = self._value


class Registration:
    """A call such as atexit.register, which waits for the job's own import."""

    exit_functions = 0  # How many the job has got in this way.

    def __init__(self, call: Callable[..., object], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._call, self._arguments, self._keywords = call, arguments, keywords

    def apply(self) -> None:
        before = atexit._ncallbacks()
        self._call(*self._arguments, **self._keywords)
        Registration.exit_functions += atexit._ncallbacks() - before


class Limit:
    def __init__(self, name: str) -> None:
        self.get, self.set = getattr(sys, "get" + name), getattr(sys, "set" + name)


class Handler:
    def __init__(self, signal: int) -> None:
        self._signal = signal

    def get(self) -> object:
        return _signal.getsignal(self._signal)

    def set(self, handler: object) -> None:
        try:  # noqa: SIM105
            _signal.signal(self._signal, handler)
        except ValueError:
            pass  # Only the main thread may, and libraries pass over that.


LIMITS = ("recursionlimit", "switchinterval", "_int_max_str_digits")
VALUES: list[Limit | Handler] = [Limit(name) for name in LIMITS if hasattr(sys, "get" + name)]
VALUES += map(Handler, range(1, 32))


class ValueChange:
    """A module may have looked at the old value first, so the change is repeated only from there."""

    def __init__(self, value: Limit | Handler, before: object, after: object) -> None:
        self._value, self._before, self._after = value, before, after

    def is_replaced(self) -> bool:
        return bool(self._value.get() != self._before)

    def apply(self) -> None:
        if not self.is_replaced():
            self._value.set(self._after)


class Settings:
    """A copy of them all, as they are now."""

    def __init__(self) -> None:
        self._lists = [list(getattr(owner, name)) for owner, name in LISTS]
        self._variables = dict(os.environb._data)  # type: ignore[attr-defined]  # Unseen by Recorder.
        self._values = [value.get() for value in VALUES]

    def changes_to(self, later: Settings) -> Iterator[Change]:
        for (owner, name), old_items, new_items in zip(LISTS, self._lists, later._lists):
            if old_items != new_items:
                yield SettingsListChange(owner, name, old_items, new_items)
        for variable in self._variables | later._variables:
            if self._variables.get(variable) != later._variables.get(variable):
                yield VariableChange(variable, later._variables.get(variable))
        for value, before, after in zip(VALUES, self._values, later._values):
            if before != after:
                yield ValueChange(value, before, after)

    def restore(self) -> None:
        for (owner, name), items in zip(LISTS, self._lists):
            getattr(owner, name)[:] = items
        for change in Settings().changes_to(self):
            change.apply()
