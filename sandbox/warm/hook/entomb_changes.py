"""What an import changes in the interpreter's shared settings, in a form that a job can repeat."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _warnings
import builtins
import os
import sys

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping
    from typing import Any, Union

    Change = Union["ListChange", "ItemChange", "ValueChange"]

LISTS = ((sys, "path"), (sys, "meta_path"), (sys, "path_hooks"), (_warnings, "filters"))
MAPPINGS: tuple[MutableMapping[Any, Any], ...] = (os.environb, vars(sys), vars(builtins))
ABSENT = object()


class ListChange:
    """A job's list has other items too, such as the program's folder, so only the difference is repeated."""

    def __init__(self, owner: object, name: str, before: list[Any], after: list[Any]) -> None:
        self._owner, self._name = owner, name
        self._removed: list[Any] = []
        self._inserted: list[tuple[int, Any]] = []
        kept = list(before)
        for item in before:
            if kept.count(item) > after.count(item):
                kept.remove(item)
                self._removed.append(item)
        for index, item in enumerate(after):
            if kept and item == kept[0]:
                del kept[0]
                continue
            self._inserted.append((index if kept else sys.maxsize, item))
            if item in kept and item not in after[index + 1 :]:  # It was moved forward.
                kept.remove(item)
                self._removed.append(item)

    def apply(self) -> None:
        # Within catch_warnings, a copy of the filters is in use.
        owner = sys.modules.get("warnings", _warnings) if self._owner is _warnings else self._owner
        items = getattr(owner, self._name)
        for item in filter(items.__contains__, self._removed):
            items.remove(item)
        for index, item in self._inserted:
            items.insert(index, item)


class ItemChange:
    def __init__(self, mapping: MutableMapping[Any, Any], key: object, value: object) -> None:
        self.mapping, self.key, self._value = mapping, key, value

    def apply(self) -> None:
        if self._value is ABSENT:
            self.mapping.pop(self.key, None)
        else:
            self.mapping[self.key] = self._value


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
        self._mappings = [dict(getattr(mapping, "_data", mapping)) for mapping in MAPPINGS]  # Unseen by Recorder.
        for owner, name in LISTS:
            if owner is sys:
                del self._mappings[1][name]
        self._values = [value.get() for value in VALUES]

    def changes_to(self, later: Settings) -> Iterator[Change]:
        for (owner, name), old_items, new_items in zip(LISTS, self._lists, later._lists):
            if old_items != new_items:
                yield ListChange(owner, name, old_items, new_items)
        for mapping, old, new in zip(MAPPINGS, self._mappings, later._mappings):
            for key in old | new:
                if old.get(key, ABSENT) is not new.get(key, ABSENT):
                    yield ItemChange(mapping, key, new.get(key, ABSENT))
        for value, before, after in zip(VALUES, self._values, later._values):
            if before != after:
                yield ValueChange(value, before, after)

    def restore(self) -> None:
        for (owner, name), items in zip(LISTS, self._lists):
            getattr(owner, name)[:] = items
        for change in Settings().changes_to(self):
            change.apply()
