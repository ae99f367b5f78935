"""The OAuth parts by themselves, as an OpenID Connect sign-in uses them."""

from contextlib import closing

import httpx2
import pytest

from checkrein import Guard
from checkrein.runtime.oauth.client import OAuthClient
from checkrein.runtime.oauth.discovery import discover
from checkrein.runtime.oauth.grants import Attempt, Grants, Registration
from checkrein.runtime.oauth.verify import InvalidToken, Verifier


def test_an_id_token_is_fetched_and_verified(identity_provider):
    issuer, attempt = identity_provider.issuer, Attempt("http://127.0.0.1/back")
    method = "client_secret_post"
    client = Registration(
        **identity_provider.register(attempt.redirect_uri, token_endpoint_auth_method=method)
    )
    with closing(Guard.load({"network": {"exceptions": {"test": {"hosts": ["127.0.0.1"]}}}})) as guard:
        http = OAuthClient(guard.egress("mcp"))
        grants, verifier = Grants(http, discover(http, issuer), client), Verifier(http, issuer)
        back = identity_provider.sign_in(
            grants.authorization_url(attempt, ["openid", "groups"], nonce="once")
        )
        issued = grants.redeem(attempt, httpx2.URL(back).params)
        claims = verifier.claims(issued.id_token, client.client_id)
        with pytest.raises(InvalidToken, match="`aud`"):
            verifier.claims(issued.id_token, "another-client")
    assert (claims["sub"], claims["groups"], claims["nonce"]) == ("ana", ["admins", "staff"], "once")
    assert issued.access_token not in f"{issued!r} {issued}"
