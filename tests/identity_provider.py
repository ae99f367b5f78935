"""A real OAuth and OpenID Connect provider on loopback: npm's `oidc-provider`. The fixture is `identity_provider`."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx2
from joserfc import jws, jwt
from joserfc.jwk import RSAKey

USERS = {
    "ana": {
        "email": "ana@example.org",
        "email_verified": True,
        "tenant": "acme",
        "groups": ["admins", "staff"],
    },
    "ben": {"email": "ben@example.org", "email_verified": True, "tenant": "acme", "groups": ["staff"]},
    "cleo": {"email": "cleo@example.net", "email_verified": False, "tenant": "globex", "groups": []},
}
DEFAULTS = {
    "users": USERS,  # their claims are in access tokens, and by scope in ID tokens
    "scopes": ["notes:read", "notes:write"],  # of every resource
    "format": "jwt",  # of an access token for a resource; only an `opaque` one can be revoked
    "seconds": 600,  # an access token's life
    "registration": True,
    "token_delay": 0,
    "thin_id_tokens": False,  # whether only the UserInfo endpoint has the claims
}


class IdentityProvider:
    """Every refresh rotates the refresh token, and the use of an old one revokes its grant."""

    def __init__(self, issuer, http):
        self.issuer, self.port, self._http = issuer, urlsplit(issuer).port, http
        self._first_key = _new_key()
        self.reset()

    def reset(self):
        self.settings, self.keys = DEFAULTS, [self._first_key]
        self.configure()
        self.events()

    def configure(self, **changes):
        self.settings = self.settings | changes
        self._control("configure", self.settings | {"keys": [key.as_dict(private=True) for key in self.keys]})

    def rotate_keys(self, *, keep_old=True):
        self.keys = [_new_key(), *(self.keys if keep_old else ())]
        self.configure()

    def revoke_grants(self):
        self._control("revoke")

    def events(self):
        """The requests since the last call, each with its `path`, `status`, `params` and `headers`."""
        return self._control("events")

    def register(self, *redirect_uris, **metadata):
        """A client, as an operator would make one. By default it has a secret."""
        usual = {"redirect_uris": redirect_uris, "grant_types": ["authorization_code", "refresh_token"]}
        return self._http.post("/reg", json=usual | metadata).raise_for_status().json()

    def sign_in(self, url, user="ana"):
        """Be the browser, and return the URL to which it is sent back. An unknown user is refused."""
        with httpx2.Client(trust_env=False) as browser:
            while url.startswith(f"{self.issuer}/"):
                page = browser.get(url)
                if page.status_code == 200:
                    page = browser.post(url, data={"user": user})
                assert page.next_request, page.text
                url = str(page.next_request.url)
        return url

    def access_token(self, resource, user="ana", scope="notes:read"):
        """One that the provider has issued, by the code flow."""
        back = "http://127.0.0.1/back"
        client = self.register(back)
        shared = {"client_id": client["client_id"], "redirect_uri": back, "resource": resource}
        url = httpx2.URL(f"{self.issuer}/auth", params=shared | {"response_type": "code", "scope": scope})
        code = dict(parse_qsl(urlsplit(self.sign_in(str(url), user)).query))["code"]
        form = shared | {"grant_type": "authorization_code", "code": code}
        answer = self._http.post("/token", data=form, auth=(client["client_id"], client["client_secret"]))
        return answer.raise_for_status().json()["access_token"]

    def signed(self, header=(), **claims):
        """A token under the provider's key that it would not issue. A claim that is None is left out."""
        key, claims = self.keys[0], {"iss": self.issuer, "sub": "ana", "exp": time.time() + 600} | claims
        header = {"alg": "RS256", "kid": key.kid, "typ": "at+jwt"} | dict(header)
        given = {name: one for name, one in claims.items() if one is not None}
        return jwt.encode(header, given, key, registry=jws.JWSRegistry(strict_check_header=False))

    def _control(self, name, body=()):
        return self._http.post(f"/test/{name}", json=body).raise_for_status().json()


def _new_key():
    return RSAKey.generate_key(2048, auto_kid=True)


@contextmanager
def started():
    command = ["node", Path(__file__).with_name("node") / "identity-provider.mjs"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:  # it ends with its input
        issuer = next(line.split()[1] for line in process.stdout if line.startswith("listening "))
        with httpx2.Client(base_url=issuer, trust_env=False, timeout=30) as http:
            yield IdentityProvider(issuer, http)
