"""Changes which program the interpreter is about to run."""

import ctypes
import os
import sys

WORD = ctypes.sizeof(ctypes.c_void_p)
PLACEHOLDER = "raise SystemExit('entomb: the hook did not run')\n"  # As in ../freezer/interpreter.py.
CONFIG_WORDS = 64

api = ctypes.PyDLL(None)
api._Py_GetConfig.restype = ctypes.c_void_p
decode = api.Py_DecodeLocale
decode.restype = ctypes.c_void_p


def absolute(path: bytes) -> bytes:
    if path == b"." and sys.hexversion >= 0x030B0000:
        return os.getcwdb()
    return path if path.startswith(b"/") else os.getcwdb() + b"/" + path


class Program:
    """The members of the interpreter's PyConfig that name its program.

    Their offsets differ between versions, so they are found by their present values. In every version, run_module
    and run_filename follow run_command.
    """

    def __init__(self) -> None:
        config = api._Py_GetConfig()
        places = [config + index * WORD for index in range(CONFIG_WORDS)]
        # Unlike a pointer, the file does not crash on a word that is no address.
        with open("/proc/self/mem", "rb", buffering=0) as memory:

            def read(address: int, size: int) -> bytes:
                try:
                    return os.pread(memory.fileno(), size, address)
                except (OSError, OverflowError):
                    return b""

            def follow(place: int) -> int:
                return int.from_bytes(read(place, WORD), "little")

            def find(candidates: list[int], text: str) -> int:
                wide = (text + "\0").encode("utf-32-le")
                (found,) = {place for place in candidates if read(follow(place), len(wide)) == wide}
                return found

            self._what_to_run = (ctypes.c_void_p * 3).from_address(find(places, PLACEHOLDER))
            self._first_argument = ctypes.c_void_p.from_address(find([follow(place) for place in places], "-c"))

    def replace(self, words: list[bytes]) -> str:
        """`words` follow the interpreter's options: `-c CODE`, `-m MODULE` or `FILE`, and then the arguments.

        Returns the file's path as Python has it, if there is one."""
        path = b""
        if words[0] == b"-c":
            what = [decode(words.pop(1) + b"\n", None), None, None]
        elif words[0] == b"-m":
            what = [None, decode(words.pop(1), None), None]
        else:
            path = absolute(words[0])
            what = [None, None, decode(path, None)]
        self._what_to_run[:] = what
        self._first_argument.value = decode(words[0], None)  # sys.path[0] follows from it.
        sys.argv[:] = map(os.fsdecode, words)
        return os.fsdecode(path)
