from typing import Self

from pydantic import BaseModel

from .._settings import Settings

OWN_FILE = "entomb.toml"
DOCKERS_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]


class EntombConfig(Settings, frozen=True):
    """What each sample's sandbox is."""

    def __hash__(self) -> int:
        return hash((self.image, self.socket))  # Inspect keeps configurations in sets.

    @classmethod
    def of(cls, config: BaseModel | str | None) -> Self:
        """From what a task gives: nothing, one of these, or the name of a TOML file."""
        if not isinstance(config, str):
            return cls() if config is None else cls.model_validate(config)
        return cls.read(config)
