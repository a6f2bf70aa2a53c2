"""A request's fields. `./dev generate` writes this file from `entomb schema request`.

A field's `type` is the title of its schema, by which _request.py picks how to write it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypedDict

from ._aliases import Duration, HostPath, Size, Stdin
from ._result_types import Artifact

Control = Literal["memory", "pids", "cpu", "workspace", "files", "users", "cpus"]


@dataclass(frozen=True)
class Input:
    """A file or folder to copy into the workspace, from exactly one source."""

    to: str | None = None
    """Where it lands; a host path or an artifact has its base name."""
    _: KW_ONLY
    text: str | None = field(default=None, repr=False)
    """The bytes, if they are UTF-8."""
    path: HostPath | None = field(default=None, metadata={"type": "HostPath"})
    """A path on the host."""
    artifact: Artifact | None = None
    executable: bool | None = None
    """Whether the file may be run."""
    digest: str | None = None
    """The 'sha256:HEX' that the file must have."""
    exclude: Sequence[str] = ()
    """Leave these out of the folder."""
    data: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Mount:
    """A host path, shown at that same path unless `to` is given."""

    path: HostPath = field(metadata={"type": "HostPath", "name": "from"})
    to: str | None = None
    """Where the job sees it; a relative path is in the workspace."""


@dataclass(frozen=True)
class Repo:
    """A git repository to check out into the workspace."""

    url: HostPath = field(metadata={"type": "RepoUrl"})
    """Check this git repository out into the workspace."""
    ref: str | None = None
    """Its branch, tag or commit (HEAD)."""
    _: KW_ONLY
    depth: int | None = None
    """Commits of history (all)."""
    submodules: bool | None = None
    """Check its submodules out too."""
    overlay: bool | None = None
    """Overlay the checkout instead of copying it; folders then cannot be renamed."""
    credential: HostPath | None = field(default=None, metadata={"type": "HostPath"})
    """Holds USER:SECRET or a token, for the fetch alone."""
    addresses: Sequence[str] = ()
    """A private address that the fetch may find its host at."""
    refs: Sequence[str] = ()
    """A further branch, tag or commit for the checkout to know, such as origin/main."""


@dataclass(frozen=True)
class Network:
    """What the job may reach, and who may reach it."""

    allow: Sequence[str] = ()
    """Let the job reach HOST:PORT, HOST:*, *.NAME:PORT, or every public address: public."""
    _: KW_ONLY
    group: str | None = None
    """Reach your other sandboxes in this group by their host names, and be reached."""
    hostname: str | None = None
    """The sandbox's host name (entomb)."""
    no_variables: bool | None = None
    """Set no variables for the proxy or for certificates, as under Docker."""


