"""The names by which services know each other. A group resolves one for each member, and /etc/hosts has the rest."""

import re
from collections.abc import Mapping

from .. import Sandbox
from ._service import Service, refusal

_HOSTS = "/etc/hosts"


def hostname_of(name: str, service: Service) -> str:
    if service.hostname:
        return service.hostname
    is_label = re.fullmatch(r"[A-Za-z_][\w-]{0,62}", name) and name.lower() != "localhost"
    return name if is_label else "service-" + name.replace(".", "-")[:50]


def peers_of(service: Service, services: Mapping[str, Service]) -> dict[str, Service]:
    """Itself too, unless it has no network."""
    return {name: other for name, other in services.items() if service.network and other.network == service.network}


def _further_names(name: str, service: Service) -> list[str]:
    return [other for other in (name, *service.aliases) if other != hostname_of(name, service)]


async def write_hosts(services: Mapping[str, Service], sandboxes: Mapping[str, Sandbox]) -> None:
    """Call it before any command runs, while each file is still as Entomb wrote it."""
    lines = {}
    for name, service in services.items():
        if service.network and (further := _further_names(name, service)):
            own = rf"(?im)^([0-9.]+) {re.escape(hostname_of(name, service))}$"
            if not (found := re.search(own, (await sandboxes[name].read(_HOSTS)).decode(errors="replace"))):
                raise refusal(f"services.{name}.volumes: a service with several names cannot replace {_HOSTS}")
            lines[name] = f"{found[1]} {' '.join(further)}\n"
    for name, service in services.items():
        added = [f"{address} {host}\n" for host, address in service.extra_hosts]
        added += [lines[peer] for peer in peers_of(service, services) if peer in lines]
        if added:
            box = sandboxes[name]
            await box.write(_HOSTS, await box.read(_HOSTS) + "".join(added).encode(), user="0")
