"""Stops SSRF by DNS rebinding: resolves a host once and checks every address, for the caller to connect to."""

import socket
from collections.abc import Callable, Sequence

from checkrein.confine.urls import UrlRules
from checkrein.core.decision import Decision
from checkrein.core.errors import Denied
from checkrein.parse.ip import address_class, parse_address

Resolver = Callable[[str, int], Sequence[str]]


def system_resolver(host: str, port: int) -> Sequence[str]:
    return [str(answer[4][0]) for answer in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def resolve(resolver: Resolver, host: str, port: int) -> list[str]:
    """The host's addresses, unvetted. Empty if it has none, or if an answer is not an address."""
    try:
        answers = [host] if parse_address(host) else resolver(host, port)
    except (OSError, UnicodeError):
        return []
    addresses = dict.fromkeys(map(parse_address, answers))
    return [] if None in addresses else [str(address) for address in addresses]


def vetted_addresses(rules: UrlRules, resolver: Resolver, host: str, port: int, surface: str) -> list[str]:
    """The host's addresses. Raises Denied if any is neither public nor excepted."""
    addresses = resolve(resolver, host, port)
    if not addresses:
        raise Denied.because("network.unresolved", "The host does not resolve.", suggestion="Check its name.")
    name = host.removesuffix(".")
    # An exception for loopback admits the name `localhost`, but not whatever a resolver gives for it.
    named = rules.excepted(name, port, surface)
    for address in filter(None, map(parse_address, addresses)):
        kind = address_class(address)
        by_name = named and (name != "localhost" or kind == "loopback")
        if kind and not by_name and not rules.excepted(str(address), port, surface):
            raise Denied(Decision.of([rules.not_public(kind)]))
    return addresses
