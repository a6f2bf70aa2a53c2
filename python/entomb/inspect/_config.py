import tomllib
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from .. import Network, Request

# A sample may wait long for its model. On a server it is the policy that says how long a sandbox may last.
_PRIVATE_LIMITS = {"wall": "7d", "idle": "7d"}


class EntombConfig(BaseModel, frozen=True, extra="forbid"):
    """What each sample's sandbox is. The fields are a request's, apart from `allow` (its `network`) and `socket`."""

    image: str | None = None
    user: str | None = None
    cwd: str | None = None
    env: dict[str, str] = {}
    mounts: tuple[str, ...] = ()
    limits: dict[str, int | float | str] = {}
    allow: tuple[str, ...] = ()
    socket: str | None = None
    """A server to use in place of a private supervisor."""
    principal: str | None = None

    def __hash__(self) -> int:
        return hash((self.image, self.socket))  # Inspect keeps configurations in sets.

    @classmethod
    def of(cls, config: BaseModel | str | None) -> Self:
        """From what a task gives: nothing, one of these, or the name of a TOML file."""
        if not isinstance(config, str):
            return cls() if config is None else cls.model_validate(config)
        try:
            return cls.model_validate(tomllib.loads(Path(config).read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise ValueError(f"{config}: {error}") from None

    def request(self) -> dict[str, object]:
        request = Request(
            image=self.image,
            user=self.user,
            cwd=self.cwd,
            env=self.env,
            mounts=self.mounts,
            network=Network(self.allow) if self.allow else None,
            principal=self.principal,
        )
        return request.to_json() | {"limits": self.limits if self.socket else _PRIVATE_LIMITS | self.limits}
