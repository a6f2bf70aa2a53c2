"""Under Docker a log folder is mounted. Without a mount, Harbor downloads it and then uploads it again.

That would replace the agent's files with root's copies, and part a running server from its log. So whatever is still
as it was downloaded is left out of the upload.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_Stamps = set[tuple[str, int, int, int]]


class LogCopies:
    def __init__(self) -> None:
        self._downloaded: dict[tuple[str, Path], _Stamps] = {}

    @contextmanager
    def noting(self, folder: str, copy: Path) -> Iterator[None]:
        """Around a download."""
        before = _stamps_in(copy)
        yield
        self._downloaded[folder, copy] = _stamps_in(copy) - before

    def take_unchanged(self, folder: str, copy: Path) -> set[str]:
        """The host paths of the files and links that the folder's last download wrote, and nothing has since."""
        downloaded = self._downloaded.pop((folder, copy), None)
        return {path for path, *_ in downloaded & _stamps_in(copy)} if downloaded else set()


def _stamps_in(folder: Path) -> _Stamps:
    paths = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    statuses = ((path, os.lstat(path)) for path in paths if os.path.islink(path) or os.path.isfile(path))
    return {(path, status.st_ino, status.st_size, status.st_ctime_ns) for path, status in statuses}
