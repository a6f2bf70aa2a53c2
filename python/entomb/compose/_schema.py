"""The keys that a compose file may have. A key that is not here is refused, unless it begins with `x-`."""

import platform
import re
import shlex
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from ._service import Condition, refusal

_NUMBER = r"(\d{1,20}(?:\.\d*)?|\.\d+)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"{_NUMBER}({'|'.join(_SECONDS)})"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_OWN_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
)


def _seconds(value: object) -> float:
    if not re.fullmatch(f"0|(?:{_DURATION_PART}){{1,7}}", str(value)):
        raise ValueError(f"{value!r} is no duration, such as 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, str(value)))


def _bytes(value: object) -> int:
    """To Docker, every unit is binary."""
    if not (size := re.fullmatch(rf"{_NUMBER} ?([kmgt]?)i?b?", str(value).lower())):
        raise ValueError(f"{value!r} is no size, such as 512m")
    return int(float(size[1]) * 1024 ** ("", "k", "m", "g", "t").index(size[2]))


def _own_platform(text: str) -> str:
    if text.split("/")[:2] not in (["linux"], ["linux", _ARCHITECTURE], ["linux", platform.machine()]):
        raise ValueError(f"{text!r} is not supported on this host, which is linux/{_ARCHITECTURE}")
    return text


def _own_capability(name: str) -> str:
    if name.upper().removeprefix("CAP_") not in _OWN_CAPABILITIES.split():
        raise ValueError(f"{name!r} is not supported")
    return name


def _only(usual: object) -> AfterValidator:
    """For a key that is supported only where it asks for nothing."""

    def check(value: object) -> object:
        if value != usual:
            raise ValueError("is not supported")
        return value

    return AfterValidator(check)


def _volume(value: object) -> object:
    if not isinstance(value, str):
        return value
    source, _, rest = value.partition(":")
    target, _, options = rest.partition(":")
    if not rest:
        return {"type": "volume", "target": source}
    kind = "bind" if not source or source.startswith((".", "/", "~")) else "volume"
    flags = options.split(",")
    short = {"type": kind, "source": source, "target": target, "read_only": "ro" in flags}
    return short | {"volume": {"nocopy": "nocopy" in flags}}


Duration = Annotated[float, BeforeValidator(_seconds)]
Size = Annotated[int, BeforeValidator(_bytes)]
Cpus = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
Words = Annotated[list[Text], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]{0,252}$")]
Platform = Annotated[str, AfterValidator(_own_platform)]
Off = Annotated[bool, _only(False)]


class Section(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    harmless: ClassVar[str] = ""
    """The keys that change no outcome."""
    extensions: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _set_aside(cls, given: object) -> object:
        if not isinstance(given, dict):
            return {} if given is None else given
        extensions = {key: value for key, value in given.items() if str(key).startswith("x-")}
        skipped = {*extensions, *cls.harmless.split()}
        skipped |= {key for key, value in given.items() if value in ([], {}) and key not in cls.model_fields}
        kept = {key: value for key, value in given.items() if key not in skipped and value is not None}
        return kept | {"extensions": extensions}


class BuildSection(Section):
    harmless = "cache_from cache_to labels platforms provenance pull sbom shm_size tags"
    context: str = "."
    dockerfile: str = "Dockerfile"
    target: str | None = None
    args: dict[str, Text | None] = {}
    no_cache: bool = False
    network: Literal["default", "none"] = "default"


class HealthSection(Section):
    test: Annotated[
        list[Text], BeforeValidator(lambda value: ["CMD-SHELL", value] if isinstance(value, str) else value)
    ] = []
    interval: Duration = 0
    timeout: Duration = 0
    start_period: Duration = 0
    start_interval: Duration = 0
    retries: int = Field(default=0, ge=0)
    disable: bool = False


class Dependency(Section):
    harmless = "restart"
    condition: Condition = "service_started"
    required: Annotated[bool, _only(True)] = True


class ResourceLimits(Section):
    cpus: Cpus = 0
    memory: Size = 0
    pids: int = 0


class Reservations(Section):
    harmless = "cpus memory"


class Resources(Section):
    limits: ResourceLimits = ResourceLimits()
    reservations: Reservations = Reservations()


class Deploy(Section):
    harmless = "labels"
    resources: Resources = Resources()
    replicas: Annotated[int, _only(1)] = 1


class Ulimits(Section):
    stack: int | None = None


class VolumeOptions(Section):
    nocopy: bool = False


class VolumeUse(Section):
    harmless = "bind consistency"
    type: Literal["bind", "volume", "tmpfs"]
    source: str = ""
    target: str
    read_only: bool = False
    volume: VolumeOptions = VolumeOptions()
    tmpfs: Section = Section()


class EnvFile(Section):
    path: str
    required: bool = True


class NetworkUse(Section):
    harmless = "priority"
    aliases: list[Name] = []


class ServiceSection(Section):
    harmless = (
        "annotations attach cpu_shares develop labels logging mem_reservation mem_swappiness memswap_limit "
        "oom_score_adj shm_size stop_grace_period stop_signal"
    )
    image: str | None = None
    pull_policy: Literal["always", "never", "missing", "if_not_present", "build"] = "missing"
    platform: Platform | None = None
    build: BuildSection | None = None
    entrypoint: Words | None = None
    command: Words | None = None
    environment: dict[str, Text | None] = {}
    env_file: list[
        Annotated[EnvFile, BeforeValidator(lambda value: {"path": value} if isinstance(value, str) else value)]
    ] = Field([], max_length=16)
    working_dir: str | None = None
    user: str | None = None
    init: bool = False
    tty: bool = False
    stdin_open: bool = False
    restart: Text = Field("no", pattern=r"^(no|false|always|unless-stopped|on-failure(:[0-9]{1,9})?)$")
    depends_on: dict[str, Dependency] = {}
    healthcheck: HealthSection = HealthSection()
    profiles: list[str] = []
    cpus: Cpus = 0
    mem_limit: Size = 0
    pids_limit: int = 0
    deploy: Deploy = Deploy()
    ulimits: Ulimits = Ulimits()
    tmpfs: list[str] = []
    volumes: list[Annotated[VolumeUse, BeforeValidator(_volume)]] = Field([], max_length=64)
    network_mode: Literal["none", "bridge"] | None = None
    networks: dict[str, NetworkUse] = {}
    hostname: str | None = None
    container_name: str | None = None
    links: list[str] = []
    extra_hosts: list[str] = []
    ports: list[Any] = []
    expose: list[Any] = []
    privileged: Off = False
    read_only: Off = False
    cap_add: list[Annotated[str, AfterValidator(_own_capability)]] = []
    runtime: Literal["runc"] = "runc"
    cgroup: Literal["private"] = "private"


class NetworkSection(Section):
    harmless = "attachable labels name"
    driver: Literal["bridge"] = "bridge"
    internal: bool = False
    external: Off = False
    enable_ipv6: Off = False


class VolumeSection(Section):
    harmless = "labels"
    driver: Literal["local"] = "local"
    external: Off = False


class ComposeFile(Section):
    harmless = "name version"
    services: dict[Name, ServiceSection] = Field(min_length=1, max_length=64)
    networks: dict[str, NetworkSection] = {}
    volumes: dict[str, VolumeSection] = {}


def validated(document: object) -> ComposeFile:
    """The refusal names each key that is at fault."""
    try:
        return ComposeFile.model_validate(document)
    except ValidationError as error:
        complaints = []
        for fault in error.errors()[:10]:
            reason = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                reason = "is not supported"
            elif fault["type"] == "literal_error":
                reason = f"{fault['input']!r} is not supported; it may be {fault['ctx']['expected']}"
            elif fault["type"] in ("model_type", "dict_type"):
                reason = "must be a mapping"
            complaints.append(f"{'.'.join(map(str, fault['loc']))}: {reason}")
        raise refusal("; ".join(complaints)) from None
