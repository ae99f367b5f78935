"""Parses URLs as a browser does (WHATWG), rejecting those that parsers disagree on, and matches host patterns."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

import ada_url

from checkrein.parse.ip import host_class, parse_address

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
# Parsers disagree on where the host ends after a backslash, a control character, a space or an `@`.
_AMBIGUOUS = re.compile(r"[^/?#@ ]*+(?://[^/?#@ ]*+)?[@ ]")
# The parser's own output, which escapes each delimiter inside a part. Asking it for six parts costs far more.
_NORMAL = re.compile(r"([^:]+)://(\[[^\]]+\]|[^/?#:@]+)(?::(\d+))?(/[^?#]*)?(\?[^#]*)?(#.*)?")
# A database or a repository, as a client's command line names it. A query can name another host.
_SERVICE = re.compile(
    r"([a-z0-9]+)(?:\+\w+)?://(?:[\w.%:~!*+-]+@)?([\w.-]+|\[[\da-f:.]+\])(?::(\d+))?(?:/[^?#@\\]*)?"
    r"(?:\?(?!.*(?:host|port|addr|serv|prox|sock|%))[\w=&.-]*)?",
    re.IGNORECASE | re.ASCII,
)
_SERVICE_PORTS = {
    "ssh": 22, "sftp": 22, "rsync": 873, "git": 9418, "postgres": 5432, "postgresql": 5432, "mysql": 3306,
    "mariadb": 3306, "sqlserver": 1433, "clickhouse": 9000, "redis": 6379, "rediss": 6379, "mongodb": 27017,
    "bolt": 7687, "neo4j": 7687, "amqp": 5672, "amqps": 5671, "nats": 4222,
    "s3": 443, "gs": 443, "az": 443, "oci": 443, "docker": 443,
}  # fmt: skip
_CLIMBS = re.compile(r"[^?#]*/(?:\.|%2e){2} *(?:[/?#]|\Z)", re.IGNORECASE)
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*\.?")


class Url(NamedTuple):
    scheme: str
    host: str
    port: str
    path: str
    query: str
    fragment: str

    @property
    def hostname(self) -> str:
        """The host as lists name it, without the root's dot."""
        return self.host.removesuffix(".")

    @property
    def port_number(self) -> int:
        return int(self.port) if self.port else 443 if self.encrypted else 80

    @property
    def encrypted(self) -> bool:
        return self.scheme in ("https", "wss")

    @property
    def authority(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def href(self) -> str:
        """What a request asks for. The fragment is never sent."""
        return f"{self.origin}{self.path}{self.query}"


def parse_url(text: str) -> Url | None:
    """Parse a URL; None unless it has a host and no credentials. With no scheme, it is HTTPS."""
    text = text.strip(" ")
    if "\\" in text or not text.isprintable() or _AMBIGUOUS.match(text):
        return None
    if not _SCHEME.match(text):
        if text.startswith("/"):
            return None
        text = f"https://{text}"
    try:
        parts = _NORMAL.fullmatch(ada_url.normalize_url(text))
    except ValueError:
        return None
    if not parts or "://" not in text[: len(parts[1]) + 3]:
        return None
    scheme, host, port, path, query, fragment = parts.groups("")
    return Url(
        scheme, host, port, path, query.removesuffix("?") and query, fragment.removesuffix("#") and fragment
    )


def secure_url(text: str) -> Url | None:
    """The URL, if it is HTTPS, or HTTP on loopback."""
    url = parse_url(text) if text.lower().startswith(("https://", "http://")) else None
    return url if url and (url.encrypted or url.hostname in _LOOPBACK) else None


def is_under(address: str, base: str, *, patterns: bool = False) -> bool:
    """Whether it has the origin of `base`, and its path or one below. With `patterns`, that host may be `*.name`."""
    url, above = parse_url(address), parse_url(base)
    if url is None or above is None:
        return False
    return (
        (url.scheme, url.port) == (above.scheme, above.port)
        and url.hostname in (Hosts([above.hostname]) if patterns else [above.hostname])
        and f"{url.path}/".startswith(f"{above.path.rstrip('/')}/")
        # A server may decode these into a path that leaves the allowed one.
        and not any(escape in url.path[len(above.path) :].lower() for escape in ("%2f", "%5c"))
        and above.query in ("", url.query)
    )


def climbs(text: str) -> bool:
    """Whether its path has a `..`. A browser drops the segment before that, and many other clients send it."""
    return bool(_CLIMBS.match(text))


def resolve(page: str, link: str) -> str | None:
    """Where a link on a page leads. None if either is malformed."""
    base = parse_url(page)
    try:
        return base and str(ada_url.join_url(base.href, link))
    except ValueError:
        return None


def parse_service(text: str) -> Url | None:
    """The scheme, host and port of a URL such as `postgresql://ada@db/shop` or `s3://bucket/key`."""
    found = _SERVICE.fullmatch(text)
    if not found or (scheme := found[1].lower()) not in _SERVICE_PORTS:
        return None
    port = found[3] or str(_SERVICE_PORTS[scheme])
    url = parse_url(f"https://{found[2]}:{port}")
    return url and url._replace(scheme=scheme, port=port)


def loopback_port(url: str) -> int | None:
    parsed = parse_service(url) or parse_url(url)
    return parsed.port_number if parsed and host_class(parsed.hostname) == "loopback" else None


def without_credentials(url: str) -> str:
    """The scheme, host and port, for records: a path or a query can hold a token too."""
    try:
        parts = ada_url.parse_url(
            url if _SCHEME.match(url) else f"https://{url}", attributes=("protocol", "host")
        )
    except ValueError:
        return "(not a URL)"
    return f"{parts['protocol']}//{parts['host']}" if parts["host"] else "(not a URL)"


def host_pattern(text: str) -> str | IPv4Network | IPv6Network | None:
    """A name, `*.name`, `*`, an address or a range, in the form that is compared. None for anything else."""
    if text == "*":
        return text
    try:
        return ip_network(text.strip("[]"))
    except ValueError:
        name = text.removeprefix("*.")
    url = parse_url(name) if _NAME.fullmatch(name) else None
    if url is None or parse_address(url.hostname):
        return None
    return url.hostname if name == text else f"*.{url.hostname}"


class Hosts:
    """A list of host patterns. `*.name` covers every subdomain, but not `name` itself."""

    def __init__(self, patterns: Iterable[str]) -> None:
        parsed = [pattern for pattern in map(host_pattern, patterns) if pattern]
        self._names = {pattern for pattern in parsed if isinstance(pattern, str)}
        self._suffixes = tuple(name[1:] for name in self._names if name.startswith("*"))
        self._networks = [pattern for pattern in parsed if not isinstance(pattern, str)]

    def __contains__(self, host: str) -> bool:
        if host in self._names or host.endswith(self._suffixes):
            return True
        address = parse_address(host) if self._networks else None
        return address is not None and any(address in network for network in self._networks)


_LOOPBACK = Hosts(["localhost", "127.0.0.0/8", "::1"])
