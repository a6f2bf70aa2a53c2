"""The host's side of `put` and `get`. Everything here blocks."""

import os
import posixpath
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ._aliases import HostPath
from ._errors import EntombError
from ._files import folder_beneath
from ._json import Document, get_bytes, get_path, put_bytes, put_path

# As JSON, text can take six times its size. A batch of under twice this still fits a message.
_BATCH_BYTES = 1 << 20
_BYTES_AROUND_A_PIECE = 100

# Each piece comes with about its size.
Pieces = Iterator[tuple[Document, int]]


def in_batches(pieces: Pieces) -> Iterator[list[Document]]:
    batch: list[Document] = []
    batch_size = 0
    for piece, size in pieces:
        batch.append(piece)
        batch_size += size
        if batch_size >= _BATCH_BYTES:
            yield batch
            batch, batch_size = [], 0
    if batch:
        yield batch


def pieces_of_bytes(data: bytes, to: bytes, mode: int) -> Pieces:
    return _pieces_of_file(
        (data[start : start + _BATCH_BYTES] for start in range(0, len(data), _BATCH_BYTES)), to, mode
    )


def pieces_of_path(source: HostPath, to: str | None, leave_out: Container[str] = ()) -> Pieces:
    """Lands as with `entomb put`. Sockets, FIFOs and devices in a folder are left out, as are the given paths."""
    path = os.fsencode(source)
    name = os.path.basename(path.rstrip(b"/"))
    target = (b"./" + (b"." if name == b".." else name)) if to is None else os.fsencode(to or ".")
    if os.path.isdir(path):
        yield from _pieces_of_folder(path, target, leave_out)
        return
    if target.endswith(b"/") or target in (b".", b"~"):
        target = posixpath.join(target, name)
    with open(path, "rb") as file:
        yield from _pieces_of_open_file(file, target)


def _piece(kind: str, to: bytes, data: bytes = b"", **more: int) -> tuple[Document, int]:
    return {"kind": kind, **put_path(to), **put_bytes(data), **more}, _BYTES_AROUND_A_PIECE + len(to) + len(data)


def _pieces_of_file(blocks: Iterable[bytes], to: bytes, mode: int) -> Pieces:
    offset = 0
    for block in blocks:
        yield _piece("file", to, block, mode=mode, offset=offset)
        offset += len(block)
    if offset == 0:
        yield _piece("file", to, mode=mode)


def _pieces_of_open_file(file: BinaryIO, to: bytes) -> Pieces:
    mode = os.fstat(file.fileno()).st_mode
    blocks = iter(partial(file.read, _BATCH_BYTES), b"")
    return _pieces_of_file(blocks, to, mode & 0o777 if stat.S_ISREG(mode) else 0)


def _pieces_of_folder(path: bytes, to: bytes, leave_out: Container[str]) -> Pieces:
    yield _piece("folder", to)
    for entry in list(os.scandir(path)):
        if os.fsdecode(entry.path) in leave_out:
            continue
        target = posixpath.join(to, entry.name)
        if entry.is_symlink():
            yield _piece("link", target, os.readlink(entry.path))
        elif entry.is_dir():
            yield from _pieces_of_folder(entry.path, target, leave_out)
        elif entry.is_file():
            with open(os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                yield from _pieces_of_open_file(file, target)


class PieceWriter(ExitStack):
    """Writes hostile pieces as `entomb get --to` does: only files and folders, and through no link that is there."""

    def __init__(self, asked: str, to: HostPath, overwrite: bool) -> None:
        super().__init__()
        self._own_name = os.fsencode(posixpath.basename(posixpath.normpath(asked)))
        self._wants_contents = asked == "~" or posixpath.basename(asked) in ("", ".", "..")
        self._to = to
        self._overwrite = overwrite
        self._root: int | None = None
        self._file: BinaryIO | None = None
        self.written: list[Path] = []
        self.callback(self._close_file)

    def write(self, piece: Document) -> None:
        if piece["kind"] not in ("file", "folder"):
            return
        path = get_path(piece)
        # The sandbox decides whether a name is a file or a folder, so that must not decide which names it can write.
        if not self._wants_contents or (not path and piece["kind"] == "file"):
            path = self._own_name + (b"/" + path if path else b"")
        names = path.split(b"/") if path else []
        if {b"", b".", b".."} & set(names) or b"\0" in path:
            raise EntombError("transfer_failed", f"the name {path!r} is not allowed")
        try:
            self._write_at(names, piece)
        except OSError as error:
            fix = "; pass overwrite=True to replace it" if isinstance(error, FileExistsError) else ""
            raise EntombError("transfer_failed", f"cannot write {os.fsdecode(path)!r}: {error.strerror}{fix}") from None

    def _write_at(self, names: list[bytes], piece: Document) -> None:
        if self._root is None:
            os.makedirs(self._to, exist_ok=True)
            self._root = os.open(self._to, os.O_RDONLY | os.O_DIRECTORY)
            self.callback(os.close, self._root)
        if piece["kind"] == "folder":
            with folder_beneath(self._root, names, make=True):
                return
        if piece["offset"] == 0 or self._file is None:
            self._close_file()
            with folder_beneath(self._root, names[:-1], make=True) as folder:
                if self._overwrite:
                    with suppress(FileNotFoundError):
                        os.unlink(names[-1], dir_fd=folder)
                mode = 0o777 if piece["mode"] & stat.S_IXUSR else 0o666
                self._file = os.fdopen(
                    os.open(names[-1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb"
                )
            self.written.append(Path(self._to, *map(os.fsdecode, names)))
        self._file.write(get_bytes(piece))
        self._file.flush()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
