"""Lets a job skip Py_FinalizeEx. An exit function cannot do that, since only Python's C code knows the exit status."""

from __future__ import annotations

import ctypes

from entomb_fingerprint import BYTES

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable

PAGE, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS = 4096, 7, 0x22
JUMP_SIZE = 12

api = ctypes.PyDLL(None)
api.mmap.restype = ctypes.c_void_p


def assemble(*parts: str | bytes) -> bytes:
    return b"".join(bytes.fromhex(part) if isinstance(part, str) else part for part in parts)


def write(address: int, code: bytes) -> None:
    BYTES[address : address + len(code)] = code


class Detour:
    """Makes Py_FinalizeEx call `instead` first, and return what that returns.

    It goes on as usual after None or any failure, and where the compiler has inlined it.
    """

    def __init__(self, instead: Callable[[], int | None]) -> None:
        self._instead = instead
        self._entry = ctypes.cast(api.Py_FinalizeEx, ctypes.c_void_p)
        self._callback = ctypes.PYFUNCTYPE(None)(self._ask)
        original = ctypes.string_at(self._entry, JUMP_SIZE)
        code = assemble(
            *("48b9", bytes(self._entry)),  # movabs $entry, %rcx
            *("48b8", original[:8], "488901"),  # movabs $..., %rax; mov %rax, (%rcx)
            *("c74108", original[8:]),  # movl $..., 8(%rcx)
            *("48b8", bytes(ctypes.cast(self._callback, ctypes.c_void_p))),  # movabs $callback, %rax
            "51 ffd0 59 ffe1",  # push %rcx; call *%rax; pop %rcx; jmp *%rcx
        )
        page = ctypes.c_void_p(api.mmap(None, PAGE, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS, -1, ctypes.c_long(0)))
        ctypes.memmove(page, code, len(code))
        self._jump = assemble("48b8", bytes(page), "ffe0")  # movabs $page, %rax; jmp *%rax
        self._returns = {0: assemble("31c0 c3"), -1: assemble("83c8ff c3")}  # xor %eax, %eax, or: or $-1, %eax; ret
        # The destructors of C++ libraries run later, and ask these whether they may still use Python.
        finalizing = api.Py_IsFinalizing if hasattr(api, "Py_IsFinalizing") else api._Py_IsFinalizing
        self._answers = [
            (ctypes.cast(api.Py_IsInitialized, ctypes.c_void_p), self._returns[0]),
            (ctypes.cast(finalizing, ctypes.c_void_p), assemble("6a01 58 c3")),  # push $1; pop %rax; ret
        ]

    def open(self) -> None:
        """It opens single pages, since the dump takes the whole of a mapping that has been changed."""
        entries = [entry.value or 0 for entry in (self._entry, *(entry for entry, _ in self._answers))]
        spans = [(entry // PAGE * PAGE, entry % PAGE + JUMP_SIZE) for entry in entries]
        if all(api.mprotect(ctypes.c_void_p(page), size, READ_WRITE_EXECUTE) == 0 for page, size in spans):
            write(self._entry.value or 0, self._jump)

    def _ask(self) -> None:
        status = self._instead()
        if status is not None:
            for entry, code in [*self._answers, (self._entry, self._returns[status])]:
                write(entry.value or 0, code)
