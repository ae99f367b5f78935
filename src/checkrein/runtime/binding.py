"""The signed run binding, which tells a service of yours which run and tenant a request comes from.

Its form is `v1.CLAIMS.SIGNATURE`. The method and the URL are signed but not carried.
"""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

import orjson

from checkrein.core.errors import Denied
from checkrein.parse.url import parse_url
from checkrein.store import Store

LIFETIME_SECONDS = 60
CLOCK_SKEW_SECONDS = 5
MAX_LENGTH = 8192
_VERSION = "v1"


class Binding(NamedTuple):
    run_id: str
    tenant: str | None
    issued: int


def sign(store: Store, run_id: str, tenant: str | None, method: str, href: str, now: float) -> str:
    return _signed(store, _base64(orjson.dumps([run_id, tenant, int(now)])), method, href)


def verify(store: Store, value: str | None, method: str, href: str, now: float) -> Binding:
    """Raises Denied unless `value` was signed just now, under this store's master key, for this request."""
    if not value or len(value) > MAX_LENGTH or not value.isascii() or value.count(".") != 2:
        raise _refusal("invalid", "The run binding is missing or malformed.")
    claims = value.split(".")[1]
    if not hmac.compare_digest(value, _signed(store, claims, method, href)):
        raise _refusal("invalid", "The run binding was not signed for this request with this master key.")
    binding = Binding(*orjson.loads(urlsafe_b64decode(claims)))
    if not -CLOCK_SKEW_SECONDS <= now - binding.issued <= LIFETIME_SECONDS:
        raise _refusal("expired", "The run binding has expired, or the two clocks disagree.")
    return binding


def _signed(store: Store, claims: str, method: str, href: str) -> str:
    url = parse_url(href)
    if url is None:
        raise _refusal("invalid", "A run binding needs the request's full URL, without credentials.")
    request = [method.upper(), url.scheme, url.host, url.port, url.path, url.query]
    key = store.read(lambda session: session.checked_keys().derive(b"run-binding"))
    signature = hmac.digest(key, orjson.dumps([_VERSION, claims, *request]), "sha256")
    return f"{_VERSION}.{claims}.{_base64(signature)}"


def _base64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode()


def _refusal(code: str, message: str) -> Denied:
    return Denied.because(
        f"network.binding_{code}", message, suggestion="Send each request through a run's guarded client."
    )
