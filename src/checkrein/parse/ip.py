"""Classifies IP addresses and host names for SSRF checks: loopback, private, cloud metadata and so on."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

# The first match names the class. `ipaddress.is_global` is true for multicast and for tunnelled addresses.
_RANGES = {
    "metadata": "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::/32",
    "loopback": "127.0.0.0/8 ::1",
    "unspecified": "0.0.0.0/8 ::",
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
    "link-local": "169.254.0.0/16 fe80::/10",
    "carrier-grade NAT": "100.64.0.0/10",
    "multicast": "224.0.0.0/4 ff00::/8",
    "reserved": "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
    "240.0.0.0/4 2001::/23 2001:db8::/32 3fff::/20 ::/3 4000::/2 8000::/1",
}
_NETWORKS = [(ip_network(text), name) for name, ranges in _RANGES.items() for text in ranges.split()]
_NAT64 = ip_network("64:ff9b::/96")
_SUFFIXES = {
    "metadata": (".metadata", ".metadata.google.internal", ".metadata.goog", ".instance-data"),
    "loopback": (".localhost", ".localhost.localdomain", ".ip6-localhost", ".ip6-loopback"),
    "private": (".internal", ".local", ".localdomain", ".home.arpa"),
}


def parse_address(host: str) -> Address | None:
    """The address that a URL's parsed host or a resolver's answer spells. None for a name."""
    if ":" not in host and not host[-1:].isdigit():
        return None
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def address_class(address: Address) -> str | None:
    """The address's class, or None if it is public. An embedded IPv4 address decides the class."""
    if isinstance(address, IPv6Address):
        carried = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = carried or address.ipv4_mapped or address.sixtofour or address
    return next((name for network, name in _NETWORKS if address in network), None)


def host_class(host: str) -> str | None:
    """The class of a URL's parsed host, as far as it shows without resolving it."""
    if address := parse_address(host):
        return address_class(address)
    return next((name for name, suffixes in _SUFFIXES.items() if f".{host}".endswith(suffixes)), None)
