"""Sees what native libraries take without a system call: the time, entropy from the processor, and variables.

Breakpoints stop the interpreter in the functions that give those, and the kernel stops it at each RDTSC.
"""

import ctypes
import functools
import mmap
import os
import re
import signal
import struct
from collections.abc import Callable
from pathlib import Path

from failures import ColdError
from regions import PAGE, Region, read_regions
from tracee import Tracee, libc

BREAKPOINT = b"\xcc"
MADVISE, PRCTL, PR_SET_TSC, PR_TSC_ENABLE, PR_TSC_SIGSEGV = 28, 157, 26, 1, 2
CLOCKS = ("gettimeofday", "time", "timespec_get", "clock")  # And clock_gettime.
# Python's own code, and the libraries that the hook needs or whose seeds it accounts for.
PYTHONS_OWN = re.compile(r"/lib-dynload/|/(libpython3|libc[.-]|ld-|lib(ffi|crypto|ssl)[.-])[^/]*$")
# OpenMP's runtimes read the clock to time their threads' waits.
THREAD_POOL = re.compile(r"lib(g|i|)omp")
# RDRAND or RDSEED, as in std::random_device, and then the start of an instruction that takes its result.
ASKS_PROCESSOR = re.compile(rb"\x0f\xc7[\xf0-\xfb](?:[\x40-\x4f]?\x89|[\x72\x73\xc3]|\x0f[\x42\x43\x82\x83\x92\x93])")
RDTSC, RDTSCP = b"\x0f\x31", b"\x0f\x01\xf9"
CLOCK_CALL = bytes.fromhex("b8e4000000 0f05 c3")  # mov $SYS_clock_gettime, %eax; syscall; ret


