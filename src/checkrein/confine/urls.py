"""Checks a URL against the `network` allow-lists and the SSRF rules, without resolving its host."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import get_args

from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.parse.ip import host_class
from checkrein.parse.url import Hosts, Url, parse_service, parse_url
from checkrein.spec.load import Spec
from checkrein.spec.network import Method, Reach, Scheme, Surface

_SCHEMES, _METHODS = get_args(Scheme), get_args(Method)
_MALFORMED = Reason.deny(
    "network.url",
    "The URL is malformed or ambiguous, or holds credentials.",
    suggestion="Write it as https://host/path, with no user name, backslash or control character.",
)
_PRIVATE_SERVICE = Reason.ask(
    "network.private_service",
    "The line connects to a database or a repository on a private network.",
    suggestion="Approve it, or list the host under `network.exceptions`.",
)
_compiled = lru_cache(maxsize=1024)(Hosts)


class UrlRules:
    def __init__(self, spec: Spec) -> None:
        self.settings = network = spec.settings.network
        self._spec = spec
        self._surfaces: dict[str, Surface] = dict(network.surfaces)
        self._exceptions = [(Hosts(entry.hosts), entry) for entry in network.exceptions.values()]
        self.credentials = [(Hosts(entry.hosts), entry) for entry in network.credentials.values()]
        self.bound_hosts = Hosts(network.bind)
        self.adds_headers = bool(network.credentials or network.bind)
        self._judged = lru_cache(maxsize=1024)(self._judge)

    def surface(self, name: str) -> Surface:
        if name not in self._surfaces:
            raise UsageError(f"Unknown surface {name!r}. Use one of {', '.join(self._surfaces)}.")
        return self._surfaces[name]

    def for_oauth(self, surface: str, seconds: float, max_bytes: int) -> "UrlRules":
        """The same reach, for short requests to URLs that another party chose. So they get no added header."""
        rules, own = copy(self), self.surface(surface)
        limits = {"timeout": min(own.timeout, seconds), "max_bytes": min(own.max_bytes, max_bytes)}
        rules._surfaces = {surface: own.model_copy(update=limits | {"content_types": None})}
        rules.credentials, rules.bound_hosts, rules.adds_headers = [], Hosts(()), False
        return rules

    def check(
        self,
        url: str,
        *,
        surface: str = "tools",
        method: str | None = None,
        hosts: Sequence[str] | None = None,
    ) -> Sequence[Reason]:
        """The objections to a URL. `hosts` is the `egress` list of the tool that it is for."""
        return self.check_parsed(parse_url(url), surface=surface, method=method, hosts=hosts)

    def check_for_client(self, url: str, hosts: Sequence[str] | None) -> Sequence[Reason]:
        """A database's, a repository's or a bucket's URL is held to the rules for its host and port."""
        if not (service := parse_service(url)):
            return self.check(url, hosts=hosts)
        reasons = self.check(f"https://{service.authority}", hosts=hosts)
        private = self.not_public("private")
        return [_PRIVATE_SERVICE if reason == private else reason for reason in reasons]

    def check_model_server(self, url: str, chosen: str) -> Sequence[Reason]:
        """The lists apply, but the host of the URL that the application has `chosen` need not be public."""
        target, own = parse_url(url), parse_url(chosen)
        is_chosen = target and own and target.hostname == own.hostname
        reasons = self.check(url, surface="model", method="POST")
        return [reason for reason in reasons if not (is_chosen and reason.code == "network.address")]

    def check_parsed(
        self, url: Url | None, *, surface: str, method: str | None, hosts: Sequence[str] | None
    ) -> Sequence[Reason]:
        if url is None or len(url.hostname) > 253 or ".." in url.host:
            return (_MALFORMED,)
        listed = None if hosts is None else tuple(hosts)
        return self._judged(url.scheme, url.hostname, url.port_number, surface, method, listed)

    def excepted(self, host: str, port: int, surface: str) -> bool:
        """Whether an exception names this host or address."""
        spellings = (host, "127.0.0.1", "::1") if host == "localhost" else (host,)
        return any(
            spelling in hosts
            and (entry.ports is None or port in entry.ports)
            and (entry.surfaces is None or surface in entry.surfaces)
            for hosts, entry in self._exceptions
            for spelling in spellings
        )

    def not_public(self, kind: str) -> Reason:
        return self.deny(
            "address",
            f"The host's address is {kind}, not public.",
            "If it is meant to be reached, name the host or its range under `network.exceptions`.",
            "exceptions",
        )

    def deny(self, code: str, message: str, suggestion: str, *key: str) -> Reason:
        location = self._spec.locate("network", *key)
        return Reason.deny(f"network.{code}", message, suggestion=suggestion, location=location)

    def _judge(
        self, scheme: str, host: str, port: int, surface: str, method: str | None, hosts: Sequence[str] | None
    ) -> Sequence[Reason]:
        own = self.surface(surface)
        if scheme not in _SCHEMES:
            return (self.deny("scheme", "The URL's scheme is not allowed.", "Use HTTPS."),)
        if method is not None and method.upper() not in _METHODS:
            return (self.deny("method", "The method is not allowed.", f"Use one of {', '.join(_METHODS)}."),)
        reasons = [
            *self._unlisted(self.settings, (), scheme, host, port, method),
            *self._unlisted(own, ("surfaces", surface), scheme, host, port, method),
        ]
        if hosts is not None and host not in _compiled(tuple(hosts)):
            suggestion = "Add it to `egress` in the tool's manifest."
            reasons.append(self.deny("host", "The host is not among this tool's hosts.", suggestion))
        if self.settings.require_allow and (self.settings.allow, own.allow, hosts) == (None, None, None):
            message = "Hosts must come from an allow-list, and none applies."
            reasons.append(
                self.deny("host", message, "List the host under `network.allow`.", "require_allow")
            )
        if (kind := host_class(host)) and not self.excepted(host, port, surface):
            reasons.append(self.not_public(kind))
        return tuple(reasons)

    def _unlisted(
        self, reach: Reach, section: tuple[str, ...], scheme: str, host: str, port: int, method: str | None
    ) -> Iterator[Reason]:
        for part, key, passes in (
            ("host", "allow", reach.allow is None or host in _compiled(tuple(reach.allow))),
            ("scheme", "schemes", reach.schemes is None or scheme in reach.schemes),
            ("port", "ports", reach.ports is None or port in reach.ports),
            ("method", "methods", reach.methods is None or method is None or method.upper() in reach.methods),
        ):
            if not passes:
                suggestion = f"Add it to `{'.'.join(('network', *section, key))}`."
                yield self.deny(part, f"The {part} is not allowed.", suggestion, *section, key)
