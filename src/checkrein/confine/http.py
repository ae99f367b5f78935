"""httpx2 clients that enforce the `network` rules: allow-lists, SSRF protection and response limits."""

import ssl
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from checkrein.confine.async_transport import AsyncTransport
from checkrein.confine.egress import Egress
from checkrein.confine.transport import Transport
from checkrein.core.errors import UsageError

MAX_REDIRECTS = 10


def client(egress: Egress, *, verify: ssl.SSLContext | bool = True) -> httpx2.Client:
    return httpx2.Client(transport=Transport(egress, tls_context(verify)), **_options(egress))


def async_client(egress: Egress, *, verify: ssl.SSLContext | bool = True) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=AsyncTransport(egress, tls_context(verify)), **_options(egress))


def tls_context(verify: ssl.SSLContext | bool) -> ssl.SSLContext:
    if verify is not True and not (isinstance(verify, ssl.SSLContext) and verify.check_hostname):
        raise UsageError(
            "Certificates are always checked. For your own authority, pass "
            "`verify=ssl.create_default_context(cafile=...)`."
        )
    return httpx2.create_ssl_context(verify=verify, trust_env=False)


def _options(egress: Egress) -> dict[str, Any]:
    limits = egress.limits
    # A stored cookie would come back as the caller's own credential, and be refused.
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return {
        "trust_env": False,
        "follow_redirects": True,
        "max_redirects": MAX_REDIRECTS,
        "headers": {"Accept-Encoding": "gzip"},
        "cookies": no_cookies if limits.refuse_credentials and not egress.mode.observes else None,
        # The surface's deadline bounds the rest.
        "timeout": httpx2.Timeout(None if not egress.mode.observes else limits.timeout, connect=10.0),
    }
