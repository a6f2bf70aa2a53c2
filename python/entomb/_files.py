"""Taking files out of quarantine. Their names and bytes are the job's, and so hostile."""

import asyncio
import fcntl
import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ._aliases import HostPath
from ._errors import EntombError
from ._result_types import Artifact
from ._waiting import outlast

# Both give some of an artifact's bytes, from an offset on.
Reader = Callable[[Artifact, int], bytes]
AsyncReader = Callable[[Artifact, int], Coroutine[Any, Any, bytes]]

# As in `entomb adopt`: a repeat clears what a crash left, and the lock on the destination keeps it to one writer.
_PARTIAL = b".entomb-partial"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_LOCK_SECONDS = 600.0  # Those ahead may each be writing hundreds of MiB.


def verified(artifact: Artifact, read: Reader) -> Iterator[bytes]:
    """The artifact's pieces, and then an error unless they match its digest."""
    digest, offset = hashlib.sha256(), 0
    while True:
        piece = read(artifact, offset)
        digest.update(piece)
        offset += len(piece)
        yield piece
        if not piece or offset >= artifact.size:
            break
    if f"sha256:{digest.hexdigest()}" != artifact.digest:
        raise EntombError("digest_mismatch", "the stored bytes do not match their digest")


def write_files(
    artifacts: Sequence[Artifact], read: Reader, to: HostPath, overwrite: bool, stopped: threading.Event | None = None
) -> list[Path]:
    """Follows no link beneath `to`, and writes nothing if anything is in the way."""
    if not artifacts:
        return []
    with _blamed_on(f"into {os.fspath(to)!r}"):
        os.makedirs(to, exist_ok=True)
        root = os.open(to, _FOLDER)
    try:
        with _blamed_on(f"into {os.fspath(to)!r}"):
            _lock(root, stopped or threading.Event())
        missing = []
        for artifact in artifacts:
            with _blamed_on(repr(artifact.path)):
                if _needs_writing(root, artifact, overwrite):
                    missing.append(artifact)
        for artifact in missing:
            with _blamed_on(repr(artifact.path)):
                _write(root, artifact, read, overwrite)
    finally:
        fcntl.flock(root, fcntl.LOCK_UN)  # A fork may hold a copy of the descriptor.
        os.close(root)
    return [Path(to, *map(os.fsdecode, _names(artifact))) for artifact in artifacts]


async def write_files_off_loop(
    artifacts: Sequence[Artifact], read: AsyncReader, to: HostPath, overwrite: bool
) -> list[Path]:
    stopped = threading.Event()
    return await off_loop(lambda read: write_files(artifacts, read, to, overwrite, stopped), read, stopped)


_Outcome = TypeVar("_Outcome")


async def off_loop(
    work: Callable[[Reader], _Outcome], read: AsyncReader, stopped: threading.Event | None = None
) -> _Outcome:
    """Runs `work` on a thread, with `read` on the loop. If cancelled, it stops at the next piece before this raises."""
    loop = asyncio.get_running_loop()
    stopped = stopped or threading.Event()

    def read_on_loop(artifact: Artifact, offset: int) -> bytes:
        if stopped.is_set():
            raise EntombError("cancelled", "it was cancelled")
        return asyncio.run_coroutine_threadsafe(read(artifact, offset), loop).result()

    done = loop.run_in_executor(None, work, read_on_loop)
    done.add_done_callback(lambda _: done.cancelled() or done.exception())
    try:
        return await asyncio.shield(done)
    finally:
        stopped.set()
        await outlast(done)


def _lock(folder: int, stopped: threading.Event) -> None:
    """Polls, since a blocking flock has no deadline and cannot be cancelled."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if stopped.wait(0.005):
            raise EntombError("cancelled", "it was cancelled")
    raise EntombError("adopt_failed", f"another process has held the folder's lock for {_LOCK_SECONDS:g} s")


@contextmanager
def _blamed_on(subject: str) -> Iterator[None]:
    try:
        yield
    except EntombError as error:
        raise type(error)(error.code, f"cannot adopt {subject}: {error.message}") from None
    except NotADirectoryError:
        raise EntombError("adopt_failed", f"cannot adopt {subject}: a link or a file stands for a folder") from None
    except OSError as error:
        raise EntombError("adopt_failed", f"cannot adopt {subject}: {error.strerror}") from None


def _names(artifact: Artifact) -> list[bytes]:
    names = [name for name in artifact.raw_path.split(b"/") if name not in (b"", b".")]
    if not names or b".." in names or _PARTIAL in names or b"\0" in artifact.raw_path:
        raise EntombError("adopt_failed", "its name is not allowed")
    if artifact.raw_path.startswith(b"/"):
        return [b"_root", *names]
    # A folder named ~ invites rm -r ~.
    return [b"_home", *names[1:]] if names[0] == b"~" else names


@contextmanager
def folder_beneath(root: int, names: Sequence[bytes], *, make: bool) -> Iterator[int]:
    """Opens it, never through a link."""
    folder = os.dup(root)
    try:
        for inner in names:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(inner, dir_fd=folder)
            outer, folder = folder, os.open(inner, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


@contextmanager
def _place(root: int, artifact: Artifact, *, make: bool) -> Iterator[tuple[int, bytes]]:
    """The artifact's folder, opened, and its name there."""
    *folders, name = _names(artifact)
    with folder_beneath(root, folders, make=make) as folder:
        yield folder, name


def _needs_writing(root: int, artifact: Artifact, overwrite: bool) -> bool:
    if artifact.state == "discarded":
        raise EntombError("not_found", "it was discarded")
    try:
        with _place(root, artifact, make=False) as (folder, name):
            present = os.lstat(name, dir_fd=folder)
            if stat.S_ISDIR(present.st_mode):
                raise EntombError("adopt_failed", "a folder is in the way")
            if overwrite:
                return True
            if stat.S_ISREG(present.st_mode) and present.st_size == artifact.size:
                with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                    if f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}" == artifact.digest:
                        return False
    except FileNotFoundError:
        return True
    raise EntombError("adopt_failed", "another file is in the way; pass overwrite=True to replace it")


def _write(root: int, artifact: Artifact, read: Reader, overwrite: bool) -> None:
    with _place(root, artifact, make=True) as (folder, name):

        def clear() -> None:
            with suppress(FileNotFoundError):
                os.unlink(_PARTIAL, dir_fd=folder)

        clear()
        try:
            mode = 0o777 if artifact.executable else 0o666
            with open(os.open(_PARTIAL, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb") as file:
                file.writelines(verified(artifact, read))
                file.flush()
                os.fdatasync(file.fileno())
            if overwrite:
                os.replace(_PARTIAL, name, src_dir_fd=folder, dst_dir_fd=folder)
            else:
                os.link(_PARTIAL, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        finally:
            clear()
