"""Harbor's network policies, as Entomb's rules."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from harbor.models.task.config import NetworkMode, NetworkPolicy

_GLOBAL_UNICAST = ip_network("2000::/3")  # Outside it lie the IPv6 addresses that wrap private IPv4 ones.


def rules_for(policy: NetworkPolicy, granted: Sequence[str]) -> list[str]:
    """`granted` is the operator's own rules. Without them, nothing in a task leads to the host or its network."""
    if policy.network_mode == NetworkMode.PUBLIC:
        return ["public", *granted]
    return [rule for host in policy.allowed_hosts for rule in _rules_for_host(host, granted)] or ["none"]


def _rules_for_host(host: str, granted: Sequence[str]) -> list[str]:
    try:
        address = ip_address(host)
    except ValueError:
        return [f"{host}:*"]  # The supervisor skips a name's private addresses.
    literal = f"[{address}]" if address.version == 6 else str(address)
    if _is_public(address):
        return [f"{literal}:*"]
    rules = [rule for rule in granted if rule.startswith(f"{literal}:")]
    if rules or address.is_loopback:  # Under Docker that is the container's own, which needs no rule.
        return rules
    raise ValueError(f"allowed_hosts has {host}, which is not public; to grant it, add --ek allow={literal}:PORT")


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    return address.is_global and (address.version == 4 or address in _GLOBAL_UNICAST)
