"""What to run. The supervisor checks the values, so its messages name a field as the JSON does."""

import os
import posixpath
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta
from typing import Any, Literal, TypedDict, TypeVar

from ._json import Document, put_bytes
from ._result import Artifact

HostPath = str | os.PathLike[str]
Duration = float | str | timedelta
Size = int | str
Control = Literal["memory", "pids", "cpu", "workspace", "files"]
StdinStream = AsyncIterable[bytes] | Iterable[bytes]
Stdin = str | bytes | os.PathLike[str] | Artifact | StdinStream


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A duration is seconds, a timedelta or such as "500ms". A size is bytes or such as "512MiB"."""

    wall: Duration | None = None
    cpu: Duration | None = None
    memory: Size | None = None
    pids: int | None = None
    stack: Size | None = None
    workspace: Size | None = None
    files: int | None = None
    output: Size | None = None
    on_output_limit: Literal["truncate", "kill"] | None = None
    on_memory_limit: Literal["kill", "kill_process"] | None = None
    artifacts: Size | None = None
    artifact_files: int | None = None
    grace: Duration | None = None
    cores: str | Sequence[int] | None = None
    connections: int | None = None
    traffic: Size | None = None
    idle: Duration | None = None


@dataclass(frozen=True)
class Input:
    """A file or folder to copy to `to` in the workspace. Give one of `text`, `data`, `path` and `artifact`."""

    to: str | None = None
    _: KW_ONLY
    text: str | None = field(default=None, repr=False)
    data: bytes | None = field(default=None, repr=False)
    path: HostPath | None = None
    artifact: Artifact | None = None
    executable: bool | None = None
    digest: str | None = None
    exclude: Sequence[str] = ()


@dataclass(frozen=True)
class Mount:
    """A host path, shown at that same path unless `to` is given."""

    path: HostPath
    to: str | None = None


@dataclass(frozen=True)
class Repo:
    """A local path or a remote URL. `credential` is the host file that holds one."""

    url: HostPath
    ref: str | None = None
    _: KW_ONLY
    depth: int | None = None
    submodules: bool | None = None
    overlay: bool | None = None
    credential: HostPath | None = None
    addresses: Sequence[str] = ()
    refs: Sequence[str] = ()


@dataclass(frozen=True)
class Network:
    """The targets, each "HOST:PORT", that the job may reach."""

    allow: Sequence[str] = ()


@dataclass(frozen=True)
class Warm:
    """The modules that Python has already imported when the job starts."""

    python: Sequence[str] = ()


@dataclass(frozen=True)
class Cache:
    """A folder at `to` that lasts from job to job."""

    name: str
    to: str
    _: KW_ONLY
    read_only: bool = False


@dataclass(frozen=True)
class Terminal:
    """The size that a command's terminal has at first."""

    rows: int = 24
    columns: int = 80


@dataclass(frozen=True)
class Request:
    """The request JSON, field for field.

    As `stdin`, a str is text and a pathlib.Path is a file. `run` also takes an open binary file, or bytes from any
    other iterable, async or not, and streams them.
    """

    argv: Sequence[HostPath] = ()
    _: KW_ONLY
    verb: str | None = None
    params: Mapping[str, str] | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    cwd: str | None = None
    stdin: Stdin | None = field(default=None, repr=False)
    repo: Repo | HostPath | None = None
    inputs: Sequence[Input | Artifact | HostPath] = ()
    exclude: Sequence[str] = ()
    mounts: Sequence[Mount | HostPath] = ()
    overlays: Sequence[Mount | HostPath] = ()
    scratch: HostPath | None = None
    network: Network | None = None
    collect: Sequence[str] = ()
    diff: bool = False
    limits: Limits | None = None
    waive: Sequence[Control] = ()
    key: str | None = None
    principal: str | None = None
    labels: Mapping[str, str] | None = None
    explain: bool = False
    warm: Warm | None = None
    image: HostPath | None = None
    image_credential: HostPath | None = None
    image_addresses: Sequence[str] = ()
    user: str | None = None
    save: str | None = None
    caches: Sequence[Cache] = ()
    discard: Sequence[str] = ()
    stdout_artifact: str | None = None
    partner: "RequestLike | None" = None
    transcript: bool = False
    terminal: Terminal | bool = False
    preload: Sequence[HostPath] = ()

    def to_json(self) -> dict[str, Any]:
        """Only the fields that are set, with host paths made absolute."""
        return _given(
            vars(self)
            | {name: dict(getattr(self, name) or {}) or None for name in ("params", "env", "labels")}
            | {name: _each(name, getattr(self, name), os.fspath) for name in ("argv", "exclude", "collect", "waive")}
            | {name: getattr(self, name) or None for name in ("diff", "explain", "transcript")}
            | {name: _each(name, getattr(self, name), _mount) for name in ("mounts", "overlays")}
            | {
                "stdin": None if self.stdin is None else _source(self.stdin),
                "repo": None if self.repo is None else _repo(self.repo),
                "inputs": _each("inputs", self.inputs, _input),
                "scratch": None if self.scratch is None else _absolute(self.scratch),
                "network": self.network and _given({"allow": _each("allow", self.network.allow, str)}),
                "terminal": vars(self.terminal) if isinstance(self.terminal, Terminal) else self.terminal or None,
                "preload": _each("preload", self.preload, _absolute),
                "partner": None if self.partner is None else as_document(self.partner),
                "warm": self.warm and _given({"python": _each("python", self.warm.python, str)}),
                "image": None if self.image is None else absolute_image(self.image),
                "image_credential": None if self.image_credential is None else _absolute(self.image_credential),
                "image_addresses": _each("image_addresses", self.image_addresses, str),
                "discard": _each("discard", self.discard, str),
                "caches": _each("caches", self.caches, vars),
                "limits": self.limits and _given({name: _limit(value) for name, value in vars(self.limits).items()}),
            }
        )


