"""What a thawed interpreter does to become one job's."""

from __future__ import annotations

import os
import sys
import time

from entomb_program import Program
from entomb_recorder import attributes_of
from entomb_text import END_OF_ARCHIVE, may_change_an_import

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from entomb_generators import Entropy
    from entomb_search import Search

# As in ../thaw/plan.hpp and sandbox/wire/warm.hpp.
NOTE_FD = 4
FAILED, CHANGES_IMPORTS, SHADOWED = 4, 5, 6

TOOLS = os.path.dirname(os.path.dirname(__file__))
PIECE_SIZE = 1 << 16


def reopen_stdin() -> None:
    """The old objects remember whether the template's stdin could seek."""
    buffer = open(0, "rb", closefd=False)  # noqa: SIM115
    buffer.raw.name = "<stdin>"  # type: ignore[attr-defined]
    text = sys.__stdin__
    assert text is not None
    type(text).__init__(text, buffer, text.encoding, text.errors, "\n", text.line_buffering, text.write_through)


def read_arguments() -> list[bytes]:
    fd = os.open("/proc/self/cmdline", os.O_RDONLY)
    text = b""
    while piece := os.read(fd, PIECE_SIZE):
        text += piece
    os.close(fd)
    return text.split(b"\0")[:-1]


def device_of_stdin() -> int:
    """0 unless it is a device."""
    return os.fstat(0).st_rdev


def look_at(program: str) -> tuple[str, bool]:
    """Returns what Python will put at the head of sys.path, and whether the program is a file but no zip archive."""
    if program in ("-c", "-m"):
        return os.getcwd(), False
    if not os.path.isfile(program):
        return program if os.path.isdir(program) else os.path.dirname(os.path.realpath(program)), False
    fd = os.open(program, os.O_RDONLY)
    real_path = os.readlink(f"/proc/self/fd/{fd}")  # It costs less than realpath.
    size = os.fstat(fd).st_size
    is_plain = size <= PIECE_SIZE and END_OF_ARCHIVE not in os.read(fd, size)
    os.close(fd)
    return real_path.rpartition("/")[0] or "/", is_plain


class JobStart:
    def __init__(self, word_count: int) -> None:
        """`word_count` is that of the interpreter and its options."""
        self._word_count = word_count
        self._program = Program()
        self.has_native_library = False
        self._stdin_device = device_of_stdin()
        self._executable = os.readlink("/proc/self/exe")

    def note_modules(self, search: Search, entropy: Entropy) -> None:
        self._search, self._entropy = search, entropy
        self._threading = sys.modules.get("threading")
        self._logging = attributes_of(sys.modules.get("logging"))

    def practise(self) -> None:
        """Whatever Python caches at a first use would otherwise cost each job pages."""
        for _ in range(10):
            read_arguments()
            look_at(__file__)
            self._is_shadowed(TOOLS)

    def take_over(self) -> None:
        argv = read_arguments()
        try:
            words = argv[self._word_count :]
            folder, is_plain_file = look_at(os.fsdecode(words[0]))
            if self._is_shadowed(folder):
                self._start_cold(argv, SHADOWED)
            if self.has_native_library and may_change_an_import(words, folder):
                self._start_cold(argv, CHANGES_IMPORTS)
            path = self._program.replace(words)
            if is_plain_file:
                sys.path_importer_cache[path] = None  # Python would find that out by trying each of its hooks.
            if hasattr(sys, "orig_argv"):
                sys.orig_argv[:] = map(os.fsdecode, argv)
            if not self._stdin_device or device_of_stdin() != self._stdin_device:
                reopen_stdin()
            self._renew_identity()
        except Exception:
            self._start_cold(argv, FAILED)
        os.close(NOTE_FD)

    def _is_shadowed(self, folder: str) -> bool:
        return self._search.could_differ([folder, *sys.path], self._search.names) or self._search.has_new_settings()

    def _renew_identity(self) -> None:
        self._entropy.renew()
        if self._threading is not None:
            self._threading.main_thread()._set_native_id()
        if "_startTime" in self._logging:
            self._logging["_startTime"] = time.time_ns() if sys.hexversion >= 0x030D0000 else time.time()

    def _start_cold(self, argv: list[bytes], reason: int) -> None:
        os.write(NOTE_FD, reason.to_bytes(8, "little"))
        with open("/proc/self/environ", "rb") as file:
            pairs = [entry.partition(b"=") for entry in file.read().split(b"\0")[:-1]]
        os.execve(self._executable, argv, {name: value for name, _, value in pairs})
