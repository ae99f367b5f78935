"""The gateway as an OAuth resource server: its metadata, its challenges, and the identity provider's tokens."""

from dataclasses import replace
from typing import Any, get_args
from urllib.parse import urlsplit

from checkrein.gateway.mcp.http.messages import Refused
from checkrein.parse.url import resolve
from checkrein.runtime.guard import Guard
from checkrein.runtime.oauth import RESOURCE_METADATA
from checkrein.runtime.oauth.client import OAuthClient
from checkrein.runtime.oauth.verify import InvalidToken, Verifier
from checkrein.spec.mcp import Identity
from checkrein.store.tokens import PREFIX, Role, Token, Tokens


class IdentityProvider:
    def __init__(self, guard: Guard, settings: Identity, tokens: Tokens) -> None:
        self._settings, self._tokens = settings, tokens
        self._verifier = Verifier(OAuthClient(guard.egress("mcp")), settings.issuer)
        self.metadata_path = RESOURCE_METADATA + urlsplit(settings.resource).path.rstrip("/")
        self.metadata = {
            "resource": settings.resource,
            "authorization_servers": [settings.issuer],
            "bearer_methods_supported": ["header"],
            **({"scopes_supported": settings.scopes} if settings.scopes else {}),
        }

    def identify(self, text: str | None) -> Token:
        if not text:
            raise self._challenge(401, "Send a bearer token.")
        try:
            token = self._tokens.verify(text) if text.startswith(PREFIX) else self._vouched(text)
        except InvalidToken as error:
            raise self._challenge(401, str(error), "invalid_token") from None
        if token is None:
            raise self._challenge(401, "The token is unknown, expired or revoked.", "invalid_token")
        return token

    def _vouched(self, text: str) -> Token:
        settings, names = self._settings, self._settings.claims
        claims = self._verifier.claims(text, settings.audience or settings.resource)
        granted = claims.get("scope", claims.get("scp"))
        granted = (
            granted.split() if isinstance(granted, str) else granted if isinstance(granted, list) else []
        )
        if not all(scope in granted for scope in settings.scopes):
            raise self._challenge(
                403, "The token lacks a scope that the gateway needs.", "insufficient_scope"
            )
        if names.principal == "email" and claims.get("email_verified", True) not in (True, "true"):
            raise Refused(403, "The token's `email` is not verified.")
        principal, tenant = _one(claims, names.principal), names.tenant and _one(claims, names.tenant)
        agents = _names(claims, names.agents) if names.agents else ()
        if names.agents and not agents:
            raise Refused(403, f"The token's `{names.agents}` names no agent.")
        roles = _names(claims, names.roles) if names.roles else ()
        if (token := self._tokens.of_identity(settings.issuer, tenant, principal)) is None:
            raise Refused(403, "The operator has revoked this caller's access.")
        # A group that happens to be called `admin` does not make one.
        return replace(token, agents=agents, further_roles=tuple(r for r in roles if r not in get_args(Role)))

    def _challenge(self, status: int, message: str, error: str | None = None) -> Refused:
        parts = {
            "error": error,
            "resource_metadata": resolve(self._settings.resource, self.metadata_path),
            "scope": " ".join(self._settings.scopes),
        }
        listed = ", ".join(f'{name}="{value}"' for name, value in parts.items() if value)
        refusal = Refused(status, message)
        refusal.headers = {"WWW-Authenticate": f"Bearer {listed}"}
        return refusal


def _one(claims: dict[str, Any], claim: str) -> str:
    if len(names := _names(claims, claim)) != 1:
        raise Refused(403, f"The token's `{claim}` must hold one name.")
    return names[0]


def _names(claims: dict[str, Any], claim: str) -> tuple[str, ...]:
    value = claims.get(claim, [])
    names = value if isinstance(value, list) else [value]
    if not all(
        isinstance(one, str) and one.strip() and one.isprintable() and len(one) <= 256 for one in names
    ):
        raise Refused(403, f"The token's `{claim}` must hold printable names of up to 256 characters.")
    return tuple(sorted(set(names)))
