"""Docker sets no limit unless asked, and Entomb always has one. All but `pids` are beyond what a host gives."""

import os
from dataclasses import asdict, replace

from .. import Limits
from .._ceilings import DOCKERS_LINGER

UNBOUNDED = Limits(
    wall="7d",
    memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    on_memory_limit="kill_process",
    pids=8192,  # A fork bomb must not take all of the host's.
    disk=1 << 44,
    files=1 << 30,
    connections=4096,
    traffic=1 << 50,
)


def of_sandbox(given: Limits) -> Limits:
    chosen = {name: value for name, value in asdict(given).items() if value is not None}
    return replace(replace(UNBOUNDED, idle=UNBOUNDED.wall, linger=DOCKERS_LINGER), **chosen)
