"""Writes a linker script that puts together the code which a cold `entomb run` executes.

Usage: startup_order.py PROGRAM SCRIPT, with the linker's map of PROGRAM in PROGRAM.map.
"""

import bisect
import ctypes
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RUNS = [["--", "true"], ["--memory", "64M", "--wall", "5s", "--env", "A=1", "--", "echo", "hi"]]

# From <sys/ptrace.h> and <sys/wait.h>.
TRACEME, SINGLESTEP, DETACH, SETOPTIONS = 0, 9, 17, 0x4200
TRACE_VFORK, TRACE_CLONE, TRACE_EXEC = 0x4, 0x8, 0x10
EVENT_EXEC = 4
WAIT_ALL = 0x40000000

libc = ctypes.CDLL(None)


class Section(NamedTuple):
    address: int
    name: str
    file: str


def ptrace(request: int, task: int = 0, data: int = 0) -> None:
    libc.ptrace(request, task, None, ctypes.c_long(data))


def code_sections(link_map: str) -> list[Section]:
    placed = link_map.partition("Linker script and memory map")[2]
    return sorted(
        Section(int(address, 16), name, Path(path).name.replace("(", ":").removesuffix(")"))
        for name, address, size, path in re.findall(r"^ (\.text\S*)\s+0x(\w+)\s+0x(\w+) (\S+)", placed, re.MULTILINE)
        if int(size, 16) > 0
    )


def executed_offsets(argv: list[str]) -> Iterator[int]:
    """Steps through the program, its threads, and its children until they execute another."""
    program = os.fork()
    if program == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        ptrace(TRACEME)
        os.execv(argv[0], argv)
    os.waitpid(program, 0)
    ptrace(SETOPTIONS, program, TRACE_VFORK | TRACE_CLONE | TRACE_EXEC)
    mappings = Path(f"/proc/{program}/maps").read_text().splitlines()
    addresses = [line.split()[0].split("-") for line in mappings if line.endswith(argv[0])]
    start, end = int(addresses[0][0], 16), int(addresses[-1][1], 16)
    ptrace(SINGLESTEP, program)
    while True:
        task, status = os.waitpid(-1, WAIT_ALL)
        if status >> 16 == EVENT_EXEC:
            ptrace(DETACH, task)
        elif os.WIFSTOPPED(status):
            counter = int(Path(f"/proc/{task}/syscall").read_bytes().split()[-1], 16)
            if start <= counter < end:
                yield counter - start
            stop = os.WSTOPSIG(status)
            ptrace(SINGLESTEP, task, 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop)
        elif task == program:
            if status != 0:
                sys.exit(f"{' '.join(argv)} failed")
            return


def placed_before(section: str, patterns: list[str]) -> str:
    return "\n".join([f"SECTIONS {{ {section}.cold_run : {{", *patterns, f"}} }} INSERT BEFORE {section};\n"])


def main(program: Path, script: Path) -> None:
    sections = code_sections(program.with_suffix(".map").read_text())
    offsets = {offset for run in RUNS for offset in executed_offsets([str(program), "run", *run])}
    places = {bisect.bisect(sections, offset, key=lambda section: section.address) for offset in offsets}
    executed = [sections[place - 1] for place in places if place > 0]
    # A function's own section goes by its name alone, since a template's can come from any file.
    code = sorted({f"*{'' if '._' in section.name else section.file}({section.name})" for section in executed})
    # Which constants are read is not known, so those of every file that ran come along. Not libm's: it only starts up.
    files = sorted({section.file for section in executed if not section.file.startswith("libm")})
    script.write_text(
        "/* Written by ./dev order. An entry that matches nothing is ignored. */\n"
        + placed_before(".text", code)
        + placed_before(".rodata", [f"*{file}(.rodata .rodata.*)" for file in files])
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
