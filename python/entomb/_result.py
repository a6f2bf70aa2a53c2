"""How a job ended. Fields of later releases are ignored."""

import base64
import secrets
import signal
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from typing import Any, Self

from ._errors import EntombError
from ._json import Document, get_path
from ._output import Output, read_output, write_output
from ._result_types import Artifact, ArtifactState, Failure, ResultFields, Skipped, Verdict


@dataclass(frozen=True, slots=True)
class Result(ResultFields):
    """The result JSON, field for field."""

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
        arguments = _arguments(cls, document, owner)
        arguments["partner"] = cls.from_json(document["partner"]) if document.get("partner") else None
        return cls(**arguments)

    def to_json(self) -> dict[str, Any]:
        return {"version": 1} | _write_object(self)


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


@cache
def _types_of_fields(kind: Any) -> dict[str, Any]:
    return {field.name: field.metadata.get("type") for field in fields(kind)}


def _arguments(kind: Any, document: Mapping[str, Any], owner: Document) -> Document:
    """For one of the classes in _result_types.py. Each Artifact also gets the `owner` of its result."""
    arguments = {}
    for name, part in _types_of_fields(kind).items():
        if name not in document:
            continue
        value = document[name]
        if isinstance(value, (list, tuple)):
            value = tuple(_read(part, item, owner) for item in value) if part else tuple(value)
        elif part and value is not None:
            value = _read(part, value, owner)
        arguments[name] = value
    return arguments


def _read(kind: Any, document: Mapping[str, Any], owner: Document) -> object:
    if kind is Output:
        return read_output(document)
    if kind in (Artifact, Skipped):
        document = {**document, **owner, "raw_path": get_path(document)}
    return kind(**_arguments(kind, document, owner))


def _write(value: object) -> object:
    match value:
        case Output():
            return write_output(value)
        case Result():
            return value.to_json()
        case tuple():
            return [_write(item) for item in value]
        case Artifact() | Skipped() if value.raw_path != value.path.encode():
            return _write_object(value) | {"path_base64": base64.b64encode(value.raw_path).decode()}
    return _write_object(value) if is_dataclass(value) else value


def _write_object(part: Any) -> Document:
    """The fields that only Python has are those that repr() leaves out."""
    document = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if field.repr and not (value is None and field.metadata.get("optional")):
            document[field.name] = _write(value)
    return document
