"""What a service is, once its file has been read."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Literal

from .. import EntombError, Limits, Mount, Volume

Condition = Literal["service_started", "service_healthy", "service_completed_successfully"]
PullPolicy = Literal["missing", "always", "never"]


class ComposeError(EntombError):
    """A file is refused (the code is `compose_refused`), or a service did not come up (`service_failed`)."""


def refusal(message: str) -> ComposeError:
    return ComposeError("compose_refused", printable(message))


def printable(text: str) -> str:
    """For a file's or a service's own text, on its way to a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


@dataclass(frozen=True)
class Build:
    """Equal ones are built once."""

    context: Path
    _: KW_ONLY
    file: Path | None = None
    """By default the context's Dockerfile."""
    target: str | None = None
    args: Mapping[str, str] = field(default_factory=dict)
    no_cache: bool = False
    allow: tuple[str, ...] = ("public",)
    """The network rules of its steps."""


@dataclass(frozen=True, kw_only=True)
class Healthcheck:
    """Times are seconds. What is empty or 0 comes from the image's HEALTHCHECK, or else is Docker's default."""

    test: tuple[str, ...] = ()
    """It begins with CMD, CMD-SHELL or NONE."""
    interval: float = 0
    timeout: float = 0
    start_period: float = 0
    start_interval: float = 0
    retries: int = 0


@dataclass(frozen=True)
class Shared:
    """A folder or a file that other services may have too. Its name holds within one stack."""

    volume: Volume
    source: Path | None = None
    """It starts as a copy of this. Otherwise it starts as the first image that has files there, unless `nocopy`."""
    nocopy: bool = False


@dataclass(frozen=True, kw_only=True)
class Service:
    """It has an `image` or a `build`. What is None comes from the image, as under Docker."""

    image: str | None = None
    """As Docker names one: a stored image if there is one of that name, or else a registry's. Never a host path."""
    pull: PullPolicy = "missing"
    build: Build | None = None
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    working_dir: str | None = None
    user: str | None = None
    init: bool = False
    tty: bool = False
    stdin_open: bool = False
    restart: Literal["no", "always", "on-failure"] = "no"
    most_restarts: int | None = None
    depends_on: Mapping[str, Condition] = field(default_factory=dict)
    healthcheck: Healthcheck = field(default_factory=Healthcheck)
    limits: Limits = field(default_factory=Limits)
    """Those that are None do not bind, as under Docker, but for 8,192 pids. Its files lie on disk."""
    allow: tuple[str, ...] = ("public",)
    """Its network rules. `load` gives `public` or none. For `Sandbox.set_network` to work later, give ("none",)."""
    network: str | None = "default"
    """Services with the same one reach each other by name."""
    hostname: str | None = None
    aliases: tuple[str, ...] = ()
    """Further names by which its network knows it."""
    extra_hosts: tuple[tuple[str, str], ...] = ()
    """Names, each with its address."""
    mounts: tuple[Mount, ...] = ()
    tmpfs: Mapping[str, int] = field(default_factory=dict)
    """Folders that start empty, each with its mode."""
    volumes: tuple[str, ...] = ()
    """Folders that start as the image has them, and are made if it lacks them."""
    shared: tuple[Shared, ...] = ()
    keeps_files: bool = False
    """Its sandbox stays open once its command has ended, for `Stack.files_of`. That needs `sh` in the image."""
    open_folders: tuple[str, ...] = ()
    """Folders that are made writable for every user before any service starts. That needs `sh` in the image."""
    kept: tuple[str, ...] = ()
    """Folders that start empty, and that `Stack.keepers` can read even once the sandbox has passed its disk limit."""
    extensions: Mapping[str, object] = field(default_factory=dict)
    """Its keys that begin with `x-`."""

    @property
    def mount_points(self) -> set[str | None]:
        return {*self.tmpfs, *(mount.to for mount in self.mounts), *(shared.volume.to for shared in self.shared)}
