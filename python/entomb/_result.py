"""How a job ended. Fields of later releases are ignored."""

import base64
import secrets
import signal
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, TypeVar

from ._errors import EntombError
from ._json import Document
from ._output import Output, read_output, write_output

Verdict = Literal[
    "exited",
    "signaled",
    "wall_limit",
    "cpu_limit",
    "memory_limit",
    "output_limit",
    "cancelled",
    "refused",
    "start_failed",
    "lost",
]
ArtifactState = Literal["quarantined", "adopted", "discarded"]


@dataclass(frozen=True, slots=True)
class Failure:
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Usage:
    wall_ns: int = 0
    user_ns: int = 0
    system_ns: int = 0
    peak_memory_bytes: int = 0
    queue_ns: int = 0
    setup_ns: int = 0
    max_rss_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Artifact:
    """A file in quarantine. The job chose its `path`; one that is not UTF-8 is escaped, and exact in `raw_path`."""

    id: str
    path: str
    size: int
    digest: str
    executable: bool
    media_type: str
    state: ArtifactState
    raw_path: bytes = field(repr=False)
    job: str = field(repr=False)
    principal: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str
    raw_path: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Traffic:
    """What the job did, or tried to do, with one network target."""

    target: str
    allowed: bool
    connections: int = 0
    sent: int = 0
    received: int = 0
    reason: str | None = None
    fetch: bool = False


@dataclass(frozen=True, slots=True)
class Denial:
    """Something that the sandbox kept from the job. `fix` is a flag that would allow it, or why there is none."""

    kind: Literal["path", "call", "network"]
    what: str
    count: int
    fix: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The result JSON, field for field."""

    id: str
    verdict: Verdict
    exit_code: int | None = None
    signal: str | None = None
    error: Failure | None = None
    stdout: Output = field(default_factory=Output)
    stderr: Output = field(default_factory=Output)
    usage: Usage = field(default_factory=Usage)
    key: str | None = None
    principal: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    request_digest: str | None = None
    limits_hit: tuple[str, ...] = ()
    enforced: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    commit: str | None = None
    artifacts: tuple[Artifact, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    network: tuple[Traffic, ...] = ()
    denied: tuple[Denial, ...] | None = None
    image: str | None = None
    started_ns: int | None = None
    ended_ns: int | None = None
    partner: "Result | None" = None
    ended_first: Literal["job", "partner"] | None = None

    @property
    def ok(self) -> bool:
        """The command exited with 0, and Entomb did all of its part."""
        return self.verdict == "exited" and self.exit_code == 0 and self.error is None

    def artifact(self, path: str) -> Artifact:
        for artifact in self.artifacts:
            if artifact.raw_path == path.encode(errors="surrogateescape"):
                return artifact
        raise EntombError("not_found", f"the job {self.id} collected no {path!r}")

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        owner = {"job": document["id"], "principal": document.get("principal")}
        error = document.get("error")
        denied = document.get("denied")
        return _read(
            cls,
            document,
            error=_read(Failure, error) if error else None,
            stdout=read_output(document["stdout"]),
            stderr=read_output(document["stderr"]),
            usage=_read(Usage, document["usage"]),
            artifacts=tuple(_read_file(Artifact, {**item, **owner}) for item in document.get("artifacts", ())),
            skipped=tuple(_read_file(Skipped, item) for item in document.get("skipped", ())),
            network=tuple(_read(Traffic, item) for item in document.get("network", ())),
            denied=None if denied is None else tuple(_read(Denial, item) for item in denied),
            partner=cls.from_json(document["partner"]) if document.get("partner") else None,
            **{name: tuple(document.get(name, ())) for name in ("limits_hit", "enforced", "waived", "warnings")},
        )

    def to_json(self) -> dict[str, Any]:
        document = {
            "version": 1,
            **_write(replace(self, partner=None)),
            "partner": self.partner and self.partner.to_json(),
        }
        for name in ("denied", "image", "started_ns", "ended_ns", "partner", "ended_first"):
            if document[name] is None:
                del document[name]
        return document


def without_a_job(request: Mapping[str, Any], verdict: Verdict, error: EntombError | None = None) -> Result:
    """The result of a request that no supervisor has given one for."""
    return Result(
        id=secrets.token_hex(10),
        verdict=verdict,
        error=Failure(error.code, error.message) if error else None,
        key=request.get("key"),
        principal=request.get("principal"),
        labels=request.get("labels") or {},
    )


def signal_number(name: str) -> int:
    """Of "SIGABRT", or of "SIG34" for one that has no name."""
    return int(name[3:]) if name[3:].isdecimal() else signal.Signals[name]


def in_state(result: Result, state: ArtifactState) -> Result:
    return replace(result, artifacts=tuple(replace(artifact, state=state) for artifact in result.artifacts))


_Part = TypeVar("_Part", bound=Result | Failure | Usage | Artifact | Skipped | Traffic | Denial)


def _read(kind: type[_Part], document: Mapping[str, Any], **converted: Any) -> _Part:
    known: Document = {name: document[name] for name in kind.__dataclass_fields__ if name in document}
    return kind(**known | converted)


def _read_file(kind: type[_Part], document: Mapping[str, Any]) -> _Part:
    exact = document.get("path_base64")
    return _read(kind, document, raw_path=base64.b64decode(exact) if exact else document["path"].encode())


def _write(value: object) -> Any:
    match value:
        case Output():
            return write_output(value)
        case tuple():
            return [_write(item) for item in value]
        case Artifact() | Skipped():
            entry: Document = {n: getattr(value, n) for n, f in value.__dataclass_fields__.items() if f.repr}
            if value.raw_path != value.path.encode():
                entry["path_base64"] = base64.b64encode(value.raw_path).decode()
            return entry
        case Traffic():
            return {name: item for name, item in asdict(value).items() if item is not None}
        case Result() | Failure() | Usage() | Denial():
            return {name: _write(getattr(value, name)) for name in value.__dataclass_fields__}
    return value
