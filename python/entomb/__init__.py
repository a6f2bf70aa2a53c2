"""Run untrusted commands in disposable sandboxes.

    result = entomb.run(["echo", "hi"])

    async with entomb.Supervisor() as supervisor:
        result = await supervisor.run(["make", "test"], repo=".", collect=["out/**"])

    with entomb.open(repo=".") as box:
        box.run(["make"])
        result = box.run(["make", "test"])

The adapters `entomb.graph`, `entomb.workers` and `entomb.ray` each need the extra of that name.
"""

from ._activity import Activity
from ._blocking import run
from ._blocking_sandbox import BlockingSandbox
from ._blocking_sandbox import open as open  # Not in __all__, where it would hide the built-in.
from ._builds import BuildError, BuildStep
from ._errors import EntombError, SupervisorError
from ._images import Image
from ._job import Job
from ._output import Chunk, Output
from ._request import Request
from ._request_types import Cache, Input, Limits, Mount, Network, Repo, Terminal, Volume, Warm
from ._result import Result
from ._result_types import Artifact, Denial, Failure, MissedSpeedup, Skipped, Traffic, Usage
from ._sandbox import Sandbox
from ._supervisor import Supervisor

__all__ = [
    "Activity",
    "Artifact",
    "BlockingSandbox",
    "BuildError",
    "BuildStep",
    "Cache",
    "Chunk",
    "Denial",
    "EntombError",
    "Failure",
    "Image",
    "Input",
    "Job",
    "Limits",
    "MissedSpeedup",
    "Mount",
    "Network",
    "Output",
    "Repo",
    "Request",
    "Result",
    "Sandbox",
    "Skipped",
    "Supervisor",
    "SupervisorError",
    "Terminal",
    "Traffic",
    "Usage",
    "Volume",
    "Warm",
    "run",
]
