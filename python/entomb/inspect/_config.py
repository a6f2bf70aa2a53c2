import tomllib
from pathlib import Path
from typing import Self

from inspect_ai.util import ComposeConfig, is_compose_yaml, is_dockerfile
from pydantic import BaseModel

from .. import Network, Request
from .._request import absolute_image
from .._request_types import Fields

# Inspect takes the first of these that lies beside a task. Docker's are here so that they are refused, not overlooked.
CONFIG_FILES = ["entomb.toml", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]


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
        if isinstance(config, ComposeConfig) or is_compose_yaml(config) or is_dockerfile(config):
            source = config if isinstance(config, str) else "a ComposeConfig"
            raise ValueError(
                f"the task's environment comes from {source}, and Entomb builds no Dockerfile and reads no compose "
                "file; build the image yourself, and name it as `image` in an entomb.toml beside the task"
            )
        if not isinstance(config, str):
            return cls() if config is None else cls.model_validate(config)
        try:
            written = cls.model_validate(tomllib.loads(Path(config).read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise ValueError(f"{config}: {error}") from None
        return written._with_paths_from(Path(config).absolute().parent)

    def _with_paths_from(self, folder: Path) -> Self:
        paths = {
            "image": self.image and absolute_image(self.image, str(folder)),
            "mounts": tuple(mount and str(folder / mount) for mount in self.mounts),
            "socket": self.socket and str(folder / self.socket),
        }
        return self.model_copy(update=paths)

    def request(self) -> dict[str, object]:
        """Without the limits."""
        fields = {name: value for name, value in self if name in Fields.__annotations__ and name != "limits"}
        return Request(**fields, network=Network(self.allow) if self.allow else None).to_json()
