"""Follows who has patched what, and tells whether a preloaded module has seen the patches that a job has."""

from __future__ import annotations

import os
import sys

from entomb_changes import LISTS
from entomb_contents import Contents
from entomb_recorder import attributes_of

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Container, Iterator

    from entomb_contents import Patch

STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


def is_harmless(module: str, function: str) -> bool:
    """Whether an import that has succeeded with the old function gives the same module with its replacement.

    Each catch_warnings replaces those of `warnings`. Backports such as typing_extensions replace the private helpers
    of `typing`, so that these accept newer forms as well.
    """
    return module == "warnings" or (module == "typing" and function[:1] == "_" and function[:2] != "__")


def is_installed(module: str) -> bool:
    """Whether it is no part of the standard library."""
    file = attributes_of(sys.modules.get(module)).get("__file__")
    return isinstance(file, str) and ("-packages/" in file or not file.startswith(STANDARD_LIBRARY))


class Watch:
    def __init__(self) -> None:
        self._modules: dict[str, Contents] = {}
        self._taken = {id(getattr(owner, name)) for owner, name in LISTS} | {id(sys.modules)}
        self._patches: list[Patch] = []  # Those that modules have made.
        self._seen: dict[str, int] = {}  # By module, how many there were at the end of its import.

    def add(self, name: str) -> None:
        self._modules[name] = Contents(name, sys.modules[name], self._taken)

    def leave_out(self, container: object) -> None:
        self._taken.add(id(container))

    def take_patches(self, running: str) -> list[Patch]:
        """Returns those since the last call, which the code of the module `running` has made."""
        count = len(self._patches)
        for contents in self._modules.values():
            if found := contents.differences():
                self._patches += found
                contents.add_patched_in(found, self._taken)
                contents.accept()
        self._seen[running] = len(self._patches)
        return self._patches[count:]

    def undo_patches(self) -> set[Patch]:
        """Returns those that a later one has taken back, as catch_warnings does around an import."""
        first = {(patch.table, patch.key): patch.before for patch in reversed(self._patches)}
        last = {(patch.table, patch.key): patch.after for patch in self._patches}
        passing = {patch for patch in self._patches if first[patch.table, patch.key] is last[patch.table, patch.key]}
        for patch in reversed(self._patches):
            patch.undo()
        self._lasting = [
            (index, patch)
            for index, patch in enumerate(self._patches)
            if patch not in passing and (patch.table.name or patch.is_to_attribute())
        ]
        return passing

    def settle(self, words: dict[str, set[str]]) -> None:
        """For when the modules are as a job will find them. `words` are those that each one's import has used."""
        # One string for each module, since a job would touch every word of a set to free or search it.
        self._words = {name: f" {' '.join(used)} " for name, used in words.items()}
        self.accept()

    def accept(self) -> None:
        for contents in self._modules.values():
            contents.accept()

    def release(self) -> None:
        """For the teardown, since the copies would keep the modules' objects alive."""
        for holder in self._modules, self._patches, self._lasting:
            holder.clear()

    def misses_programs_change(self, loads: list[str]) -> bool:
        """Whether the program has changed something that the imports of these modules have used."""
        return any(self.users(patch.name, loads) for _, patch in self._programs_changes())

    def misses_new_function(self, loads: list[str]) -> bool:
        """Likewise, for functions and classes only."""
        return any(
            not is_harmless(module, patch.name)
            and patch.is_to_attribute()
            and callable(patch.before)
            # LoggerChange gives new loggers the job's class, so only other uses of that class are missed.
            and self.users("getLoggerClass" if patch.name == "_loggerClass" else patch.name, loads)
            for module, patch in self._programs_changes()
        )

    def misses_new_data(self, loads: list[str], native_packages: Container[str]) -> bool:
        """Likewise, for installed modules only. What a package with a native library records of its own functions and
        classes, as each of its parts is imported, does not count."""
        return any(
            is_installed(module)
            and (module.partition(".")[0] not in native_packages or patch.is_to_setting())
            and self.users(patch.name, loads)
            for module, patch in self._programs_changes()
        )

    def has_other_patches(self, loads: list[str], coming: Container[object]) -> bool:
        """Whether these modules have seen another module's patch that the job lacks, or the other way round."""
        for index, patch in self._lasting:
            for user in self.users(patch.name, loads):
                has_seen = index < self._seen.get(user, 0)
                if has_seen != patch.is_applied and not (has_seen and patch in coming):
                    return True
        return False

    def users(self, word: str, loads: list[str]) -> list[str]:
        """Those of the modules whose import has used the word."""
        return [name for name in loads if f" {word} " in self._words.get(name, "")]

    def _programs_changes(self) -> Iterator[tuple[str, Patch]]:
        for name in self._modules.keys() & sys.modules.keys():
            for patch in self._modules[name].differences():
                yield name, patch
