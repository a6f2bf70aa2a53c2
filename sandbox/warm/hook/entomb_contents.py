"""Notices changes to what a module holds: its attributes, those of its classes and objects, and all within them.

They may be another module's patches, which a job repeats, or a program's, which a preloaded module has not seen.
"""

from __future__ import annotations

import ctypes
import gc
import sys
from _operator import is_

from entomb_changes import ABSENT, ListChange
from entomb_fingerprint import TELLING_WORDS, Fingerprint
from entomb_recorder import attributes_of

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

HEAP_TYPE = 1 << 9
PLAIN = (str, bytes, int, float, bool, type(None))
# Python's own records. Settings looks after those of them that a module may change.
UNWATCHED = {
    "sys": ("argv", "orig_argv", "modules", "path", "meta_path", "path_hooks"),
    "warnings": ("filters", "_filters_version"),
    "_frozen_importlib": ("_module_locks", "_blocking_on"),
}

api = ctypes.PyDLL(None)
api.PyObject_GenericGetDict.restype = ctypes.py_object


def is_watched(key: object, unwatched: tuple[str, ...]) -> bool:
    return type(key) is not str or (key not in unwatched and key[:2] != "__" and "cache" not in key.lower())


def is_plain(value: Any, depth: int = 3) -> bool:
    """Whether it is a number, a string or the like, or a container of those."""
    if type(value) not in (tuple, list, set, frozenset, dict):
        return type(value) in PLAIN
    return depth > 0 and all(is_plain(item, depth - 1) for item in (value.items() if type(value) is dict else value))


def attributes_of_object(value: object) -> Any:
    """It runs none of the object's code, as reading __dict__ may. None stands for no attributes of interest."""
    if issubclass(type(value), (type, type(sys), type(attributes_of_object))):
        return None
    try:
        return api.PyObject_GenericGetDict(ctypes.py_object(value), None) or None
    except AttributeError:
        return None


class Table:
    """A dict, with the items that it is expected to have."""

    def __init__(self, live: Any, name: str = "", owner: object = None, unwatched: tuple[str, ...] = ()) -> None:
        """It has either the `name` of the attribute that holds it, or an `owner` whose attributes it holds."""
        self.live, self.name, self._owner, self._unwatched = live, name, owner, unwatched
        self.accept()

    def accept(self) -> None:
        self.expected = self.live.copy()

    def put(self, key: object, value: object) -> None:
        for items in self.live, self.expected:
            if value is ABSENT:
                items.pop(key, None)
            else:
                items[key] = value
        if isinstance(self._owner, type):
            api.PyType_Modified(ctypes.py_object(self._owner))

    def differences(self) -> Iterator[Any]:
        old, new = self.expected, self.live.copy()
        if len(old) == len(new) and all(map(is_, old, new)) and all(map(is_, old.values(), new.values())):
            return
        for key in old | new:
            before, after = old.get(key, ABSENT), new.get(key, ABSENT)
            if before is not after and (self.name or not self._is_bookkeeping(key, after)):
                yield Patch(self, key, before, after)

    def _is_bookkeeping(self, key: object, value: object) -> bool:
        """Such as a package's new submodule, which HiddenModules puts in its place."""
        if key in self._unwatched or key in ("__warningregistry__", "__slotnames__", "__annotations__"):
            return True
        return value is sys.modules.get(f"{self.live.get('__name__')}.{key}", sys.modules)


class Collection(Table):
    """A list or a set."""

    def differences(self) -> Iterator[Any]:
        if len(self.live) != len(self.expected) or set(map(id, self.live)) != set(map(id, self.expected)):
            yield CollectionPatch(self)


class Patch:
    def __init__(self, table: Table, key: object, before: Any, after: Any) -> None:
        self.table, self.key, self.before, self.after = table, key, before, after
        self.name = table.name or str(key)  # The word by which code would reach it.
        self.is_applied = False

    def is_to_attribute(self) -> bool:
        """Apart from those that only describe a module, such as the __name__ that importlib gives to its parts."""
        return not self.table.name and (callable(self.after) or not self.name.startswith("__"))

    def is_to_setting(self) -> bool:
        """Whether it only sets, changes or removes plain values. A library's records hold objects."""
        values = [value for value in (self.before, self.after) if value is not ABSENT]
        has_plain_key = type(self.key) in (*PLAIN, object) and is_watched(self.key, ())
        return has_plain_key and all(map(is_plain, values)) and self.before != self.after

    def meets_rival(self) -> bool:
        """Whether it fills an empty place that the job has filled otherwise, as with a thing made at its first use."""
        present = self.table.live.get(self.key) if self.before is None else None
        try:
            return present is not None and present is not self.after and bool(present != self.after)
        except Exception:
            return True

    def apply(self) -> None:
        self.table.put(self.key, self.after)
        self.is_applied = True

    def undo(self) -> None:
        self.table.put(self.key, self.before)


