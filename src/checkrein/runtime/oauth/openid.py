"""An OpenID Connect sign-in: the code flow with PKCE, state and a nonce, which ends in a person's claims."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import sha256
from typing import Any

from pydantic import ConfigDict

from checkrein.runtime.oauth.client import Document, OAuthClient
from checkrein.runtime.oauth.discovery import AuthorizationServer, discover
from checkrein.runtime.oauth.grants import Attempt, Grants, Registration
from checkrein.runtime.oauth.verify import FRESH_SECONDS, InvalidToken, Verifier

_USUAL_SCOPES = ("profile", "email", "groups")


class _UserInfo(Document):
    model_config = ConfigDict(extra="allow")

    sub: str


class OpenId:
    """Its methods block, and raise OAuthError or InvalidToken. `client` is asked each time, for its secret."""

    def __init__(self, http: OAuthClient, issuer: str, client: Callable[[], Registration]) -> None:
        self._http, self._issuer, self._client = http, issuer, client
        self._verifier = Verifier(http, issuer)
        self._server: AuthorizationServer | None = None
        self._discovered = -math.inf

    def url(self, attempt: Attempt, scopes: Sequence[str] | None) -> str:
        """Where to send the browser. Without `scopes`, it asks for those of the usual ones that are offered."""
        grants = self._grants()
        if scopes is None:
            offered = grants.server.scopes_supported or ("profile", "email")
            scopes = [scope for scope in _USUAL_SCOPES if scope in offered]
        return grants.authorization_url(attempt, [*dict.fromkeys(["openid", *scopes])], nonce=_nonce(attempt))

    def claims(self, attempt: Attempt, answer: Mapping[str, str], wanted: Collection[str]) -> dict[str, Any]:
        """The ID token's, and if it lacks one that is `wanted`, those of the UserInfo endpoint too."""
        grants = self._grants()
        issued, client = grants.redeem(attempt, answer), grants.client.client_id
        claims = self._verifier.claims(issued.id_token or "", client)
        if claims.get("nonce") != _nonce(attempt) or claims.get("azp", client) != client:
            raise InvalidToken("The ID token belongs to another sign-in.")
        if not (url := grants.server.userinfo_endpoint) or all(name in claims for name in wanted):
            return claims
        more = self._http.get(_UserInfo, url, headers={"authorization": f"Bearer {issued.access_token}"})
        if more.sub != claims.get("sub"):
            raise InvalidToken("The UserInfo endpoint describes somebody else.")
        return more.model_dump() | claims

    def _grants(self) -> Grants:
        if self._server is None or time.monotonic() > self._discovered + FRESH_SECONDS:
            server = discover(self._http, self._issuer)
            # Some providers take PKCE without saying so. Should one ignore it, the nonce still binds the code.
            methods = server.code_challenge_methods_supported or ["S256"]
            self._server = server.model_copy(update={"code_challenge_methods_supported": methods})
            self._discovered = time.monotonic()
        return Grants(self._http, self._server, self._client())


def _nonce(attempt: Attempt) -> str:
    return sha256(f"nonce {attempt.verifier}".encode()).hexdigest()
