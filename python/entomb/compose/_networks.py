"""Compose's networks, as groups. A sandbox is in one group, and all members of a group reach each other."""

import ipaddress
import re
from itertools import combinations

from ._schema import ComposeFile, ServiceSection
from ._service import refusal

HOST_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,252}")


def networks_of(service: ServiceSection) -> set[str]:
    return set() if service.network_mode else set(service.networks or ["default"])


def has_internet(service: ServiceSection, file: ComposeFile) -> bool:
    if service.network_mode and service.networks:
        raise refusal("network_mode: cannot go with `networks`")
    if undefined := networks_of(service) - {"default", *file.networks}:
        raise refusal(f"networks: {min(undefined)!r} is not defined")
    internal = {name for name, network in file.networks.items() if network.internal}
    return service.network_mode == "bridge" or bool(networks_of(service) - internal)


def groups(services: dict[str, ServiceSection]) -> dict[str, str]:
    """Of each service that has a network: the first of the services that it reaches."""
    attached = {name: networks for name, service in services.items() if (networks := networks_of(service))}
    reached = {name: [other for other in attached if attached[name] & attached[other]] for name in attached}
    for name, peers in reached.items():
        for one, other in combinations(peers, 2):
            if not attached[one] & attached[other]:
                raise refusal(
                    f"services.{name}.networks: it is not supported that {name} reaches both {one} and {other} "
                    "while those two are kept apart"
                )
        for key in ("ports", "expose"):
            if len(peers) > 1 and any(map(_is_udp, getattr(services[name], key))):
                raise refusal(f"services.{name}.{key}: UDP between services is not supported")
    return {name: peers[0] for name, peers in reached.items()}


def _is_udp(port: object) -> bool:
    return port.get("protocol") == "udp" if isinstance(port, dict) else str(port).endswith("/udp")


def aliases_of(name: str, services: dict[str, ServiceSection]) -> tuple[str, ...]:
    aliases = [alias for use in services[name].networks.values() for alias in use.aliases]
    aliases += [services[name].container_name or name]
    links = (link.partition(":") for service in services.values() for link in service.links)
    aliases += [alias for target, _, alias in links if target == name and alias]
    for alias in aliases:
        if not HOST_NAME.fullmatch(alias):
            raise refusal(f"{alias!r} is no host name")
    return tuple(alias for alias in dict.fromkeys(aliases) if alias != name)


def extra_host(entry: str) -> tuple[str, str]:
    name, _, address = entry.partition("=" if "=" in entry else ":")
    if address == "host-gateway":
        raise refusal("extra_hosts: host-gateway is not supported, since no service may reach the host")
    try:
        if HOST_NAME.fullmatch(name) and "%" not in address:
            return name, str(ipaddress.ip_address(address.strip("[]")))
    except ValueError:
        pass
    raise refusal(f"extra_hosts: {entry!r} is not NAME:ADDRESS")
