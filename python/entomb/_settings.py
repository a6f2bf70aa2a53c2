"""What an entomb.toml says. It needs pydantic, which each framework that reads the file brings."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ._aliases import HostPath
from ._request import Request, absolute_image
from ._request_types import Fields, Network


class Settings(BaseModel, frozen=True, extra="forbid"):
    """What a sandbox is. The fields are a request's, apart from `allow` (its `network`) and `socket`."""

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

    @classmethod
    def read(cls, file: HostPath) -> Self:
        """Relative paths in the file start at its folder."""
        try:
            written = cls.model_validate(tomllib.loads(Path(file).read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None
        return written._with_paths_from(Path(file).absolute().parent)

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
