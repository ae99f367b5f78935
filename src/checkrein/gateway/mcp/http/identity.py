"""The gateway as an OAuth resource server: its metadata, its challenges, and the identity provider's tokens."""

from dataclasses import replace
from typing import get_args
from urllib.parse import urlsplit

from checkrein.gateway.mcp.http.messages import Refused
from checkrein.parse.url import resolve
from checkrein.runtime.guard import Guard
from checkrein.runtime.oauth import RESOURCE_METADATA
from checkrein.runtime.oauth.claims import UnusableClaim, agents_of, all_names, one_name, principal_of
from checkrein.runtime.oauth.client import OAuthClient
from checkrein.runtime.oauth.verify import InvalidToken, Verifier
from checkrein.spec.identity import Identity
from checkrein.spec.mcp import ProtectedResource
from checkrein.store.tokens import PREFIX, Role, Token, Tokens


class IdentityProvider:
    def __init__(self, guard: Guard, identity: Identity, settings: ProtectedResource, tokens: Tokens) -> None:
        self._identity, self._settings, self._tokens = identity, settings, tokens
        self._verifier = Verifier(OAuthClient(guard.egress("identity")), identity.issuer)
        self.metadata_path = RESOURCE_METADATA + urlsplit(settings.resource).path.rstrip("/")
        self.metadata = {
            "resource": settings.resource,
            "authorization_servers": [identity.issuer],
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
        except UnusableClaim as error:
            raise Refused(403, str(error)) from None
        if token is None:
            raise self._challenge(401, "The token is unknown, expired or revoked.", "invalid_token")
        return token

    def _vouched(self, text: str) -> Token:
        settings, names = self._settings, self._identity.claims
        claims = self._verifier.claims(text, settings.audience or settings.resource)
        granted = claims.get("scope", claims.get("scp"))
        granted = (
            granted.split() if isinstance(granted, str) else granted if isinstance(granted, list) else []
        )
        if not all(scope in granted for scope in settings.scopes):
            raise self._challenge(
                403, "The token lacks a scope that the gateway needs.", "insufficient_scope"
            )
        principal, tenant = principal_of(claims, names), names.tenant and one_name(claims, names.tenant)
        agents = agents_of(claims, names)
        roles = all_names(claims, names.roles) if names.roles else ()
        if (token := self._tokens.of_identity(self._identity.issuer, tenant, principal)) is None:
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