def trap_the_counter() -> None:
    """For the process that is about to become the interpreter. The setting is no part of the dump."""
    if libc.prctl(PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def counter_reader() -> Callable[[], int]:
    code = bytes.fromhex("0f31 48c1e220 4809d0 c3")  # rdtsc; shl $32, %rdx; or %rdx, %rax; ret
    page = mmap.mmap(-1, PAGE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code)
    start = ctypes.c_char.from_buffer(page)
    return ctypes.cast(ctypes.pointer(start), ctypes.CFUNCTYPE(ctypes.c_uint64))


def check_of_caller(python: Region) -> bytes:
    """Code that jumps over the next byte if its function was called from that region."""
    return struct.pack(
        "<6sQ5sI2s",
        bytes.fromhex("488b0424 48b9"),  # mov (%rsp), %rax; movabs $start, %rcx
        python.start,
        bytes.fromhex("4829c8 483d"),  # sub %rcx, %rax; cmp $size, %rax
        python.end - python.start,
        bytes.fromhex("7201"),  # jb .+3
    )


def random_instructions(file: str, start: int, end: int) -> list[int]:
    """Their offsets. In a very large library, the same bytes can end the distance of a jump, which must stay whole."""
    with open(file, "rb") as library, mmap.mmap(library.fileno(), 0, prot=mmap.PROT_READ) as code:
        places = [found.start() for found in ASKS_PROCESSOR.finditer(code, max(start, 1), end)]
        return [place for place in places if -struct.unpack_from("<i", code, place - 1)[0] > len(code)]


class Functions:
    """Finds functions in the interpreter. This process has the same files loaded, which spares parsing them."""

    def __init__(self, pid: int) -> None:
        self._own = list(read_regions(os.getpid()))
        self._code = [region for region in read_regions(pid) if region.protection & mmap.PROT_EXEC]

    def find(self, function: object) -> tuple[Region, int]:
        """Returns its region and its address."""
        own_address = ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
        own = next(region for region in self._own if region.start <= own_address < region.end)
        offset = own_address - own.start + own.offset
        for region in self._code:
            if region.name == own.name and 0 <= offset - region.offset < region.end - region.start:
                return region, region.start + offset - region.offset
        raise ColdError("the interpreter has other libraries than its freezer")


class Traps:
    def __init__(self, pid: int, variables: Path) -> None:
        """Each variable that a library reads becomes a line of `variables`, for the hook."""
        self._pid = pid
        self._variables = variables
        self._covered: dict[int, bytes] = {}  # By address, what was there.
        self._breakpoints: dict[int, str] = {}  # By address, the function.
        self._libraries: list[tuple[range, str]] = []  # The code that is not Python's own.
        variables.write_bytes(b"")

    def _cover(self, tracee: Tracee, address: int, code: bytes) -> None:
        self._covered.setdefault(address, tracee.read(address, len(code)))
        tracee.write(address, code)

    def _set_breakpoint(self, tracee: Tracee, address: int, function: str) -> None:
        self._breakpoints[address] = function
        self._cover(tracee, address, BREAKPOINT)

    def set_in_libc(self, tracee: Tracee) -> None:
        functions = Functions(tracee.pid)
        for name in ("getenv", *CLOCKS):
            self._set_breakpoint(tracee, functions.find(libc[name])[1], name)
        # Python calls this one many times for each import, so it is replaced by code that stops only for other callers.
        check = check_of_caller(functions.find(ctypes.pythonapi.Py_Initialize)[0])
        _, address = functions.find(libc.clock_gettime)
        self._cover(tracee, address, check + BREAKPOINT + CLOCK_CALL)
        self._breakpoints[address + len(check)] = "clock_gettime"

    def see_code(self, tracee: Tracee, file: str, address: int, size: int, offset: int) -> None:
        """For each executable mapping of a file, as it is made."""
        if PYTHONS_OWN.search(file):
            return
        name = os.path.basename(file)
        self._libraries.append((range(address, address + size), name))
        if os.path.isfile(file):
            for place in random_instructions(file, offset, offset + size):
                self._set_breakpoint(tracee, address + place - offset, "RDRAND")

    def see_signal(self, tracee: Tracee, number: int) -> int:
        """Returns the signal that the thread is to get, which is 0 after one of the traps."""
        registers = tracee.registers()
        if number == signal.SIGSEGV and self._see_counter(tracee, registers):
            return 0
        address = registers["rip"] - len(BREAKPOINT)
        if number != signal.SIGTRAP or address not in self._breakpoints:
            return number
        self._see_call(tracee, self._breakpoints[address], registers)
        if address not in self._covered:
            return 0  # This breakpoint has replaced no instruction.
        tracee.set_registers(registers | {"rip": address})
        tracee.write(address, self._covered[address])
        stop = tracee.step()
        tracee.write(address, BREAKPOINT)
        return 0 if stop == signal.SIGTRAP else stop

    def _see_call(self, tracee: Tracee, function: str, registers: dict[str, int]) -> None:
        if function == "RDRAND":
            raise ColdError(f"{self._library_at(registers['rip'])} takes random numbers from the processor")
        caller = self._library_at(int.from_bytes(tracee.read(registers["rsp"], 8), "little"))
        if caller is None:
            return
        if function == "getenv":
            with self._variables.open("a") as file:
                print(os.fsencode(tracee.read_path(registers["rdi"])).hex(), file=file)
        elif not THREAD_POOL.match(caller):
            raise ColdError(f"{caller} reads the clock as the modules are imported")

    def _see_counter(self, tracee: Tracee, registers: dict[str, int]) -> bool:
        """If the thread has stopped at an instruction that reads the processor's time, it does the work of that."""
        try:
            instruction = next(filter(tracee.read(registers["rip"], 3).startswith, (RDTSC, RDTSCP)))
        except (OSError, OverflowError, StopIteration):
            return False
        # The idle threads of numerical libraries count how long they have spun, and are gone by the fork.
        library = self._library_at(registers["rip"])
        if library and tracee.pid == self._pid and not THREAD_POOL.match(library):
            raise ColdError(f"{library} reads the processor's clock as the modules are imported")
        high, low = divmod(counter_reader()(), 1 << 32)
        results = {"rax": low, "rdx": high, "rip": registers["rip"] + len(instruction)}
        tracee.set_registers(registers | results | ({"rcx": 0} if instruction == RDTSCP else {}))
        return True

    def _library_at(self, address: int) -> "str | None":
        return next((name for code, name in reversed(self._libraries) if address in code), None)

    def remove(self, fork: Tracee) -> None:
        """Dropping the changed pages brings back the files' own, so that the libraries stay out of the dump."""
        for address, code in self._covered.items():
            fork.call(MADVISE, address // PAGE * PAGE, address % PAGE + len(code), mmap.MADV_DONTNEED)
        fork.call(PRCTL, PR_SET_TSC, PR_TSC_ENABLE)
