"""What requests and results have in common as JSON."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from ._errors import EntombError

Document = dict[str, Any]

_MOST_MESSAGE_BYTES = 16 << 20


def put_bytes(data: bytes | bytearray) -> Document:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def get_bytes(document: Mapping[str, Any]) -> bytes:
    return base64.b64decode(document["base64"]) if "base64" in document else str(document["text"]).encode()


def put_path(path: bytes) -> Document:
    return {"path" if name == "text" else "path_base64": value for name, value in put_bytes(path).items()}


def get_path(document: Mapping[str, Any]) -> bytes:
    return base64.b64decode(document["path_base64"]) if "path_base64" in document else str(document["path"]).encode()


def encode(message: Document) -> bytes:
    """Refuses what a server would, since its complaint could not name the call."""
    try:
        line = json.dumps(message, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except ValueError:
        line = b""  # The exception holds the whole message, secrets included, so nothing may be chained to it.
    if not line:
        raise EntombError("invalid_request", "arguments, names and paths must be UTF-8, and numbers finite")
    if len(line) > _MOST_MESSAGE_BYTES:
        raise EntombError("too_large", "a request is longer than 16MiB; give large inputs by path")
    return line
