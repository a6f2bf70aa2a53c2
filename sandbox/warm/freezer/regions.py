"""A frozen process's memory, and how each part of it is best brought back."""

import itertools
import mmap
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracee import Tracee

PAGE = mmap.PAGESIZE
PRESENT_OR_SWAPPED = 3 << 62
SWAPPED_IN_TOP_BYTE = re.compile(rb"[\x40-\x7f]")


class Region(NamedTuple):
    start: int
    end: int
    protection: int
    is_shared: bool
    offset: int
    inode: int
    name: str
    is_written: bool  # It has pages of its own.
    flags: list[str]  # As in VmFlags.

    def is_kernels(self) -> bool:
        return self.name.startswith(("[vdso", "[vvar"))


class Run(NamedTuple):
    start: int
    end: int
    is_pools: bool


def read_regions(pid: int) -> Iterator[Region]:
    fields: dict[str, list[str]] = {}
    heading: list[str] = []
    for line in os.fsdecode(Path(f"/proc/{pid}/smaps").read_bytes()).split("\n")[:-1]:
        label, *values = line.split()
        if label.endswith(":"):
            fields[label] = values
        else:
            heading = [*line.split(None, 5), ""]
        if label == "VmFlags:" and heading[5] != "[vsyscall]":
            start, end = (int(address, 16) for address in heading[0].split("-"))
            bits = zip(heading[1], (mmap.PROT_READ, mmap.PROT_WRITE, mmap.PROT_EXEC))
            yield Region(
                start,
                end,
                protection=sum(bit for letter, bit in bits if letter != "-"),
                is_shared=heading[1].endswith("s"),
                offset=int(heading[2], 16),
                inode=int(heading[4]),
                name=heading[5],
                is_written=fields["Anonymous:"][0] != "0" or fields["Swap:"][0] != "0",
                flags=values,
            )


def pool_size(fork: Tracee, address: int) -> int:
    """The size of the pool of Python's small objects that begins at this page, or 0.

    A pool's header ends with its class of sizes, the offset of its next block, and that of its last. If a later
    version of Python changes that, its pools are merely copied.
    """
    size_class, _, last_offset = struct.unpack("3I", fork.read(address + 36, 12))
    size: int = last_offset + (size_class + 1) * 16
    return size if size_class < 32 and size in (4096, 16384) and address % size == 0 else 0


def page_entries(fork: Tracee, region: Region) -> bytes:
    with open(f"/proc/{fork.pid}/pagemap", "rb", buffering=0) as pagemap:
        return os.pread(pagemap.fileno(), (region.end - region.start) // PAGE * 8, region.start // PAGE * 8)


def guard_pages(fork: Tracee, region: Region) -> set[int]:
    """The pages of MADV_GUARD_INSTALL. They are listed as swapped, but cannot be read."""
    if region.protection == 0 and not region.is_written and "gu" not in region.flags:
        return set()  # It only reserves addresses, perhaps terabytes of them.
    guards = set()
    for swapped in SWAPPED_IN_TOP_BYTE.finditer(page_entries(fork, region)[7::8]):
        address = region.start + swapped.start() * PAGE
        try:
            fork.read(address, 1)
        except OSError:
            guards.add(address)
    return guards


def used_runs(fork: Tracee, region: Region, guards: set[int]) -> Iterator[Run]:
    """The parts of an anonymous region that were ever touched."""
    entries = page_entries(fork, region)
    kinds = []
    pool_end = 0
    for address, entry in zip(range(region.start, region.end, PAGE), memoryview(entries).cast("Q")):
        is_used = entry & PRESENT_OR_SWAPPED != 0 and address not in guards
        if is_used and address >= pool_end:
            pool_end = address + pool_size(fork, address)
        kinds.append("pool" if address < pool_end else "other" if is_used else None)
    address = region.start
    for kind, pages in itertools.groupby(kinds):
        start, address = address, address + PAGE * len(list(pages))
        if kind is not None:
            yield Run(start, address, is_pools=kind == "pool")
