"""How much of the host the programs of /run_code get, when the operator has not said."""

import os
import resource
from pathlib import Path

from .. import Supervisor
from ._languages import Language


def count_cores() -> int:
    return len(os.sched_getaffinity(0))


def largest_stack() -> int:
    """Never `unlimited`, under which glibc gives each thread only 2 MiB.

    Under any other limit a thread maps that much, and the kernel refuses a mapping larger than the host's memory.
    """
    hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
    mappable = _physical_bytes() // 2
    return mappable if hard == resource.RLIM_INFINITY else min(hard, mappable)


def supervisor_for_code(state: str | None, languages: dict[str, Language]) -> Supervisor:
    """It has a place for each program that the pacer starts, so it is not the one that queues `POST /jobs`."""
    supervisor = Supervisor(concurrency=max(256, 32 * count_cores()), state=state)
    # So many programs' own limits add up to more than there is. A host that needs the waiver cannot enforce a total.
    if not any("memory" in language.request(language.run, {}).get("waive", ()) for language in languages.values()):
        supervisor._flags += ["--total-memory", str(_memory_bytes() // 4 * 3)]
    return supervisor


def _physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _memory_bytes() -> int:
    """The host's, or the lowest limit of the cgroups around this process."""
    sizes = [_physical_bytes()]
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            for name in ("memory.max", "memory.limit_in_bytes"):
                file = Path(f"/sys/fs/cgroup/{controllers}{folder}", name)
                if file.exists() and (limit := file.read_text().strip()).isdecimal():
                    sizes.append(int(limit))
    return min(sizes)
