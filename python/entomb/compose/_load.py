"""From compose files to services."""

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from .. import Limits
from .._aliases import HostPath
from ._binds import with_binds
from ._document import Document, in_long_form, merged, parse, with_variables
from ._folder import Folder, read_text
from ._networks import aliases_of, extra_host, groups, has_internet
from ._schema import BuildSection, ComposeFile, HealthSection, ServiceSection, validated
from ._service import Build, ComposeError, Condition, Healthcheck, PullPolicy, Service, printable, refusal
from ._variables import parse_variables
from ._volumes import shared_names, with_storage

_PULL_POLICIES: dict[str, PullPolicy] = {"always": "always", "never": "never"}


def load(
    *sources: HostPath | Mapping[str, Any],
    variables: Mapping[str, str] | None = None,
    folder: HostPath | None = None,
    root: HostPath | None = None,
    copy_binds: bool = False,
) -> dict[str, Service]:
    """The services by name. Raises `ComposeError` for whatever Entomb cannot run as Docker would.

    Each source is a file, or a mapping that holds what a file would. Later ones are merged over earlier ones.
    `${NAME}` comes from `variables`, or else from the `.env` in `folder`, and never from this process's environment.
    Relative paths start from `folder`, which by default is the first file's, or else the current one. No path may
    lead out of `root`, which by default is `folder`. A writable bind is refused, unless `copy_binds` says that
    nothing on the host needs its writes: then it gets a copy of its files.
    """
    files = [Path(source).absolute() for source in sources if not isinstance(source, Mapping)]
    start = Path(folder or (files[0].parent if files else ".")).absolute()
    place = Folder(start, Path(root or start).absolute())
    known = variables if variables is not None else {}
    if (start / ".env").is_file():
        with _blaming(f"{start / '.env'}: "):
            defaults = parse_variables(read_text(place.find("it is a link", ".env")), known)
        known = ChainMap(known, defaults)  # type: ignore[arg-type]  # It is only read.
    document: Document = {}
    for source in sources:
        document = merged(document, _read(source, place, known))
    with _blaming(f"{files[-1]}: " if files else ""):
        return _services(validated(document), place, known, copy_binds)


@contextmanager
def _blaming(prefix: str) -> Iterator[None]:
    try:
        yield
    except ComposeError as error:
        raise type(error)(error.code, printable(prefix) + error.message) from None
    except RecursionError:
        raise refusal(f"{prefix}it is nested too deeply") from None


def _read(source: HostPath | Mapping[str, Any], folder: Folder, variables: Mapping[str, str]) -> Document:
    if isinstance(source, Mapping):
        return in_long_form(with_variables(source, variables))
    file = Path(source).absolute()
    if file.is_relative_to(folder.root):  # The task's own may be a link. One from elsewhere is the caller's.
        folder.find("the compose file", file)
    text = read_text(file)
    with _blaming(f"{file}: "):
        return in_long_form(with_variables(parse(text), variables))


def _services(file: ComposeFile, folder: Folder, variables: Mapping[str, str], copy_binds: bool) -> dict[str, Service]:
    sections = {name: section for name, section in file.services.items() if not section.profiles}
    shared = shared_names(sections)
    networks = groups(sections)
    services, binds = {}, {}
    for name, section in sections.items():
        with _blaming(f"services.{name}."):
            service = replace(
                _service(section, folder, variables),
                allow=("public",) if has_internet(section, file) else (),
                network=networks.get(name),
                aliases=aliases_of(name, sections),
            )
            services[name], binds[name] = with_storage(service, section, folder, copy_binds, shared)
    services = with_binds(services, binds)
    check_order(services)
    # `image` beside `build` is a tag for the other services. Storing it would let a task replace any of your images.
    tagged = {service.image: service.build for service in services.values() if service.image and service.build}
    for name, service in services.items():
        if build := service.build or tagged.get(service.image or ""):
            services[name] = replace(service, image=None, build=build)
    return services


