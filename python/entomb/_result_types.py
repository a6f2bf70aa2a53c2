"""A result's fields. `./dev generate` writes this file from `entomb schema result`.

For _result.py, a field's `type` is the class of its object or its items, and `optional` keeps None out of the JSON.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Self

from ._output import Output

Verdict = Literal[
    "exited",
    "signaled",
    "wall_limit",
    "cpu_limit",
    "memory_limit",
    "output_limit",
    "disk_limit",
    "cancelled",
    "refused",
    "start_failed",
    "lost",
]
ArtifactState = Literal["quarantined", "adopted", "discarded"]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why Entomb could not do its part; even a job that exited may have one."""

    code: str
    """For programs."""
    message: str
    """For people."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The time and the memory that the job took."""

    wall_ns: int = 0
    """Elapsed time, from exec on."""
    user_ns: int = 0
    """CPU time in the programs."""
    system_ns: int = 0
    """CPU time in the kernel."""
    peak_memory_bytes: int = 0
    """Of the whole tree, workspace included."""
    queue_ns: int = 0
    """Time spent waiting for a place."""
    setup_ns: int = 0
    """Time from then until exec."""
    max_rss_bytes: int = 0
    """The largest resident size of any one process."""


@dataclass(frozen=True, slots=True)
class Artifact:
    """A collected file, in quarantine."""

    id: str
    """Names the file, as its path does."""
    path: str
    """Chosen by the job; with escapes, if it is not UTF-8."""
    size: int
    """In bytes."""
    digest: str
    """'sha256:HEX' of its bytes."""
    executable: bool
    """Whether it may be run."""
    media_type: str
    """Guessed from its name."""
    state: ArtifactState
    """What has become of it."""
    raw_path: bytes = field(repr=False)
    job: str = field(repr=False)
    principal: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that matched `collect`, but was not collected."""

    path: str
    """Chosen by the job; with escapes, if it is not UTF-8."""
    reason: str
    """Why it was left out."""
    raw_path: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Traffic:
    """What the job did, or tried to do, with one network target."""

    target: str
    """HOST:PORT, or a name alone if its lookup failed."""
    allowed: bool
    """Whether the job might reach it."""
    connections: int = 0
    """Those that were denied or failed count too."""
    sent: int = 0
    """In bytes."""
    received: int = 0
    """In bytes."""
    reason: str | None = field(default=None, metadata={"optional": True})
    """Why it was denied, or why a connection last failed."""
    fetch: bool = False
    """It was the fetch of the repository or image that asked."""


@dataclass(frozen=True, slots=True)
class Denial:
    """Something that the sandbox kept from the job."""

    kind: Literal["path", "call", "network"]
    """What `what` is."""
    what: str
    """The path, the system call or the target."""
    count: int
    """How often the job tried."""
    fix: str
    """A flag that would allow it, or why there is none."""


@dataclass(frozen=True, slots=True)
class MissedSpeedup:
    """A way to start or run faster that the job could not have."""

    _: KW_ONLY
    name: str
    """Which one."""
    reason: str
    """What in the request ruled it out."""


@dataclass(frozen=True, slots=True)
class ResultFields:
    """How a job, an open sandbox or a command ended; later releases may add fields."""

    _: KW_ONLY
    id: str
    """The job's."""
    verdict: Verdict
    """How the job ended."""
    exit_code: int | None = None
    """If the command exited."""
    signal: str | None = None
    """The one that ended the command, such as SIGABRT."""
    error: Failure | None = field(default=None, metadata={"type": Failure})
    """Why Entomb could not do its part; even a job that exited may have one."""
    stdout: Output = field(default_factory=Output, metadata={"type": Output})
    """Standard output."""
    stderr: Output = field(default_factory=Output, metadata={"type": Output})
    """Standard error."""
    usage: Usage = field(default_factory=Usage, metadata={"type": Usage})
    """The time and the memory that the job took."""
    key: str | None = None
    """The request's."""
    principal: str | None = None
    """The job's owner."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The request's."""
    request_digest: str | None = None
    """Of the request in canonical form."""
    started_ns: int | None = field(default=None, metadata={"optional": True})
    """When the command started, since 1970, if it did."""
    ended_ns: int | None = field(default=None, metadata={"optional": True})
    """When it ended."""
    limits_hit: tuple[str, ...] = ()
    """The limits that the job met, such as memory."""
    enforced: tuple[str, ...] = ()
    """The controls that held."""
    waived: tuple[str, ...] = ()
    """The controls that the job ran without."""
    warnings: tuple[str, ...] = ()
    """Sentences for the user."""
    commit: str | None = None
    """The one that was checked out."""
    image: str | None = field(default=None, metadata={"optional": True})
    """The digest of the stored image that the job ran on."""
    artifacts: tuple[Artifact, ...] = field(default=(), metadata={"type": Artifact})
    """The collected files."""
    skipped: tuple[Skipped, ...] = field(default=(), metadata={"type": Skipped})
    """The files that could not be collected."""
    network: tuple[Traffic, ...] = field(default=(), metadata={"type": Traffic})
    """Each target that the job asked for."""
    denied: tuple[Denial, ...] | None = field(default=None, metadata={"type": Denial, "optional": True})
    """With `explain`; the likeliest cause of a failure comes first."""
    missed_speedups: tuple[MissedSpeedup, ...] | None = field(
        default=None, metadata={"type": MissedSpeedup, "optional": True}
    )
    """With `explain`."""
    ended_first: Literal["job", "partner"] | None = field(default=None, metadata={"optional": True})
    """With a partner: the side that did."""
    partner: Self | None = field(default=None, metadata={"optional": True})
    """The partner's result."""
