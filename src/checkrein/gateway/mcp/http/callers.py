"""Who may call: bearer token authentication, and Host and Origin checks against DNS rebinding and CSRF."""

import re
from collections.abc import Collection
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers

from checkrein.gateway.mcp.http.messages import Refused, single
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp.jsonrpc import Json
from checkrein.runtime.oauth import RESOURCE_METADATA
from checkrein.store.tokens import Token, Tokens

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::[0-9]{1,5})?")


class Callers:
    """Says who calls: by one of the store's tokens, or with `mcp.identity`, by one of the provider's."""

    def __init__(self, guard: Guard, tokens: Tokens) -> None:
        self._tokens, self._provider = tokens, None
        settings = guard.spec.settings
        if settings.identity and settings.mcp.identity:
            from checkrein.gateway.mcp.http.identity import IdentityProvider

            self._provider = IdentityProvider(guard, settings.identity, settings.mcp.identity, tokens)

    def identify(self, text: str | None) -> Token:
        """Raises Refused. It blocks."""
        return self._provider.identify(text) if self._provider else authenticate(self._tokens, text)

    def metadata(self, suffix: str) -> Json | None:
        """The protected-resource metadata (RFC 9728), if it is published under the well-known path and this."""
        if self._provider and (not suffix or RESOURCE_METADATA + suffix == self._provider.metadata_path):
            return self._provider.metadata
        return None


def bearer(headers: Headers) -> str | None:
    scheme, _, text = (single(headers, "Authorization") or "").partition(" ")
    return text.strip() if scheme.lower() == "bearer" else None


def authenticate(tokens: Tokens, text: str | None) -> Token:
    if token := tokens.verify(text or ""):
        return token
    raise Refused(401, "Send a valid bearer token. The operator creates them.")


def granted_agent(token: Token, named: str | None) -> str | None:
    if named is None and len(token.agents) <= 1:
        return next(iter(token.agents), None)
    if named not in token.agents:
        raise Refused(403, "The Checkrein-Agent header must name an agent that the token is granted.")
    return named


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def require_ours(headers: Headers, names: Collection[str]) -> None:
    if not is_ours(single(headers, "Host") or "", single(headers, "Origin"), names):
        raise Refused(403, "The Host or the Origin is not this server's.")


def is_ours(host: str, origin: str | None, names: Collection[str]) -> bool:
    """Whether the Host and Origin are this server's. Any IP address passes, since rebinding needs a name."""
    if not (match := _AUTHORITY.fullmatch(host.lower())):
        return False
    name = match[1] or match[2]
    known = name == "localhost" or name in names or _address(name) is not None
    return known and (origin is None or origin.lower() in (f"http://{match[0]}", f"https://{match[0]}"))


@lru_cache(maxsize=16)
def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
