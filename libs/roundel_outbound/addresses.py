"""Which addresses may be connected to: public ones, and those that the operator lists."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeAlias

from roundel_contracts.built_in_tools import Destination

Address: TypeAlias = IPv4Address | IPv6Address
Resolver: TypeAlias = Callable[[str], Awaitable[Sequence[str]]]
"""Resolves a host name to its addresses, or raises `OSError`."""

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# What some versions of Python call global. The last is a service that Azure offers only to its own machines.
_NOT_PUBLIC = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20", "168.63.129.16/32")))


class UrlForbidden(Exception):
    """The URL is malformed, or its address is private and not in `http.allow`."""


class HostUnreachable(Exception):
    """No connection was made, so nothing was sent."""


async def resolve_with_system(host: str) -> Sequence[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def is_public(address: Address) -> bool:
    address = _unmapped(address)
    if address in _NAT64:
        address = IPv4Address(int(address) & 0xFFFFFFFF)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _NOT_PUBLIC)


class AddressGuard:
    """Resolves host names, and refuses addresses that are neither public nor allowed by the operator."""

    def __init__(self, allow: Iterable[str] = (), resolver: Resolver = resolve_with_system) -> None:
        self._allowed = [Destination.parse(each) for each in allow]
        self._resolver = resolver

    async def addresses(self, host: str, port: int) -> list[Address]:
        """The host's allowed addresses. Connect to these, never to the name, which could resolve differently."""
        found = list(dict.fromkeys(map(_unmapped, await self._resolve(host))))
        places = [each.place for each in self._allowed if each.port in (None, port)]
        if host.lower().removesuffix(".") in places:
            return found
        networks = [place for place in places if not isinstance(place, str)]
        if usable := [each for each in found if is_public(each) or any(each in network for network in networks)]:
            return usable
        entry = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        raise UrlForbidden(f"{host} is not a public address. The operator can list {entry} under `http.allow`.")

    async def _resolve(self, host: str) -> list[Address]:
        try:
            return [ip_address(host)]
        except ValueError:
            pass
        try:
            if found := await self._resolver(host):
                return [ip_address(each) for each in found]
        except (OSError, UnicodeError):
            pass
        raise HostUnreachable(f"The host {host} was not found. Check its spelling.")


def _unmapped(address: Address) -> Address:
    """Convert an IPv4-mapped IPv6 address to IPv4."""
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
