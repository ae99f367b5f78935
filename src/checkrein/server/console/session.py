"""A browser's session: its token or person, sealed in a cookie. Any replica can open it, and revoking ends it."""

import hmac
import json
import secrets
from hashlib import sha256

from starlette.requests import Request
from starlette.responses import Response

from checkrein.server.access import Refused, authenticate
from checkrein.server.people import Person, grants
from checkrein.server.routing import by_bearer
from checkrein.server.service import Service
from checkrein.spec.console import SESSION_SECONDS
from checkrein.store.keys import Tampered
from checkrein.store.tokens import PREFIX, Token

SESSION = "checkrein_session"
VISITOR = "checkrein_visitor"  # what the sign-in form is bound to, since there is no session yet

_PLACE = "console/session"


def seal(service: Service, holder: str | Person, now: float) -> str:
    """`holder` is a token's text, or somebody whom the identity provider has vouched for."""
    sign_in = service.guard.spec.settings.console.sign_in
    seconds = sign_in.session_seconds if sign_in and isinstance(holder, Person) else SESSION_SECONDS
    text = holder if isinstance(holder, str) else json.dumps(holder)
    return sealed(service, _PLACE, text, now + seconds)


def identify(service: Service, request: Request) -> Token:
    if has_bearer(request):
        return by_bearer(service, request)
    holder = unsealed(service, _PLACE, request.cookies.get(SESSION, ""))
    if holder is None:
        raise Refused(401, "Your session has ended. Sign in again.")
    is_token = holder.startswith(PREFIX)
    try:
        return authenticate(service, holder) if is_token else grants(service, Person(*json.loads(holder)))
    except Refused as refusal:
        revoked = "Your token was revoked or has expired. Sign in with another."
        raise Refused(401, revoked if is_token else refusal.message) from None


def sealed(service: Service, place: str, text: str, until: float) -> str:
    """A cookie's value that any replica can open, and nobody else can read or alter."""
    plain = f"{int(until)} {text}".encode()
    return service.store.read(lambda session: session.keys.seal(plain, place)).hex()


def unsealed(service: Service, place: str, cookie: str) -> str | None:
    keys = service.store.read(lambda session: session.keys)
    try:
        until, text = keys.unseal(bytes.fromhex(cookie), place).decode().split(" ", 1)
    except (Tampered, ValueError):
        return None
    return text if service.store.now() < int(until) else None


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


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    """An empty value deletes it. It is `Lax`, so that a link from another site opens signed in."""
    # Behind a proxy that ends TLS, only the Origin or the spec shows that it is in use.
    origins = (request.headers.get("origin"), request.app.state.service.guard.spec.settings.console.url)
    secure = request.url.scheme == "https" or f"https://{request.url.netloc}".lower() in origins
    response.set_cookie(
        name, value, seconds if value else 0, path="/console", secure=secure, httponly=True, samesite="lax"
    )
