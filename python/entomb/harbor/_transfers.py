"""Files in and out of a service, placed as `docker cp` places them."""

import os
import posixpath
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path

from .. import EntombError, Sandbox
from .._json import Document, get_bytes, get_path, put_bytes
from .._pieces import PieceWriter, pieces_of_path
from .._sandbox import get_pieces

Wanted = Callable[[str], bool]  # Is given a file's path within the folder.


async def upload(box: Sandbox, source: Path, target: str, leave_out: Container[str] = ()) -> None:
    """A file becomes `target`, and what a folder holds goes into `target`. Links beneath it stay links."""
    with _as_harbor_expects(f"upload {source}"):
        await box._put_all(pieces_of_path(source, posixpath.join("/", target), leave_out), user="0")


async def upload_file(box: Sandbox, source: Path, target: str) -> None:
    is_folder = await box.run(["sh", "-c", 'test -d "$1"', "sh", target], cwd="/", user="0")
    await upload(box, source, posixpath.join(target, source.name) if is_folder.ok else target)


async def download_file(box: Sandbox, source: str, target: Path) -> None:
    if target.is_dir():
        target /= posixpath.basename(source)
    await _download(box, source, _Writer(f"./{target.name}", target.parent, overwrite=True))


async def download_folder(box: Sandbox, source: str, target: Path, wanted: Wanted | None = None) -> None:
    await _download(box, source, _FilteringWriter(target, wanted) if wanted else _Writer(".", target, overwrite=True))


async def _download(box: Sandbox, source: str, writer: PieceWriter) -> None:
    with _as_harbor_expects(f"download {source!r}"), writer:
        async with box._transfers:
            await get_pieces(await box._connect(), box._address, posixpath.join("/", source), writer.write, None)


class _Writer(PieceWriter):
    """Also keeps modes, and the links that stay within the folder, since a separate verifier grades this copy."""

    def write(self, piece: Document) -> None:
        if piece["kind"] == "link":
            self._write_link(piece)
            return
        super().write(piece)
        if piece["kind"] == "file" and piece["offset"] == 0:
            self.written[-1].chmod(piece["mode"] & 0o755 | stat.S_IRUSR | stat.S_IWUSR)

    def _write_link(self, piece: Document) -> None:
        target = get_bytes(piece)
        if not _stays_inside(get_path(piece), target):
            return
        # An empty file goes first, since writing it checks the name, and that no folder above it is a link.
        super().write({key: piece[key] for key in piece if key.startswith("path")} | _EMPTY_FILE)
        self.written[-1].unlink()
        self.written[-1].symlink_to(os.fsdecode(target))


class _FilteringWriter(_Writer):
    def __init__(self, target: Path, wanted: Wanted) -> None:
        super().__init__(".", target, overwrite=True)
        self._wanted = wanted
        target.mkdir(parents=True, exist_ok=True)

    def write(self, piece: Document) -> None:
        if piece["kind"] == "file" and self._wanted(os.fsdecode(get_path(piece))):
            super().write(piece)


_EMPTY_FILE = {"kind": "file", "mode": 0, "offset": 0, **put_bytes(b"")}


def _stays_inside(link: bytes, target: bytes) -> bool:
    """A `..` after a name could climb from wherever another link leads, so it may only come first."""
    names = [name for name in target.split(b"/") if name not in (b"", b".")]
    rest = list(dropwhile(lambda name: name == b"..", names))
    return not target.startswith(b"/") and b".." not in rest and len(names) - len(rest) <= link.count(b"/")


@contextmanager
def _as_harbor_expects(action: str) -> Iterator[None]:
    try:
        yield
    except (EntombError, OSError) as error:
        raise RuntimeError(f"cannot {action}: {error}") from error
