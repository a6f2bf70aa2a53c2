"""A task's Dockerfile or compose file, read as Inspect's Docker provider reads it."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from inspect_ai.util import ComposeConfig, is_dockerfile

from ..compose import Build, ComposeError, Composer, OutsideError, Service, Stack, load

_START_SECONDS = 600
_START_SECONDS_BESIDE_CHECKS = 60
_METADATA = "SAMPLE_METADATA_"


def is_for_docker(config: object) -> bool:
    is_compose = isinstance(config, str) and config.endswith((".yaml", ".yml", ".json"))
    return is_compose or is_dockerfile(config) or isinstance(config, ComposeConfig)


def services_of(config: object, metadata: Mapping[str, object] | None) -> dict[str, Service]:
    """The default service comes first. Without `metadata`, a file that uses a sample's raises NeedsSampleError."""
    if is_dockerfile(config):
        file = Path(config).absolute()
        idle = ("tail", "-f", "/dev/null")
        return {"default": Service(build=Build(file.parent, file=file), command=idle, init=True, allow=())}
    source = config.model_dump(by_alias=True, exclude_none=True) if isinstance(config, ComposeConfig) else str(config)
    try:
        services = load(source, variables=_Variables(metadata), root=os.environ.get("ENTOMB_COMPOSE_ROOT"))
    except OutsideError as error:
        raise OutsideError(error.code, f"{error}; set ENTOMB_COMPOSE_ROOT to a folder that holds both") from None
    marked = [name for name, service in services.items() if service.extensions.get("x-default")]
    default = marked[-1] if marked else "default"
    if default not in services:
        raise ComposeError("compose_refused", "no service is named `default`, or has `x-default: true`")
    return {
        name: replace(services[name], pull="never") if services[name].extensions.get("x-local") else services[name]
        for name in (default, *services)
    }


async def bring_up(composer: Composer, services: Mapping[str, Service], task: str) -> Stack:
    await composer.prepare(services)  # That has no deadline.
    seconds = _seconds_to_start(services)
    try:
        async with asyncio.timeout(seconds):
            stack = await composer.up(services, labels={"task": task[:200]})
    except TimeoutError:
        raise TimeoutError(f"the sample's services were not up after {seconds:g} seconds") from None
    if (default := next(iter(services))) not in stack.sandboxes:
        await stack.down()
        raise ComposeError("service_failed", f"the service {default} has exited; give it a command that keeps running")
    return stack


def _seconds_to_start(services: Mapping[str, Service]) -> float:
    """Never less than the Docker provider allows."""
    checks = [service.healthcheck for service in services.values()]
    longest = max(
        check.start_period + ((check.retries or 3) + 1) * ((check.interval or 30) + (check.timeout or 30))
        for check in checks
    )
    return max(_START_SECONDS, _START_SECONDS_BESIDE_CHECKS + longest)


class NeedsSampleError(Exception):
    """The file cannot be read before a sample's metadata is known."""


class _Variables(Mapping[str, str]):
    """A sample's metadata, and those of this process's variables that its user has named."""

    def __init__(self, metadata: Mapping[str, object] | None) -> None:
        self._has_sample = metadata is not None
        passed = os.environ.get("ENTOMB_COMPOSE_VARIABLES", "").replace(",", " ").split()
        self._values: dict[str, object] = {name: os.environ[name] for name in passed if name in os.environ}
        self._values |= {_METADATA + key.replace(" ", "_").upper(): value for key, value in (metadata or {}).items()}

    def __getitem__(self, name: str) -> str:
        if name.startswith(_METADATA) and not self._has_sample:
            raise NeedsSampleError
        if name in os.environ and name not in self._values:  # Docker would pass it on, so "unset" would be wrong.
            raise ComposeError(
                "compose_refused", f"it reads your variable {name}; to allow that, set ENTOMB_COMPOSE_VARIABLES={name}"
            )
        return str(self._values[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
