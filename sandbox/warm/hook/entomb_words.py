"""Collects the words of all code that runs. An import depends on an attribute if its code has that name."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import CodeType, FrameType

# Their code runs at each import, and would make every import seem to depend on `open`, `stat` and much else.
MACHINERY = ("<frozen importlib", os.path.dirname(__file__))


def words_among(constants: Iterable[object]) -> Iterator[str]:
    """They may be meant for getattr."""
    for constant in constants:
        if isinstance(constant, (tuple, frozenset)):
            yield from words_among(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


class Words:
    def __init__(self) -> None:
        self._codes: dict[int, CodeType] = {}  # By address, since hashing code is slow.
        self._trace = self._see_call
        self.was_displaced = False  # By a module's own trace or profile function.
        self.resume()

    def _see_call(self, frame: FrameType, _event: str, _argument: object) -> None:
        self._codes[id(frame.f_code)] = frame.f_code

    def resume(self) -> None:
        sys.settrace(self._trace)

    def pause(self) -> set[str]:
        """Returns those since it was resumed."""
        self.was_displaced |= sys.gettrace() is not self._trace or sys.getprofile() is not None
        sys.settrace(None)
        words: set[str] = set()
        for code in self._codes.values():
            if not code.co_filename.startswith(MACHINERY):
                # Its own name is for native code, which may have looked it up.
                words.update(code.co_names, words_among(code.co_consts), [code.co_name])
        self._codes.clear()
        return words
