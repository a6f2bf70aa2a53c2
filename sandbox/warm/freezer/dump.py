"""Writes a frozen process as a dump: the code that thaws it, the Plan of ../thaw/plan.hpp, and then its memory."""

import mmap
import os
import struct
import time
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from regions import PAGE, Region, guard_pages, read_regions, used_runs
from rehearsal import rehearse
from sources import Sources, is_in_every_job
from tracee import REGISTER_LAYOUT, Tracee

# As in ../thaw/plan.hpp and sandbox/wire/warm.hpp.
BASE, PLAN_OFFSET, HEAD_SIZE = 0x1000_0000_0000, 16 << 10, 4 << 20
DUMP_FD, NEXT_FD = 3, 5
PLAN_SIZE, ABSENT = 1024, -2

OPEN, CLOSE, MMAP, MPROTECT, BRK, SIGACTION, PREAD, MADVISE = 2, 3, 9, 10, 12, 13, 17, 28
CLONE, SIGALTSTACK, RSEQ = 56, 131, 334
MAP_FIXED, MAP_GROWSDOWN, MAP_NORESERVE, SS_DISABLE = 0x10, 0x100, 0x4000, 2
MADV_WIPEONFORK, MADV_GUARD_INSTALL = 18, 102
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
RED_ZONE = 128
CHUNK = 16 << 20


