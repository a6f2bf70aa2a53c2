from typing import Self

from inspect_ai.util import ComposeConfig, is_compose_yaml, is_dockerfile
from pydantic import BaseModel

from .._settings import Settings

# Inspect takes the first of these that lies beside a task. Docker's are here so that they are refused, not overlooked.
CONFIG_FILES = ["entomb.toml", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]


class EntombConfig(Settings, frozen=True):
    """What each sample's sandbox is."""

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
        return cls.read(config)
