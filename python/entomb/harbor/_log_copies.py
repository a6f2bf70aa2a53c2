"""Under Docker a log folder is mounted. Without a mount, Harbor downloads it and then uploads it again.

That would replace the agent's files with root's copies, and part a running server from its log. So whatever is still
as it was downloaded is left out of the upload.

Harbor also downloads the folder before the verifier runs, and would miss what is written later. So it is fetched again.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ._transfers import Wanted

_Stamps = set[tuple[str, int, int, int]]


@dataclass(frozen=True)
class Download:
    folder: str
    copy: Path
    wanted: Wanted | None
    written: _Stamps

    def to_fetch_again(self) -> Wanted | None:
        """It spares what the host has written. None if Harbor has moved the copy away, as it does after a step."""
        if not all(os.path.lexists(path) for path, *_ in self.written):
            return None
        spared = {os.path.relpath(path, self.copy) for path, *_ in _stamps_in(self.copy) - self.written}
        return lambda path: path not in spared and (self.wanted is None or self.wanted(path))


class LogCopies:
    def __init__(self) -> None:
        self._downloaded: dict[tuple[str, Path], _Stamps] = {}
        self._early: dict[tuple[str, Path], Download] = {}

    @contextmanager
    def noting(self, folder: str, copy: Path, wanted: Wanted | None) -> Iterator[None]:
        """Around a download."""
        before = _stamps_in(copy)
        yield
        self._downloaded[folder, copy] = written = _stamps_in(copy) - before
        self._early[folder, copy] = Download(folder, copy, wanted, written)

    def take_early(self) -> list[Download]:
        """The downloads that have not been repeated yet."""
        early, self._early = self._early, {}
        return list(early.values())

    def take_unchanged(self, folder: str, copy: Path) -> set[str]:
        """The host paths of the files and links that the folder's last download wrote, and nothing has since."""
        downloaded = self._downloaded.pop((folder, copy), None)
        return {path for path, *_ in downloaded & _stamps_in(copy)} if downloaded else set()


def _stamps_in(folder: Path) -> _Stamps:
    paths = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    statuses = ((path, os.lstat(path)) for path in paths if os.path.islink(path) or os.path.isfile(path))
    return {(path, status.st_ino, status.st_size, status.st_ctime_ns) for path, status in statuses}