class CollectionPatch(Patch):
    def __init__(self, table: Collection) -> None:
        super().__init__(table, object(), table.expected.copy(), table.live.copy())

    def apply(self) -> None:
        for items in self.table.live, self.table.expected:
            self._turn(items, self.before, self.after)
        self.is_applied = True

    def undo(self) -> None:
        self._turn(self.table.live, self.after, self.before)

    @staticmethod
    def _turn(items: Any, before: Any, after: Any) -> None:
        if type(items) is list:
            ListChange(before, after).apply_to(items)
        else:
            items -= before - after
            items |= after - before


class Contents:
    """The tables of one module."""

    def __init__(self, name: str, module: object, taken: set[int]) -> None:
        """`taken` are the addresses of the containers that are some module's already. It adds its own."""
        self._tables: list[Table] = []
        self._ahead: list[tuple[str, Any]] = []  # What is yet to be looked into, by the attribute that leads to it.
        self._add_attributes(module, attributes_of(module), UNWATCHED.get(name, ()), taken)
        for value in list(attributes_of(module).values()):
            if issubclass(type(value), type):
                self._add_class(value, taken)
            else:
                self._add_attributes(value, attributes_of_object(value), (), taken)
        self._add_nested(taken)
        self._take_fingerprint()

    def add_patched_in(self, patches: list[Patch], taken: set[int]) -> None:
        """A later module may change what an earlier one has put here."""
        for patch in patches:
            # A thing that is made at its first use stays whole, to be compared with one that the job has made.
            if is_watched(patch.key, ()) and patch.before is not None:
                self._ahead.append((patch.name, tuple(patch.after) if type(patch) is CollectionPatch else patch.after))
        self._add_nested(taken)

    def _add_nested(self, taken: set[int]) -> None:
        tuples: dict[int, object] = {}
        while self._ahead:
            name, value = self._ahead.pop()
            if type(value) is tuple:
                is_new = id(value) not in tuples
                tuples[id(value)] = value
            else:
                if type(value) not in TELLING_WORDS:
                    value = attributes_of_object(value)
                is_new = self._add_table(Table if type(value) is dict else Collection, value, taken, name=name)
            if is_new:
                items = (item for key, item in value.items() if is_watched(key, ())) if type(value) is dict else value
                self._ahead += ((name, item) for item in items if type(item) not in PLAIN)

    def _add_table(self, kind: type[Table], live: Any, taken: set[int], **details: Any) -> bool:
        if id(live) in taken or type(live) not in TELLING_WORDS:
            return False
        taken.add(id(live))
        self._tables.append(kind(live, **details))
        return True

    def _add_class(self, owner: type, taken: set[int]) -> None:
        # This way asks no metaclass. Python lets nobody change the classes that are not on its heap.
        if vars(type)["__flags__"].__get__(owner) & HEAP_TYPE:
            (attributes,) = gc.get_referents(vars(type)["__dict__"].__get__(owner))
            self._add_attributes(owner, attributes, (), taken)

    def _add_attributes(self, owner: object, attributes: Any, unwatched: tuple[str, ...], taken: set[int]) -> None:
        if self._add_table(Table, attributes, taken, owner=owner, unwatched=unwatched):
            self._ahead += (
                item for item in attributes.items() if type(item[0]) is str and is_watched(item[0], unwatched)
            )

    def _take_fingerprint(self) -> None:
        self._fingerprint = Fingerprint([table.live for table in self._tables])

    def differences(self) -> list[Patch]:
        if self._fingerprint.matches():
            return []
        found = [patch for table in self._tables for patch in table.differences()]
        if not found:
            self._take_fingerprint()
        return found

    def accept(self) -> None:
        """What it holds now is expected from here on."""
        for table in self._tables:
            table.accept()
        self._take_fingerprint()
