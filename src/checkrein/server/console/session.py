"""A browser's session: its token, sealed in a cookie. Any replica can open it, and revoking the token ends it."""

import hmac
import secrets
from hashlib import sha256

from starlette.requests import Request
from starlette.responses import Response

from checkrein.server.access import Refused, authenticate
from checkrein.server.routing import by_bearer
from checkrein.server.service import Service
from checkrein.store.keys import Tampered
from checkrein.store.tokens import Token

SESSION = "checkrein_session"
VISITOR = "checkrein_visitor"  # what the sign-in form is bound to, since there is no session yet
SESSION_SECONDS = 12 * 3600

_PLACE = "console/session"
_SIGNED_OUT = "Sign in to continue."


def seal(service: Service, token: str, now: float) -> str:
    plain = f"{int(now) + SESSION_SECONDS} {token}".encode()
    return service.store.read(lambda session: session.keys.seal(plain, _PLACE)).hex()


def identify(service: Service, request: Request) -> Token:
    if has_bearer(request):
        return by_bearer(service, request)
    keys = service.store.read(lambda session: session.keys)
    try:
        expires, token = keys.unseal(bytes.fromhex(request.cookies.get(SESSION, "")), _PLACE).decode().split()
    except (Tampered, ValueError):
        raise Refused(401, _SIGNED_OUT) from None
    if service.store.now() >= int(expires):
        raise Refused(401, "Your session has ended. Sign in again.")
    try:
        return authenticate(service, token)
    except Refused:
        raise Refused(401, "Your token was revoked or has expired. Sign in with another.") from None


def has_bearer(request: Request) -> bool:
    """A browser never adds one by itself, so such a request cannot be forged by another site."""
    return request.headers.get("authorization", "").lower().startswith("bearer ")


def visitor(request: Request) -> str:
    known = request.cookies.get(VISITOR, "")
    return known if known.isascii() and known.isalnum() else secrets.token_hex(16)


def csrf_for(cookie: str) -> str:
    return sha256(f"csrf {cookie}".encode()).hexdigest()


def check_csrf(cookie: str | None, given: str) -> None:
    if not (cookie and given.isascii() and hmac.compare_digest(csrf_for(cookie), given)):
        raise Refused(
            403, "This form is out of date, or came from another site. Reload the page and try again."
        )


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    """An empty value deletes it. Behind a proxy that ends TLS, only the Origin shows that it is in use."""
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        name, value, None if value else 0, path="/console", secure=secure, httponly=True, samesite="strict"
    )
