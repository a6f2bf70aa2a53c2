"""Sees what the interpreter takes from outside as it imports: entropy, files, stdin and its pid.

A seccomp filter stops it at those system calls. The filter is no part of the dump.
"""

import ctypes
import errno
import mmap
import os
import struct
from pathlib import Path

from failures import ColdError
from tracee import Tracee, libc
from traps import Traps

READ, OPEN, CLOSE, MMAP, GETPID, GETDENTS, OPENAT, FSTATAT, SECCOMP, GETRANDOM = 0, 2, 3, 9, 39, 217, 257, 262, 317, 318
SET_NO_NEW_PRIVS = 38
# For each call, the argument that is a path. If it is not the first, the one before is the fd of a folder.
# open, stat, lstat, access, execve, readlink; openat, newfstatat, readlinkat, faccessat, statx, openat2, faccessat2
LOOKING = dict.fromkeys((OPEN, 4, 6, 21, 59, 89), 0) | dict.fromkeys((OPENAT, FSTATAT, 267, 269, 332, 437, 439), 1)
# mkdir, creat; mkdirat, symlinkat, renameat, linkat, renameat2
MAKING = {83: 0, 85: 0, 258: 1, 266: 2, 264: 3, 265: 3, 316: 3}
MAKING_SECOND = (82, 86, 88)  # rename, link and symlink, which have no fd.
AT_FDCWD, AT_EMPTY_PATH, MAP_TYPE, MAP_DROPPABLE = -100, 0x1000, 0xF, 8
RANDOM_FILES = ("/dev/urandom", "/dev/random", "/proc/sys/kernel/random/uuid")


def install_filter() -> None:
    load, mask, jump_if_equal, answer = 0x20, 0x54, 0x15, 0x06
    allow, trace, refuse = 0x7FFF_0000, 0x7FF0_0000, 0x5_0000 | errno.EINVAL

    def rule(number: int, action: int, argument: int = 0, bits: int = 0, value: int = 0) -> list[tuple[int, ...]]:
        """It applies if those bits of the argument have that value."""
        return [
            *((load, 0, 0, 0), (jump_if_equal, 0, 4, number)),
            *(
                (load, 0, 0, 16 + 8 * argument),
                (mask, 0, 0, bits),
                (jump_if_equal, 0, 1, value),
                (answer, 0, 0, action),
            ),
        ]

    rules: list[list[tuple[int, ...]]] = [
        rule(FSTATAT, allow, 3, AT_EMPTY_PATH, AT_EMPTY_PATH),  # It is glibc's fstat.
        rule(READ, trace, 0, 0xFFFF_FFFF, 0),
        # With such memory, glibc 2.41 would draw from the vDSO, where nobody sees it.
        rule(MMAP, refuse, 3, MAP_TYPE, MAP_DROPPABLE),
        rule(MMAP, trace, 2, mmap.PROT_EXEC, mmap.PROT_EXEC),
        *(rule(number, trace) for number in (*LOOKING, *MAKING, *MAKING_SECOND, GETDENTS, GETPID, GETRANDOM)),
        [(answer, 0, 0, allow)],
    ]
    code = b"".join(struct.pack("HBBI", *instruction) for each in rules for instruction in each)
    buffer = ctypes.create_string_buffer(code)
    libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0)  # A filter needs that, and a sandbox with real users lacks it.
    if libc.syscall(SECCOMP, 1, 0, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def is_bytecode_cache(path: str) -> bool:
    prefix = os.environ.get("PYTHONPYCACHEPREFIX")
    return "/__pycache__/" in f"{path}/" or bool(prefix and Path(path).is_relative_to(os.path.abspath(prefix)))


class Observer:
    def __init__(self, pid: int, draws: Path, traps: Traps) -> None:
        """Each draw of entropy becomes a line of `draws`, for the hook to explain."""
        self.looked_at: dict[str, None] = {}
        self.listed: set[str] = set()
        self.written: set[str] = set()
        self.draw_count = 0
        self._traps = traps
        self._pid = pid
        self._draws = draws
        self._awaited: set[int] = set()  # The tasks whose present call has a result of interest.
        self._readers: set[int] = set()  # The tasks that have just opened one of RANDOM_FILES.
        draws.write_bytes(b"")

    def wants_result(self, task: int) -> bool:
        return task in self._awaited or task in self._readers

    def see_call(self, tracee: Tracee) -> None:
        number, arguments = tracee.present_call()
        is_interpreter = tracee.is_thread_of(self._pid)
        if number == GETPID:
            if is_interpreter:
                tracee.answer_call(os.getpid())  # A job has the pid that the freezer has.
        elif number == READ:
            if tracee.path_of(0) == os.readlink("/proc/self/fd/0") and is_interpreter:
                raise ColdError("a module reads stdin as it is imported")
        elif number == GETDENTS:
            if not self.listed:
                self._traps.set_in_libc(tracee)  # It is loaded by now, and no module is yet.
            self.listed.add(tracee.path_of(arguments[0]))
        elif number == GETRANDOM:
            # Before it lists a folder, Python has only seeded its hashes. Each new program's malloc takes 8 bytes.
            if self.listed and (is_interpreter or arguments[1:3] != [8, os.GRND_NONBLOCK]):
                self._awaited.add(tracee.pid)
        elif number == MMAP:
            if is_interpreter:
                self._awaited.add(tracee.pid)
        else:
            self._see_path(tracee, number, arguments)

    def _see_path(self, tracee: Tracee, number: int, arguments: list[int]) -> None:
        index = 1 if number in MAKING_SECOND else (LOOKING | MAKING)[number]
        path = tracee.read_path(arguments[index])
        if not path:
            return
        if not path.startswith("/"):
            folder = ctypes.c_int(arguments[index - 1]).value if index and number not in MAKING_SECOND else AT_FDCWD
            path = os.path.join(tracee.path_of(None if folder == AT_FDCWD else folder), path)
        opens = number in (OPEN, OPENAT)
        if number in LOOKING:
            writes = opens and arguments[index + 1] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) != 0
        else:
            writes = not os.path.isdir(path)
        if is_bytecode_cache(path):
            if writes:  # That would change the times of the package's folder.
                tracee.answer_call(-errno.EROFS)
            return
        self.looked_at[path] = None
        if writes:
            self.written.add(path)
        if opens and os.path.normpath(path) in RANDOM_FILES:
            self._readers.add(tracee.pid)

    def see_result(self, tracee: Tracee) -> None:
        result = tracee.result()
        if result == -errno.ENOSYS:
            return  # The call is only beginning.
        self._awaited.discard(tracee.pid)
        number, arguments = tracee.present_call()
        if number == GETRANDOM and result > 0 and self.listed:
            self._note_draw(tracee.read(arguments[0], result))
        elif number == MMAP and result > 0 and arguments[2] & mmap.PROT_EXEC and not arguments[3] & mmap.MAP_ANONYMOUS:
            self._traps.see_code(tracee, tracee.path_of(arguments[4]), result, arguments[1], arguments[5])
        elif number == READ and result > 0 and tracee.path_of(arguments[0]) in RANDOM_FILES:
            self._note_draw(tracee.read(arguments[1], result))
        elif number == CLOSE and not any(map(RANDOM_FILES.__contains__, tracee.open_paths())):
            self._readers.discard(tracee.pid)

    def _note_draw(self, draw: bytes) -> None:
        self.draw_count += 1
        with self._draws.open("a") as file:
            print(draw[:4096].hex(), file=file)