class DumpWriter:
    """Turns a process into the system calls that rebuild it."""

    def __init__(self, file: BinaryIO, fork: Tracee) -> None:
        self.file = file
        self.fork = fork
        self.registers = fork.registers()
        self.tables = bytearray()
        self.calls: list[bytes] = []
        self.mapped_files: list[str] = []
        self.guards: set[int] = set()  # Those of the region that is being added.
        file.seek(HEAD_SIZE)

    def place(self, content: bytes) -> int:
        """Returns the address that these bytes will have during the thaw."""
        address = BASE + PLAN_OFFSET + PLAN_SIZE + len(self.tables)
        self.tables += content + bytes(8 - len(content) % 8)  # A path needs at least one NUL.
        return address

    def place_list(self, items: list[bytes]) -> bytes:
        return struct.pack("2Q", self.place(b"".join(items)), len(items))

    def call(self, *words: int) -> None:
        self.calls.append(struct.pack("7q", *words, *[0] * (7 - len(words))))

    def store(self, start: int, end: int) -> int:
        offset = self.file.tell()
        step = PAGE if self.guards else CHUNK
        for address in range(start, end, step):
            self.file.write(
                bytes(PAGE) if address in self.guards else self.fork.read(address, min(step, end - address))
            )
        return offset

    def map_from_dump(self, start: int, end: int, protection: int) -> None:
        self.call(MMAP, start, end - start, protection, mmap.MAP_PRIVATE | MAP_FIXED, DUMP_FD, self.store(start, end))

    def map_from_file(self, region: Region) -> None:
        if self.mapped_files[-1:] != [region.name]:
            if self.mapped_files:
                self.call(CLOSE, NEXT_FD)
            self.call(OPEN, self.place(os.fsencode(region.name)), os.O_RDONLY | os.O_CLOEXEC)
            self.mapped_files.append(region.name)
        flags = MAP_FIXED | (mmap.MAP_SHARED if region.is_shared else mmap.MAP_PRIVATE)
        self.call(MMAP, region.start, region.end - region.start, region.protection, flags, NEXT_FD, region.offset)

    def map_anonymous(self, region: Region) -> None:
        """Mapping from the dump is faster than copying, but unlike anonymous memory it cannot be grown by mremap, or
        zeroed by madvise. Python does neither to its pools."""
        size = region.end - region.start
        flags = MAP_FIXED | mmap.MAP_ANONYMOUS | (mmap.MAP_SHARED if region.is_shared else mmap.MAP_PRIVATE)
        flags |= MAP_GROWSDOWN * ("gd" in region.flags) | MAP_NORESERVE * ("nr" in region.flags)
        has_content = region.is_written or region.is_shared
        self.call(MMAP, region.start, size, READ_WRITE if has_content else region.protection, flags, -1)
        if "wf" in region.flags:
            self.call(MADVISE, region.start, size, MADV_WIPEONFORK)
        if not has_content:
            return
        runs: Iterable[tuple[int, int, bool]]
        if region.name == "[stack]":
            runs = [((self.registers["rsp"] - RED_ZONE) // PAGE * PAGE, region.end, False)]
        else:
            runs = (
                [(region.start, region.end, False)] if region.is_shared else used_runs(self.fork, region, self.guards)
            )
        for start, end, is_pools in runs:
            if is_pools:
                self.map_from_dump(start, end, READ_WRITE)
            else:
                self.call(PREAD, DUMP_FD, start, end - start, self.store(start, end))
        if region.protection != READ_WRITE:
            self.call(MPROTECT, region.start, size, region.protection)

    def add_region(self, region: Region) -> None:
        self.guards = guard_pages(self.fork, region)
        if region.inode != 0 and not region.is_written and is_in_every_job(region.name):
            self.map_from_file(region)
        elif region.name == "[heap]" or (region.inode != 0 and not region.is_shared):
            self.map_from_dump(region.start, region.end, region.protection)
        else:
            self.map_anonymous(region)
        for address in sorted(self.guards):
            self.call(MADVISE, address, PAGE, MADV_GUARD_INSTALL)

    def add_kernel_state(self, status: dict[str, str]) -> None:
        scratch = self.registers["rsp"] - 2 * RED_ZONE
        with_actions = int(status["SigIgn"], 16) | int(status["SigCgt"], 16)
        for number in range(1, 65):
            if with_actions >> (number - 1) & 1:
                self.fork.call(SIGACTION, number, 0, scratch, 8)
                self.call(SIGACTION, number, self.place(self.fork.read(scratch, 32)), 0, 8)
        self.fork.call(SIGALTSTACK, 0, scratch)
        if not self.fork.read(scratch + 8, 1)[0] & SS_DISABLE:
            self.call(SIGALTSTACK, self.place(self.fork.read(scratch, 24)))
        address, size, signature = self.fork.restartable_sequence()
        if address != 0:
            self.call(RSEQ, address, size, 0, signature)

    def layout(self) -> bytes:
        """A prctl_mm_map, without the places of the arguments and the environment."""
        stat = self.fork.stat()
        code_data_and_heap = [int(stat[number]) for number in (26, 27, 45, 46, 47)]
        start_stack = int(stat[28])
        vector = Path(f"/proc/{self.fork.pid}/auxv").read_bytes()
        heap_end = self.fork.call(BRK, 0)
        return struct.pack("7Q32xQIi", *code_data_and_heap, heap_end, start_stack, self.place(vector), len(vector), -1)

    def stamps(self, paths: Iterable[str], began_ns: int) -> bytes:
        stamps = []
        for path in dict.fromkeys(paths):
            if not os.path.exists(path):
                stamps.append(struct.pack("Q3q", self.place(os.fsencode(path)), ABSENT, 0, 0))
                continue
            status = os.stat(path)
            # A file that has changed since the start may have been read before that, so it is never to match.
            size = status.st_size if not began_ns <= status.st_ctime_ns <= time.time_ns() else -1
            stamps.append(
                struct.pack("Q3q", self.place(os.fsencode(path)), size, status.st_mtime_ns, status.st_ctime_ns)
            )
        return self.place_list(stamps)


def write_dump(
    path: Path, thaw: bytes, fork: Tracee, program: str, words: list[str], sources: Sources, began_ns: int
) -> None:
    with path.open("wb") as file:
        writer = DumpWriter(file, fork)
        registers = writer.registers
        blocked_signals = fork.blocked_signals()
        regions = list(read_regions(fork.pid))
        for region in regions:
            if not region.is_kernels():
                writer.add_region(region)
        lines = Path(f"/proc/{fork.pid}/status").read_text("latin-1").splitlines()
        writer.add_kernel_state({name: value for name, _, value in (line.partition(":") for line in lines)})

        files = ["/proc/self/exe", *writer.mapped_files, *sources.files]
        plan = [
            fork.float_registers(),
            REGISTER_LAYOUT.pack(*registers.values()),
            writer.layout(),
            struct.pack("Q", blocked_signals),
            struct.pack("Q", registers["r10"] if registers["orig_rax"] == CLONE else 0),
            struct.pack("Q", writer.place(os.fsencode(program))),
            struct.pack("Q", next((region.start for region in regions if region.name == "[vdso]"), 0)),
            writer.place_list(
                [struct.pack("2Q", region.start, region.end) for region in regions if region.is_kernels()]
            ),
            writer.stamps(files, began_ns),
            writer.stamps(sources.missing, began_ns),
            writer.place_list(writer.calls),
        ]
        # This comes last, since it uses the fork up.
        plan.append(writer.place_list([struct.pack("2Q", run.start, run.stop) for run in rehearse(fork, words)]))
        head = thaw.ljust(PLAN_OFFSET, b"\0") + b"".join(plan).ljust(PLAN_SIZE, b"\0") + writer.tables
        if len(head) > HEAD_SIZE:
            raise OSError("the interpreter has too many files or mappings")
        file.seek(0)
        file.write(head)
