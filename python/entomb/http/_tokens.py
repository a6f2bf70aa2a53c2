import base64
import hashlib
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, TypeAdapter

from ._toml import load_toml

_Token = Annotated[str, Field(min_length=16, pattern="^[!-~]+$")]
_Several = Annotated[list[_Token], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]
_FILE = TypeAdapter(dict[Annotated[str, Field(min_length=1)], _Several])


class Tokens:
    """They are looked up by their digests, so that the time which that takes tells nothing of them."""

    def __init__(self, principals: dict[bytes, str]) -> None:
        self._principals = principals

    @classmethod
    def load(cls, path: Path) -> Self:
        principals: dict[bytes, str] = {}
        for principal, tokens in load_toml(path, _FILE).items():
            for token in tokens:
                if (other := principals.setdefault(_digest(token.encode()), principal)) != principal:
                    raise ValueError(f"{path}: {principal!r} has the same token as {other!r}")
        if not principals:
            raise ValueError(f'{path} has no token; write lines of PRINCIPAL = "TOKEN"')
        return cls(principals)

    def principal_of(self, authorization: bytes) -> str | None:
        """A client that can set no header puts its token into the URL as a password, which makes it Basic."""
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() == b"basic":
            try:
                token = base64.b64decode(token).partition(b":")[2]
            except ValueError:
                return None
        elif scheme.lower() != b"bearer":
            return None
        return self._principals.get(_digest(token.strip()))


def _digest(token: bytes) -> bytes:
    return hashlib.sha256(token).digest()