class Fields(TypedDict, total=False):
    """A Request's fields, as keywords beside an argv."""

    verb: str | None
    params: Mapping[str, str] | None
    env: Mapping[str, str] | None
    cwd: str | None
    stdin: Stdin | None
    repo: Repo | HostPath | None
    inputs: Sequence[Input | Artifact | HostPath]
    exclude: Sequence[str]
    mounts: Sequence[Mount | HostPath]
    overlays: Sequence[Mount | HostPath]
    scratch: HostPath | None
    network: Network | None
    collect: Sequence[str]
    diff: bool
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
    discard: Sequence[str]
    stdout_artifact: str | None
    partner: "RequestLike | None"
    transcript: bool
    terminal: Terminal | bool
    preload: Sequence[HostPath]


RequestLike = Request | Sequence[HostPath] | Mapping[str, Any]


def as_document(request: RequestLike, fields: Fields | None = None) -> Document:
    """A mapping is request JSON already. `fields` override the request's own."""
    fields = fields or {}
    if isinstance(request, Mapping):
        # to_json() leaves out what is None or empty, and such a keyword clears the field.
        kept = {name: value for name, value in request.items() if name not in fields}
        return kept | Request(**fields).to_json()
    return (replace(request, **fields) if isinstance(request, Request) else Request(request, **fields)).to_json()


def split_stream(request: RequestLike, fields: Fields) -> tuple[Document, StdinStream | None]:
    """As as_document(), with a stdin that is to be streamed taken out."""
    stdin = fields.get("stdin", request.stdin if isinstance(request, Request) else None)
    if stdin is None or isinstance(stdin, _Whole):
        return as_document(request, fields), None
    return as_document(request, {**fields, "stdin": None}), stdin


_Whole = (str, bytes, bytearray, os.PathLike, Artifact)
_Item = TypeVar("_Item")


def _each(name: str, items: Sequence[_Item], convert: Callable[[_Item], object]) -> list[object] | None:
    if isinstance(items, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a list, not one {type(items).__name__}")
    return [convert(item) for item in items] or None


def _given(fields: Document) -> Document:
    return {name: value for name, value in fields.items() if value is not None}


def _absolute(path: HostPath, start: str = "") -> str:
    # Not abspath, which would drop the "." that fills the workspace, and misread ".." after a link.
    text = os.fspath(path)
    return text if not text or os.path.isabs(text) else os.path.join(start or os.getcwd(), text)


def absolute_image(image: HostPath, start: str = "") -> str:
    """A pathlib.Path is a folder. In text, a slash tells a path from a stored name."""
    if not isinstance(image, str):
        return _absolute(image, start)
    for transport in ("oci:", "docker-archive:"):
        if image.startswith(transport):
            return transport + _absolute(image.removeprefix(transport), start)
    return _absolute(image, start) if ("/" in image and "://" not in image) or image in (".", "..") else image


def _source(source: Stdin) -> Document:
    if not isinstance(source, _Whole):
        raise TypeError("only run() streams stdin; give bytes here, or use launch(interactive=True) and send()")
    if isinstance(source, Artifact):
        return {"job": source.job, "artifact": source.id}
    if isinstance(source, str):
        return {"text": source}
    return {"path": _absolute(source)} if isinstance(source, os.PathLike) else put_bytes(source)


def _input(item: Input | Artifact | HostPath) -> Document:
    if not isinstance(item, Input):
        item = Input(artifact=item) if isinstance(item, Artifact) else Input(path=item)
    sources = [_source(source) for source in (item.text, item.data, item.artifact) if source is not None]
    sources += [] if item.path is None else [{"path": _absolute(item.path)}]
    if len(sources) != 1:
        raise TypeError("an Input needs exactly one of text, data, path and artifact")
    to = posixpath.basename(item.artifact.path) if item.artifact and item.to is None else item.to
    exclude = _each("exclude", item.exclude, str)
    return sources[0] | _given({"to": to, "executable": item.executable, "digest": item.digest, "exclude": exclude})


def _mount(item: Mount | HostPath) -> Document:
    mount = item if isinstance(item, Mount) else Mount(item)
    return _given({"from": _absolute(mount.path), "to": mount.to})


def _repo(item: Repo | HostPath) -> Document:
    repo = item if isinstance(item, Repo) else Repo(item)
    has_scheme = isinstance(repo.url, str) and ":" in repo.url.partition("/")[0]
    url = repo.url if has_scheme else _absolute(repo.url)
    credential = None if repo.credential is None else _absolute(repo.credential)
    addresses = _each("addresses", repo.addresses, str)
    refs = _each("refs", repo.refs, str)
    return _given(vars(repo) | {"url": url, "credential": credential, "addresses": addresses, "refs": refs})


def _limit(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return list(value) if isinstance(value, range) else value
