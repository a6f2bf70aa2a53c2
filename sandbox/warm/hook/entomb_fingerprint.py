"""Tells that containers are unchanged from their memory. Touching their items would cost a job a page for each."""

from __future__ import annotations

import ctypes
import sys
from _operator import itemgetter

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from typing import Any

WORD, KEYS_HEADER_SIZE, WRITABLE = 8, 32, 0x200
# Until 3.13, each change gives a dict a new version number. From then on, an object may keep its dict's values apart.
HAS_VERSIONS = sys.hexversion < 0x030D0000
VALUES_WORD = 5
# The words of each container that tell of a change. They are its counts, and then its pointer to the items if those
# must be compared too. A set counts the items that it has ever had.
TELLING_WORDS: dict[type, tuple[int, ...]] = {list: (2, 3), dict: (3,) if HAS_VERSIONS else (2, 4), set: (2, 3)}

api = ctypes.PyDLL(None)
api.PyMemoryView_FromMemory.restype = ctypes.py_object
BYTES = api.PyMemoryView_FromMemory(None, ctypes.c_ssize_t(1 << 47), WRITABLE)
WORDS = BYTES.cast("Q")


def items_of(container: Any) -> slice | None:
    if not container or type(container) is set or (type(container) is dict and HAS_VERSIONS):
        return None
    start = WORDS[id(container) // WORD + TELLING_WORDS[type(container)][-1]]
    if type(container) is list:
        return slice(start, start + WORD * len(container))
    if values := WORDS[id(container) // WORD + VALUES_WORD]:
        return slice(values, values + WORD * (1 + BYTES[values]))  # They begin with their count.
    return slice(start + KEYS_HEADER_SIZE, start + container.__sizeof__() - dict.__basicsize__)


class Fingerprint:
    def __init__(self, containers: list[Any]) -> None:
        indexes = [id(each) // WORD + word for each in containers for word in TELLING_WORDS[type(each)]]
        self._read_heads = itemgetter(*indexes) if indexes else len
        self._spans = tuple(filter(None, map(items_of, containers)))
        self._heads, self._items = self._read_heads(WORDS), self._read_items()

    def _read_items(self) -> bytes:
        return b"".join(map(BYTES.__getitem__, self._spans))

    def matches(self) -> bool:
        # The heads come first, since the items may have moved.
        return self._read_heads(WORDS) == self._heads and (not self._spans or self._read_items() == self._items)
