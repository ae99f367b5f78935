"""A client's side of the authorization code flow with PKCE, and of registration, refresh and revocation."""

import hmac
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from pydantic import Field

from checkrein.runtime.oauth.client import D, Document, OAuthClient, OAuthError, error_code
from checkrein.runtime.oauth.discovery import AuthorizationServer

_BASIC, _POST = "client_secret_basic", "client_secret_post"

Printable = Annotated[str, Field(pattern=r"^[!-~]*$", max_length=16_384)]


class Registration(Document):
    client_id: Annotated[Printable, Field(min_length=1)]
    client_secret: Printable | None = None
    token_endpoint_auth_method: str | None = None


class Issued(Document):
    """A token response."""

    access_token: Annotated[Printable, Field(min_length=1)]
    token_type: Annotated[str, Field(pattern="(?i)^bearer$")] = "Bearer"  # noqa: S105
    expires_in: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    refresh_token: Printable | None = None
    id_token: Printable | None = None


def register(
    http: OAuthClient, server: AuthorizationServer, redirect_uri: str, scopes: Sequence[str]
) -> Registration:
    """Register a native client (RFC 7591), with no secret if the server allows that."""
    if server.registration_endpoint is None:
        raise OAuthError("The authorization server does not register clients by itself.", "no_registration")
    metadata = {
        "client_name": "Checkrein",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": _first_offered(server, "none", _BASIC, _POST),
        **({"scope": " ".join(scopes)} if scopes else {}),
    }
    return http.post(Registration, server.registration_endpoint, json=metadata)


@dataclass(frozen=True, repr=False)
class Attempt:
    """What one sign-in keeps while the browser is away."""

    redirect_uri: str
    state: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)

    def is_answered_by(self, answer: Mapping[str, str]) -> bool:
        return hmac.compare_digest(answer.get("state", "").encode(errors="replace"), self.state.encode())


@dataclass(frozen=True, repr=False)
class Grants:
    """One client at one authorization server. Its tokens are for `resource` (RFC 8707), if there is one."""

    http: OAuthClient
    server: AuthorizationServer
    client: Registration
    resource: str | None = None

    def authorization_url(self, attempt: Attempt, scopes: Sequence[str], **more: str) -> str:
        if self.server.authorization_endpoint is None:
            raise OAuthError("The authorization server has no `authorization_endpoint`.")
        if "S256" not in (self.server.code_challenge_methods_supported or ()):
            raise OAuthError("The authorization server does not offer PKCE with S256.")
        query = {
            "response_type": "code",
            "client_id": self.client.client_id,
            "redirect_uri": attempt.redirect_uri,
            "state": attempt.state,
            "code_challenge": urlsafe_b64encode(sha256(attempt.verifier.encode()).digest())
            .decode()
            .rstrip("="),
            "code_challenge_method": "S256",
            "resource": self.resource,
            "scope": " ".join(scopes),
            # OpenID Connect ignores `offline_access` without this.
            "prompt": "consent" if "offline_access" in scopes else None,
            **more,
        }
        endpoint = self.http.for_browser(self.server.authorization_endpoint)
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(_given(query))}"

    def redeem(self, attempt: Attempt, answer: Mapping[str, str]) -> Issued:
        """`answer` is the query with which the browser came back. The issuer is checked by RFC 9207."""
        if not attempt.is_answered_by(answer):
            raise OAuthError("The browser's answer belongs to another sign-in.")
        names_issuer = "iss" in answer or self.server.authorization_response_iss_parameter_supported
        if names_issuer and answer.get("iss") != self.server.issuer:
            raise OAuthError("The browser's answer does not come from the expected issuer.")
        if "error" in answer or not answer.get("code"):
            code = error_code(answer.get("error"))
            raise OAuthError(f"The sign-in was refused{f' with `{code}`' if code else ''}.", code)
        return self._token(
            "authorization_code",
            code=answer["code"],
            redirect_uri=attempt.redirect_uri,
            code_verifier=attempt.verifier,
        )

    def refresh(self, refresh_token: str) -> Issued:
        return self._token("refresh_token", refresh_token=refresh_token)

    def revoke(self, token: str, kind: str) -> None:
        if self.server.revocation_endpoint is None:
            raise OAuthError("The authorization server does not offer revocation.")
        self._post(Document, self.server.revocation_endpoint, {"token": token, "token_type_hint": kind})

    def _token(self, grant_type: str, **form: str) -> Issued:
        whole = {"grant_type": grant_type, "resource": self.resource, **form}
        return self._post(Issued, self.server.token_endpoint, whole)

    def _post(self, kind: type[D], url: str, form: dict[str, Any]) -> D:
        id, secret = self.client.client_id, self.client.client_secret
        method = self.client.token_endpoint_auth_method or _first_offered(self.server, _BASIC, _POST)
        if secret and method == _BASIC:
            return self.http.post(kind, url, data=_given(form), auth=(quote(id, ""), quote(secret, "")))
        client = {"client_id": id, "client_secret": None if method == "none" else secret}
        return self.http.post(kind, url, data=_given(form | client))


def _first_offered(server: AuthorizationServer, *methods: str) -> str:
    offered = server.token_endpoint_auth_methods_supported or ()
    return next((method for method in methods if method in offered), methods[0])


def _given(values: dict[str, Any]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}