@dataclass(frozen=True)
class Limits:
    """A duration is seconds, or such as '500ms'; a size is bytes, or such as '512MiB'."""

    _: KW_ONLY
    wall: Duration | None = field(default=None, metadata={"type": "Duration"})
    """Elapsed time (must be above zero)."""
    memory: Size | None = field(default=None, metadata={"type": "Size"})
    """Memory of the whole tree, with its files unless those are on disk (must be at least 1MiB; a bare number is
    bytes).
    """
    pids: int | None = None
    """Processes and threads (must be from 1 to 4194304)."""
    stack: Size | None = field(default=None, metadata={"type": "Size"})
    """Each process's main stack, or unlimited; the job may raise only the default (must be at least 64KiB; a bare
    number is bytes).
    """
    workspace: Size | None = field(default=None, metadata={"type": "Size"})
    """Bytes that the job can write (must be at least 4KiB)."""
    files: int | None = None
    """Files and folders that it can make (must be from 1 to 1073741824)."""
    on_output_limit: Literal["truncate", "kill"] | None = None
    """truncate or kill."""
    on_memory_limit: Literal["kill", "kill_process"] | None = None
    """kill the whole tree, or kill_process for the largest alone."""
    artifacts: Size | None = field(default=None, metadata={"type": "Size"})
    """Bytes collected."""
    artifact_files: int | None = None
    """Files collected (must be at most 100000)."""
    grace: Duration | None = field(default=None, metadata={"type": "Duration"})
    """Between SIGTERM and SIGKILL."""
    cpu: Duration | None = field(default=None, metadata={"type": "Duration"})
    """CPU time of the whole tree, with its unit (must be above zero)."""
    output: Size | None = field(default=None, metadata={"type": "Size"})
    """Bytes kept of each stream, half head and half tail (must be at most 512MiB; write larger output to a file)."""
    cores: str | Sequence[int] | None = field(default=None, metadata={"type": "Cores"})
    """Pin the job to these cores, such as 0,2-3 (must be below 1024)."""
    connections: int | None = None
    """Network connections at once (must be from 1 to 4096)."""
    traffic: Size | None = field(default=None, metadata={"type": "Size"})
    """Bytes over the network, both ways together."""
    linger: Duration | None = field(default=None, metadata={"type": "Duration"})
    """After a command in a sandbox exits, wait this long for the end of its output."""
    idle: Duration | None = field(default=None, metadata={"type": "Duration"})
    """Close the sandbox once no command has run for this long (must be above zero)."""
    disk: Size | None = field(default=None, metadata={"type": "Size"})
    """Keep what the job writes on disk and not in memory, up to this size (must be at least 1MiB; a bare number is
    bytes).
    """
    cpus: float | str | None = field(default=None, metadata={"type": "Cpus"})
    """How many processors' time the job may use in each tenth of a second, such as 1.5."""


@dataclass(frozen=True)
class Warm:
    """What is already loaded when the job starts."""

    python: Sequence[str] = ()
    """Start Python with these modules already imported."""


@dataclass(frozen=True)
class Cache:
    """A folder that lasts from job to job."""

    name: str
    """Its name in the store."""
    to: str
    """Where the job sees it; a relative path is in the workspace."""
    _: KW_ONLY
    read_only: bool = False
    """The job cannot write to it."""
    private: bool = False
    """The job's changes are thrown away."""
    owner: str | None = field(default=None, metadata={"name": "from"})


@dataclass(frozen=True)
class Volume:
    """A folder that sandboxes share while any of them has it."""

    name: str
    """The same in each sandbox."""
    to: str
    """Where the job sees it; a relative path is in the workspace."""
    _: KW_ONLY
    read_only: bool = False
    """This job cannot write to it."""
    file: bool = False
    """It is one file, and no folder."""


@dataclass(frozen=True)
class Terminal:
    """A terminal for the command, by its size at first; `true` stands for the usual size."""

    rows: int = 24
    """Its height."""
    columns: int = 80
    """Its width."""


