"""Lets the frozen fork run a small program, to learn which pages every job will change.

A thaw copies those in one go, which costs less than a fault or two for each.
"""

import contextlib
import itertools
import os
import signal
from pathlib import Path

from regions import PAGE, page_entries, read_regions
from tracee import EVENT_EXIT, WAIT_FOR_ANY, Tracee

PROGRAM = Path(__file__).parent.parent / "play" / "a"
TEXT = """def total(numbers: list) -> int:
    return sum([number for number in numbers if number != 0])
for index in range(len("ab")):
    assert total([index, 1.5]) == index + 1.5, f"{index}"
"""
DUP2, NOTE_FD = 33, 4  # As in ../thaw/plan.hpp.
PRESENT_AND_EXCLUSIVE, FROM_FILE = 1 << 63 | 1 << 56, 1 << 61
MOST_PAGES = 1024  # They count as the job's memory.


def changed_pages(fork: Tracee) -> list[int]:
    """Its parent still shares all the others."""
    return [
        region.start + index * PAGE
        for region in read_regions(fork.pid)
        if region.is_written and not region.is_shared
        for index, entry in enumerate(memoryview(page_entries(fork, region)).cast("Q"))
        if entry & (PRESENT_AND_EXCLUSIVE | FROM_FILE) == PRESENT_AND_EXCLUSIVE
    ]


def give_arguments(fork: Tracee, words: list[str]) -> bool:
    """Returns whether they fit in the place of the present ones."""
    start, end = map(int, fork.stat()[48:50])
    text = b"".join(os.fsencode(word) + b"\0" for word in words)
    if len(text) >= end - start:
        return False
    fork.write(start, text.ljust(end - start - 1, b"x"))
    return True


def run_to_end(fork: Tracee) -> bool:
    """Returns whether it is then stopped, just before it ends."""
    fork.resume()
    while True:
        task, status = os.waitpid(-1, WAIT_FOR_ANY)
        event = status >> 16
        if task == fork.pid and (event == EVENT_EXIT or not os.WIFSTOPPED(status)):
            return event == EVENT_EXIT
        if os.WIFSTOPPED(status):
            number = os.WSTOPSIG(status)
            with contextlib.suppress(ProcessLookupError):
                Tracee(task).resume(0 if event or number == signal.SIGTRAP else number)


def rehearse(fork: Tracee, words: list[str]) -> list[range]:
    """`words` are the interpreter and its options. The fork is of no use afterwards."""
    PROGRAM.parent.mkdir(exist_ok=True)
    PROGRAM.write_text(TEXT)
    if not give_arguments(fork, [*words, str(PROGRAM)]):
        return []
    for fd in 1, 2, NOTE_FD:
        fork.call(DUP2, 0, fd)  # Whatever it writes is to go nowhere.
    fork.stop_before_end()
    if not run_to_end(fork):
        return []
    pages = changed_pages(fork)
    fork.resume()
    if len(pages) > MOST_PAGES:
        return []
    runs = (list(run) for _, run in itertools.groupby(enumerate(pages), lambda pair: pair[1] - pair[0] * PAGE))
    return [range(run[0][1], run[-1][1] + PAGE) for run in runs]
