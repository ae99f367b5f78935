"""Finds an authorization server's endpoints, by RFC 8414 or OpenID Connect Discovery."""

from checkrein.parse.url import secure_url, without_credentials
from checkrein.runtime.oauth.client import Document, OAuthClient, OAuthError


class AuthorizationServer(Document):
    issuer: str
    authorization_endpoint: str | None = None
    token_endpoint: str
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    userinfo_endpoint: str | None = None
    jwks_uri: str | None = None
    scopes_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None


def discover(http: OAuthClient, issuer: str) -> AuthorizationServer:
    url, shown = secure_url(issuer), without_credentials(issuer)
    if url is None or url.query or url.fragment:
        raise OAuthError(f"The issuer at {shown} is not an HTTPS URL without a query.")
    path = url.path.rstrip("/")
    places = (
        f"{url.origin}/.well-known/oauth-authorization-server{path}",
        f"{url.origin}/.well-known/openid-configuration{path}",
        f"{url.origin}{path}/.well-known/openid-configuration",
    )
    server = http.find(AuthorizationServer, *dict.fromkeys(places))
    if server is None:
        raise OAuthError(f"{shown} publishes no OAuth or OpenID Connect metadata.")
    if server.issuer != issuer:
        raise OAuthError(
            f"The metadata at {shown} is another issuer's. The two must be spelled exactly alike."
        )
    return server
