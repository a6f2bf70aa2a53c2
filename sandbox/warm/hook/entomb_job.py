"""What a thawed interpreter does to become one job's."""

from __future__ import annotations

import os
import sys
import time

from entomb_modules import is_native_library
from entomb_program import Program
from entomb_recorder import attributes_of

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from entomb_generators import Entropy
    from entomb_search import Search

# As in ../thaw/plan.hpp and sandbox/wire/warm.hpp.
NOTE_FD = 4
FAILED, SETS_VARIABLES, SHADOWED = 4, 5, 6

END_OF_ARCHIVE = b"PK\x05\x06"


def reopen_stdin() -> None:
    """The old objects remember whether the template's stdin could seek."""
    buffer = open(0, "rb", closefd=False)  # noqa: SIM115
    buffer.raw.name = "<stdin>"  # type: ignore[attr-defined]
    text = sys.__stdin__
    assert text is not None
    type(text).__init__(text, buffer, text.encoding, text.errors, "\n", text.line_buffering, text.write_through)


def text_of(words: list[bytes]) -> bytes:
    if words[0] == b"-c":
        return words[1]
    if not os.path.isfile(words[0]):
        return b""
    with open(words[0], "rb", buffering=0) as file:
        return file.readall()


def sets_variable_before_import(text: bytes) -> bool:
    """A guess from the program's text, which errs towards yes."""
    before = text.rpartition(b"import")[0]
    uses = [rest.partition(b"\n")[0] for rest in before.split(b"environ")[1:]]
    return b"putenv" in before or any(sign in use for use in uses for sign in (b"=", b"setdefault", b"update", b"pop"))


def first_folder_of(program: str) -> str:
    """What Python will put at the head of sys.path."""
    if program in ("-c", "-m"):
        return os.getcwd()
    return program if os.path.isdir(program) else os.path.dirname(os.path.realpath(program))


class JobStart:
    def __init__(self, word_count: int) -> None:
        """`word_count` is that of the interpreter and its options."""
        self._word_count = word_count
        self._program = Program()
        self._executable = os.readlink("/proc/self/exe")

    def note_modules(self, search: Search, entropy: Entropy) -> None:
        self._search, self._entropy = search, entropy
        self._has_native_library = any(map(is_native_library, sys.modules.values()))
        self._threading = sys.modules.get("threading")
        self._logging = attributes_of(sys.modules.get("logging"))

    def take_over(self) -> None:
        with open("/proc/self/cmdline", "rb", buffering=0) as file:
            argv = file.readall().split(b"\0")[:-1]
        try:
            words = argv[self._word_count :]
            if reason := self._reason_to_start_cold(words):
                self._start_cold(argv, reason)
            self._program.replace(words)
            if hasattr(sys, "orig_argv"):
                sys.orig_argv[:] = map(os.fsdecode, argv)
            reopen_stdin()
            self._renew_identity()
        except Exception:
            self._start_cold(argv, FAILED)
        os.close(NOTE_FD)

    def _reason_to_start_cold(self, words: list[bytes]) -> int | None:
        path = [first_folder_of(os.fsdecode(words[0])), *sys.path]
        if self._search.could_differ(path, self._search.names) or self._search.has_new_settings():
            return SHADOWED
        if not self._has_native_library:
            return None
        text = text_of(words)
        if END_OF_ARCHIVE in text:
            return SHADOWED
        return SETS_VARIABLES if sets_variable_before_import(text) else None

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
