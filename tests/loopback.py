"""Keeps pytest's own process on loopback, for a run outside the network namespace of `make test`."""

import errno
import socket
from ipaddress import ip_address


def refuse_other_hosts(event, arguments):
    """An audit hook that fails as the namespace would. It sees neither child processes nor C libraries."""
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        sock, address = arguments
        if address and sock.family in (socket.AF_INET, socket.AF_INET6) and not _is_loopback(address[0]):
            raise OSError(errno.ENETUNREACH, f"Tests may reach only loopback, not {address[0]}")
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
        if host and host != "localhost" and _address(host) is None:
            raise socket.gaierror(socket.EAI_NONAME, f"Tests may look up only localhost, not {host}")


def _is_loopback(host):
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _address(host):
    """Reads IPv4 as the resolver does, so `127.1` is an address. A name gives None."""
    try:
        address = ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return None
    return getattr(address, "ipv4_mapped", None) or address
