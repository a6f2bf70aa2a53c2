"""Tells whether a search of a job's path would end where the template's did."""

from __future__ import annotations

import _imp
import os
import sys
from os import listdir  # A program may take it away from os.

from entomb_recorder import attributes_of

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Container, Iterable

MODULE_ENDINGS = (".py", ".pyc", ".so")


def is_writable(folder: str) -> bool:
    """Whether a job's inputs could fill it, or make it."""
    while not os.path.exists(folder):
        folder = os.path.dirname(os.path.abspath(folder))
    return not os.statvfs(folder).f_flag & os.ST_RDONLY


def entries_of(folder: str) -> list[str]:
    """Raises NotADirectoryError for an archive."""
    try:
        return listdir(folder or ".")
    except (FileNotFoundError, PermissionError):
        return []


def may_be_in_archive(path: str) -> bool:
    """Programs put their own file on the path by mistake, and Python passes over it."""
    return not os.path.abspath(path).endswith(".py")


def home_of(name: str) -> str | None:
    """The folder in which the search for a loaded module has ended."""
    attributes = attributes_of(sys.modules.get(name))
    file = attributes.get("__file__")
    if not isinstance(file, str):
        return None
    return os.path.dirname(os.path.dirname(file) if "__path__" in attributes else file)


class Search:
    def __init__(self, names: Iterable[str]) -> None:
        """`names` are the modules that the template has looked for, with success or not."""
        self.names = {
            name for name in names if "." not in name and not _imp.is_builtin(name) and not _imp.is_frozen(name)
        }
        self._path = list(sys.path)
        self._homes = {name: home for name in self.names if (home := home_of(name)) in self._path}
        # The thaw has seen to it that the other folders are unchanged.
        self._listings = {
            folder: set(entries_of(folder))
            for folder in self._path
            if is_writable(folder) and not os.path.isfile(folder)
        }
        # Python reads the first as it starts, and these libraries look for the others.
        has_read_metadata = "pkg_resources" in sys.modules or "importlib.metadata" in sys.modules
        self._setting_endings = (".pth", ".dist-info", ".egg-info") if has_read_metadata else (".pth",)

    def forget_listings(self) -> None:
        """Python's own, of the folders that a job may fill."""
        for folder in self._listings:
            sys.path_importer_cache.pop(folder, None)

    def has_new_settings(self) -> bool:
        return any(
            entry.endswith(self._setting_endings) and entry not in listing
            for folder, listing in self._listings.items()
            for entry in entries_of(folder)
        )

    def could_differ(self, path: list[str], names: Container[str]) -> bool:
        """It goes through the folders' entries and not through the names, each of which would cost a job a page."""
        expected = self._path[::-1]
        passed: set[str] = set()
        for folder in path:
            if not isinstance(folder, str):
                continue
            is_in_its_place = expected[-1:] == [folder]
            if is_in_its_place:
                expected.pop()
            harmless = self._listings.get(folder) if is_in_its_place else set()
            try:
                entries = () if harmless is None else set(entries_of(folder)) - harmless
            except NotADirectoryError:
                if may_be_in_archive(folder):
                    return True
                continue
            except OSError:
                return True
            for entry in entries:
                name = entry.partition(".")[0]
                is_sought = name in names and name in self.names and self._homes.get(name) not in passed
                if is_sought and self._is_rival(folder, entry, name):
                    return True
            passed.add(folder)
        lost = set(expected) - passed
        return bool(lost) and any(name in names and home in lost for name, home in self._homes.items())

    def _is_rival(self, folder: str, entry: str, name: str) -> bool:
        if self._homes.get(name) == folder and folder not in self._listings:
            return False  # It is the loaded module itself.
        return entry.endswith(MODULE_ENDINGS) or (entry == name and self._is_package(folder, name))

    def _is_package(self, folder: str, name: str) -> bool:
        """A folder without __init__ gives way to any ordinary module."""
        try:
            entries = entries_of(os.path.join(folder, name))
        except NotADirectoryError:
            return False
        return name not in self._homes or any(entry.startswith("__init__.") for entry in entries)
