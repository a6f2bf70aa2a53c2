"""What to run, as JSON. The supervisor checks the values, so its messages name a field as the JSON does."""

import os
import posixpath
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, is_dataclass, replace
from datetime import timedelta
from typing import Any

from ._aliases import HostPath, Stdin, StdinStream
from ._json import Document, put_bytes
from ._request_types import Fields, Input, Mount, Repo, RequestFields, RequestLike
from ._result_types import Artifact


@dataclass(frozen=True)
class Request(RequestFields):
    """The request JSON, field for field.

    As `stdin`, a str is text and a pathlib.Path is a file. `run` also takes an open binary file, or bytes from any
    other iterable, async or not, and streams them.
    """

    def to_json(self) -> dict[str, Any]:
        """Only the fields that are set, with host paths made absolute."""
        return as_document(self)


def as_document(request: RequestLike, fields: Fields | None = None) -> Document:
    """A mapping is request JSON already. `fields` override the request's own."""
    fields = fields or {}
    if isinstance(request, Mapping):
        # What is None or empty is not written, and such a keyword clears the field.
        kept = {name: value for name, value in request.items() if name not in fields}
        return kept | Request(**fields).to_json()
    if not isinstance(request, RequestFields):
        request = Request(request, **fields)
    elif fields:
        request = replace(request, **fields)
    return {name: value for name, value in _object(request).items() if value is not False}


def split_stream(request: RequestLike, fields: Fields) -> tuple[Document, StdinStream | None]:
    """As as_document(), with a stdin that is to be streamed taken out."""
    stdin = fields.get("stdin", request.stdin if isinstance(request, RequestFields) else None)
    if stdin is None or isinstance(stdin, _Whole):
        return as_document(request, fields), None
    return as_document(request, {**fields, "stdin": None}), stdin


_Whole = (str, bytes, bytearray, os.PathLike, Artifact)


def _object(part: Any, left_out: Container[str] = ()) -> Document:
    """One of the classes in _request_types.py, without the fields that are None or empty."""
    document = {}
    declared = part.__dataclass_fields__
    for name, value in vars(part).items():
        if value is None or name in left_out:
            continue
        field = declared[name]
        is_list = field.default == ()
        if is_list and value is field.default:
            continue
        write = _WRITERS.get(field.metadata.get("type"), _plain)
        written = _each(name, value, write) if is_list else write(value)
        if written is not None:
            document[field.metadata.get("name", name)] = written
    return document


def _each(name: str, items: Iterable[object], write: Callable[[Any], object]) -> list[object] | None:
    if isinstance(items, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a list, not one {type(items).__name__}")
    return [write(item) for item in items] or None


def _plain(value: object) -> object:
    match value:
        case str() | int() | float():
            return value
        case os.PathLike():
            return os.fspath(value)
        case timedelta():
            return value.total_seconds()
        case range():
            return list(value)
        case Mapping():
            return dict(value) or None
    return _object(value) if is_dataclass(value) else value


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
    own_name = {"to": posixpath.basename(item.artifact.path)} if item.artifact else {}
    return sources[0] | own_name | _object(item, left_out=("text", "data", "path", "artifact"))


def _repo_url(url: HostPath) -> str:
    return url if isinstance(url, str) and ":" in url.partition("/")[0] else _absolute(url)


# By the title of a field's schema. Any other type is written by _plain().
_WRITERS: dict[str, Callable[[Any], object]] = {
    "HostPath": _absolute,
    "Image": absolute_image,
    "Input": _input,
    "Mount": lambda mount: _object(mount if isinstance(mount, Mount) else Mount(mount)),
    "Repo": lambda repo: _object(repo if isinstance(repo, Repo) else Repo(repo)),
    "RepoUrl": _repo_url,
    "Request": as_document,
    "Source": _source,
}
