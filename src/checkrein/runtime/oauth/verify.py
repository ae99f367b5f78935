"""Checks an issuer's JWTs against the keys that it publishes, and follows their rotation."""

import math
import threading
import time
from contextlib import suppress
from typing import Any

from joserfc import jws, jwt
from joserfc.errors import ClaimError, JoseError
from joserfc.jwk import Key, import_key

from checkrein.core.errors import CheckreinError
from checkrein.runtime.oauth.client import Document, OAuthClient, OAuthError
from checkrein.runtime.oauth.discovery import discover

# All are asymmetric, so a published key cannot serve as a shared secret.
ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "Ed25519",
    "EdDSA",
)
LEEWAY_SECONDS = 30
# Keys are fetched again when they are this old, or for an unknown one, but never twice within the pause.
FRESH_SECONDS, PAUSE_SECONDS = 300.0, 10.0
OUTAGE_SECONDS = 3600.0

_REGISTRY = jws.JWSRegistry(algorithms=ALGORITHMS, strict_check_header=False)
_MALFORMED = (JoseError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


class InvalidToken(CheckreinError):
    """Its message quotes nothing of the token."""


class _KeySet(Document):
    keys: list[dict[str, Any]]


class Verifier:
    def __init__(self, http: OAuthClient, issuer: str) -> None:
        self._http, self._issuer = http, issuer
        self._keys: list[Key] = []
        self._fetched = self._tried = -math.inf
        self._failure = ""
        self._lock = threading.Lock()

    def claims(self, token: str, audience: str) -> dict[str, Any]:
        """The claims of an access or ID token. Raises InvalidToken, or OAuthError without the keys. May block."""
        expected = jwt.JWTClaimsRegistry(
            leeway=LEEWAY_SECONDS,
            iss={"essential": True, "value": self._issuer},
            aud={"essential": True, "value": audience},
            exp={"essential": True},
        )
        try:
            decoded = jwt.decode(token, self._key_for, registry=_REGISTRY)
            expected.validate(decoded.claims)
        except ClaimError as error:
            raise InvalidToken(f"The token's `{error.claim}` is not accepted.") from None
        except _MALFORMED:
            raise InvalidToken("The token is not a JWT that the issuer has signed.") from None
        if str(decoded.header.get("typ", "jwt")).lower().removeprefix("application/") not in (
            "jwt",
            "at+jwt",
        ):
            raise InvalidToken("The token's `typ` is not accepted.")
        if "cnf" in decoded.claims:
            raise InvalidToken("The token is bound to a key, so it is not a bearer token.")
        return decoded.claims

    def _key_for(self, signed: Any) -> Key:
        kid = signed.headers().get("kid")
        key = self._known(kid)
        # While one thread fetches, the others go on with the key that they have.
        is_due = key is None or time.monotonic() > self._fetched + FRESH_SECONDS
        if is_due and self._lock.acquire(blocking=key is None):
            try:
                self._fetch()
            finally:
                self._lock.release()
            key = self._known(kid)
        if key is None and self._failure:
            raise OAuthError(f"The identity provider's keys cannot be read. {self._failure}")
        if key is None:
            raise InvalidToken("The token is not signed with one of the issuer's keys.")
        return key

    def _known(self, kid: object) -> Key | None:
        keys = self._keys if time.monotonic() < self._fetched + OUTAGE_SECONDS else []
        return next((key for key in keys if key.kid == kid or (kid is None and len(keys) == 1)), None)

    def _fetch(self) -> None:
        if time.monotonic() < self._tried + PAUSE_SECONDS:
            return
        try:
            url = discover(self._http, self._issuer).jwks_uri
            if not (published := url and self._http.find(_KeySet, url)):
                raise OAuthError("It publishes none.")
            self._keys, self._fetched, self._failure = _usable(published), time.monotonic(), ""
        except OAuthError as error:
            self._failure = str(error)
        finally:
            self._tried = time.monotonic()


def _usable(published: _KeySet) -> list[Key]:
    keys = []
    for one in published.keys:
        if one.get("use", "sig") == "sig":
            with suppress(*_MALFORMED):  # a kind that is unknown here does not spoil the others
                keys.append(import_key(one))
    return keys
