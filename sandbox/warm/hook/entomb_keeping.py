"""Notices that a module keeps something that programs replace, as with `from time import sleep`."""

from __future__ import annotations

import sys

# What graders and tests commonly replace before they import the code that they try.
OFTEN_REPLACED = {
    "sys": ("stdin", "stdout", "stderr", "exit"),
    "builtins": ("input", "print", "open"),
    "time": ("time", "time_ns", "monotonic", "perf_counter", "sleep"),
    "os": ("urandom", "system"),
}


class Keepable:
    def __init__(self, module: str, name: str) -> None:
        self._attributes, self._name = vars(sys.modules[module]), name
        self._value = self._attributes[name]
        self._references = 0

    def has_new_keeper(self) -> bool:
        """Since the last call. The count shows it wherever it is kept, as in a default argument or a closure."""
        before, self._references = self._references, sys.getrefcount(self._value)
        return self._references > before

    def is_replaced(self) -> bool:
        return self._attributes.get(self._name) is not self._value


def keepables() -> list[Keepable]:
    return [Keepable(module, name) for module, names in OFTEN_REPLACED.items() for name in names]