@dataclass(frozen=True)
class RequestFields:
    """What to run, and in what sandbox."""

    argv: Sequence[HostPath] = ()
    _: KW_ONLY
    verb: str | None = None
    """Run this verb of the server's policy, in place of ARGV."""
    params: Mapping[str, str] | None = None
    """The verb's parameters."""
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """Added to the job's environment."""
    cwd: str | None = None
    """Start in this folder of the workspace, the home or the image."""
    stdin: Stdin | None = field(default=None, repr=False, metadata={"type": "Source"})
    """Standard input (default: none)."""
    inputs: Sequence[Input | Artifact | HostPath] = field(default=(), metadata={"type": "Input"})
    """Copy a file or a folder into the workspace."""
    exclude: Sequence[str] = ()
    """Leave these out of input folders."""
    mounts: Sequence[Mount | HostPath] = field(default=(), metadata={"type": "Mount"})
    """Show a host file or folder, read-only."""
    overlays: Sequence[Mount | HostPath] = field(default=(), metadata={"type": "Mount"})
    """Show a host folder, writable; the writes stay in the job."""
    repo: Repo | HostPath | None = field(default=None, metadata={"type": "Repo"})
    """A git repository to check out into the workspace."""
    scratch: HostPath | None = field(default=None, metadata={"type": "HostPath"})
    """Put the workspace on disk, in a folder beneath DIR."""
    collect: Sequence[str] = ()
    """Quarantine these files at the end; '~/...' is the job's home."""
    diff: bool = False
    """Quarantine the changes to the checkout, as changes.patch."""
    network: Network | None = field(default=None, metadata={"type": "Network"})
    """What the job may reach, and who may reach it."""
    limits: Limits | None = field(default=None, metadata={"type": "Limits"})
    """A duration is seconds, or such as '500ms'; a size is bytes, or such as '512MiB'."""
    waive: Sequence[Control] = field(default=(), metadata={"type": "Control"})
    """Run even if the host cannot enforce memory, pids, cpu, cpus, workspace, files or users."""
    key: str | None = None
    """Run at most once under this key; needs a server or a state folder."""
    principal: str | None = None
    """The job's owner, to whom a policy grants rights."""
    labels: Mapping[str, str] | None = None
    """Carried into the result."""
    explain: bool = False
    """List the paths, calls and connections that the sandbox kept from the job."""
    warm: Warm | None = field(default=None, metadata={"type": "Warm"})
    """What is already loaded when the job starts."""
    image: HostPath | None = field(default=None, metadata={"type": "Image"})
    """The root: a stored name, ./FOLDER, oci:PATH:TAG, docker-archive:FILE or docker://NAME."""
    image_credential: HostPath | None = field(default=None, metadata={"type": "HostPath"})
    """Holds USER:SECRET, for the pull alone."""
    image_addresses: Sequence[str] = ()
    """A private address that the pull may find its registry at."""
    user: str | None = None
    """Be this user of the image; with any but job, the sandbox is a whole machine."""
    save: str | None = None
    """If the job exits 0, store its files as an image."""
    caches: Sequence[Cache] = field(default=(), metadata={"type": "Cache"})
    """A folder that lasts from job to job; MODE is ro or private."""
    volumes: Sequence[Volume] = field(default=(), metadata={"type": "Volume"})
    """A folder that your sandboxes share while any has it; needs --disk."""
    discard: Sequence[str] = ()
    """Send stdout, stderr or both to /dev/null."""
    stdout_artifact: str | None = None
    """Store stdout in quarantine under this name, up to --artifacts."""
    partner: "RequestLike | None" = field(default=None, repr=False, metadata={"type": "Request"})
    """The request of a second job; each one's stdout is the other's stdin."""
    transcript: bool = False
    """Keep what the job and its partner say, as the job's stdout."""
    ends_with_partner: bool = False
    """Cancel the job if it outlives its partner by more than its grace."""
    terminal: Terminal | bool = field(default=False, metadata={"type": "Terminal"})
    """A terminal for the command, by its size at first; `true` stands for the usual size."""
    preload: Sequence[HostPath] = field(default=(), metadata={"type": "HostPath"})
    """Read a host file or folder into the page cache first, outside the job's memory."""


class Fields(TypedDict, total=False):
    """A Request's fields, as keywords beside an argv."""

    verb: str | None
    params: Mapping[str, str] | None
    env: Mapping[str, str] | None
    cwd: str | None
    stdin: Stdin | None
    inputs: Sequence[Input | Artifact | HostPath]
    exclude: Sequence[str]
    mounts: Sequence[Mount | HostPath]
    overlays: Sequence[Mount | HostPath]
    repo: Repo | HostPath | None
    scratch: HostPath | None
    collect: Sequence[str]
    diff: bool
    network: Network | None
    limits: Limits | None
    waive: Sequence[Control]
    key: str | None
    principal: str | None
    labels: Mapping[str, str] | None
    explain: bool
    warm: Warm | None
    image: HostPath | None
    image_credential: HostPath | None
    image_addresses: Sequence[str]
    user: str | None
    save: str | None
    caches: Sequence[Cache]
    volumes: Sequence[Volume]
    discard: Sequence[str]
    stdout_artifact: str | None
    partner: "RequestLike | None"
    transcript: bool
    ends_with_partner: bool
    terminal: Terminal | bool
    preload: Sequence[HostPath]


RequestLike = RequestFields | Sequence[HostPath] | Mapping[str, Any]
