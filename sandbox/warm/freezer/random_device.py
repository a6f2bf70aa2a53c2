"""Sets a trap in C++'s std::random_device, which asks the processor for entropy and makes no system call."""

import ctypes
import os

from regions import read_regions
from tracee import Tracee

FUNCTION = "_ZNSt13random_device9_M_getvalEv"
TRAP = b"\xcc"


def offset_in(library: str) -> int:
    """That of the function in the file. Loading the library here spares parsing it."""
    address = ctypes.cast(ctypes.CDLL(library)[FUNCTION], ctypes.c_void_p).value or 0
    region = next(region for region in read_regions(os.getpid()) if region.start <= address < region.end)
    return address - region.start + region.offset


class RandomDevice:
    def __init__(self) -> None:
        self._covered: dict[int, bytes] = {}  # By address, what the traps have replaced.

    def see_code(self, tracee: Tracee, file: str, address: int, size: int, offset: int) -> None:
        """For each executable mapping of a file, as it is made."""
        if not os.path.basename(file).startswith("libstdc++"):
            return
        place = address + offset_in(file) - offset
        if address <= place < address + size:
            self._covered[place] = tracee.read(place, len(TRAP))
            tracee.write(place, TRAP)

    def was_called(self, tracee: Tracee) -> bool:
        return tracee.registers()["rip"] - len(TRAP) in self._covered

    def remove_traps(self, fork: Tracee) -> None:
        for place, code in self._covered.items():
            fork.write(place, code)