def _service(section: ServiceSection, folder: Folder, variables: Mapping[str, str]) -> Service:
    if not section.image and not section.build:
        raise refusal("image: a service needs that or `build`")
    restart, _, most_restarts = section.restart.partition(":")
    linked: dict[str, Condition] = {link.partition(":")[0]: "service_started" for link in section.links}
    return Service(
        image=section.image,
        pull=_PULL_POLICIES.get(section.pull_policy, "missing"),
        build=_build(section.build, folder, variables) if section.build else None,
        entrypoint=None if section.entrypoint is None else tuple(section.entrypoint),
        command=None if section.command is None else tuple(section.command),
        environment=_filled(_env_files(section, folder, variables) | section.environment, variables),
        working_dir=section.working_dir or None,
        user=section.user or None,
        init=section.init,
        tty=section.tty,
        stdin_open=section.stdin_open,
        restart="no" if restart in ("no", "false") else "on-failure" if restart == "on-failure" else "always",
        most_restarts=int(most_restarts or 0) or None,
        depends_on=linked | {name: dependency.condition for name, dependency in section.depends_on.items()},
        healthcheck=_healthcheck(section.healthcheck),
        limits=_limits(section),
        hostname=section.hostname or None,
        extra_hosts=tuple(map(extra_host, section.extra_hosts)),
        extensions=section.extensions,
    )


def _build(section: BuildSection, folder: Folder, variables: Mapping[str, str]) -> Build:
    if "://" in section.context or section.context.startswith("git@"):
        raise refusal("build.context: a URL is not supported")
    context = folder.find("build.context", section.context)
    return Build(
        context,
        file=folder.find("build.dockerfile", context / section.dockerfile),
        target=section.target or None,
        args=_filled(section.args, variables),
        no_cache=section.no_cache,
        allow=() if section.network == "none" else ("public",),
    )


def _env_files(section: ServiceSection, folder: Folder, variables: Mapping[str, str]) -> dict[str, str]:
    defined: dict[str, str] = {}
    for file in section.env_file:
        path = folder.find("env_file", file.path)
        if file.required or os.path.exists(path):
            with _blaming(f"env_file: {file.path}: "):
                known = ChainMap(variables, defined)  # type: ignore[arg-type]  # It is only read.
                defined |= parse_variables(read_text(path), known)
    return defined


def _filled(given: Mapping[str, str | None], variables: Mapping[str, str]) -> dict[str, str]:
    """A name without a value takes the variable's, if there is one."""
    values = {name: variables.get(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in values.items() if value is not None}


def _healthcheck(section: HealthSection) -> Healthcheck:
    test = ("NONE",) if section.disable else tuple(section.test)
    if test and test[0] != "NONE" and (test[0] not in ("CMD", "CMD-SHELL") or len(test) == 1):
        raise refusal("healthcheck.test: a list must be NONE, or CMD or CMD-SHELL and then a command")
    return Healthcheck(test=test, **section.model_dump(exclude={"test", "disable", "extensions"}))


def _limits(section: ServiceSection) -> Limits:
    """To Docker, 0 and -1 mean no limit."""
    deployed = section.deploy.resources.limits
    return Limits(
        memory=deployed.memory or section.mem_limit or None,
        cpus=deployed.cpus or section.cpus or None,
        pids=max(deployed.pids or section.pids_limit, 0) or None,
        stack="unlimited" if section.ulimits.stack == -1 else section.ulimits.stack,
    )


def check_order(services: Mapping[str, Service]) -> None:
    for name, service in services.items():
        if missing := service.depends_on.keys() - services.keys():
            raise refusal(f"services.{name}.depends_on: {min(missing)!r} is no service, or is in a profile")
    try:
        TopologicalSorter({name: service.depends_on for name, service in services.items()}).prepare()
    except CycleError as error:
        raise refusal(f"depends_on: these services wait for each other: {', '.join(error.args[1][1:])}") from None
