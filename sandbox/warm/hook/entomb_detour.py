"""Lets a job skip Py_FinalizeEx. An exit function cannot do that, since only Python's C code knows the exit status."""

from __future__ import annotations

import ctypes

TYPE_CHECKING = False  # Importing typing for this would load it into every template.
if TYPE_CHECKING:
    from collections.abc import Callable

PAGE, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS = 4096, 7, 0x22
JUMP_SIZE = 12

api = ctypes.PyDLL(None)
api.mmap.restype = ctypes.c_void_p


def assemble(*parts: str | bytes) -> bytes:
    return b"".join(bytes.fromhex(part) if isinstance(part, str) else part for part in parts)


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
        offset = (self._entry.value or 0) % PAGE
        self._pages = ctypes.c_void_p((self._entry.value or 0) - offset), offset + JUMP_SIZE
        self._protect = api.mprotect

    def open(self) -> None:
        """For a job. In the template, it would take all of Python's code into the image."""
        if self._protect(*self._pages, READ_WRITE_EXECUTE) == 0:
            ctypes.memmove(self._entry, self._jump, JUMP_SIZE)

    def _ask(self) -> None:
        status = self._instead()
        if status is not None:
            ctypes.memmove(self._entry, self._returns[status], len(self._returns[status]))
