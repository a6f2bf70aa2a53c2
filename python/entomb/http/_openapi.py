"""The request and the result on the OpenAPI page. Their schemas come from `entomb schema`."""

import json
import subprocess
from typing import Any, Literal

from .._json import Document
from .._process import PROGRAM

Kind = Literal["job", "sandbox", "command"]

_KINDS: tuple[Kind, ...] = ("job", "sandbox", "command")


def _reference(name: str) -> Document:
    return {"$ref": f"#/components/schemas/{name}"}


def _request_name(kind: Kind) -> str:
    return f"{kind.title()}Request"


def takes_request(kind: Kind, example: Document) -> Document:
    """A route's `openapi_extra`. The supervisor reads the body itself."""
    content = {"application/json": {"schema": _reference(_request_name(kind)), "example": example}}
    return {"requestBody": {"required": True, "content": content}}


# A route's `responses`.
GIVES_RESULT: dict[int | str, dict[str, Any]] = {
    200: {"description": "The result", "content": {"application/json": {"schema": _reference("Result")}}}
}


def schemas() -> Document:
    """The components that the routes refer to."""
    commands = {_request_name(kind): ["request", kind] for kind in _KINDS} | {"Result": ["result"]}
    return {name: _component(name, words) for name, words in commands.items()}


def _component(name: str, words: list[str]) -> Document:
    # A partner's schema is that of the whole document, which here is one component of a larger one.
    def move_reference(part: Document) -> Document:
        return part | _reference(name) if part.get("$ref") == "#" else part

    schema: Document = json.loads(subprocess.check_output([PROGRAM, "schema", *words]), object_hook=move_reference)
    del schema["$schema"]
    return schema | {"title": name}
