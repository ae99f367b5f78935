"""The one kind of console route, with its roles, its session, CSRF protection and the security headers.

    @page("GET", "/console/things", roles=OPERATORS, summary="List the things")
    def things(context: RequestContext) -> Response:
        return render(context, "things.html", things=...)

A handler runs in a thread. For a POST, `context.body` is the form's fields, and its CSRF token has been checked.

A mistake is said in place. The handler raises `Refused`, and the route's `back` draws the page that the form is on:

    @page("POST", "/console/things", roles=ADMINS, summary="Add a thing", back=_things_page)

That page gets the refusal's status, shows its message under the heading, and fills its fields from `typed`.
"""

from collections.abc import Callable, Collection, Mapping
from functools import wraps
from http import HTTPStatus
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from checkrein.core.errors import UsageError
from checkrein.server.access import OPERATORS, Refused, may_see_content
from checkrein.server.console import destination, session, text
from checkrein.server.routing import PUBLIC, Endpoint, RequestContext, endpoint, read_query, refusal_for
from checkrein.server.service import Service
from checkrein.store.record import short_run_id
from checkrein.store.tokens import Role, Token

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under `no-referrer`, a form's Origin would be null
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NAVIGATION = {
    "/console": "Inbox",
    "/console/runs": "Runs",
    "/console/activity": "Activity",
    "/console/spend": "Spend",
    "/console/tools": "Tools",
    "/console/posture": "Posture",
    "/console/switch": "Kill switch",
}
_MOST_FIELDS = 20

templates = Environment(
    loader=PackageLoader("checkrein.server.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=text.finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(text=text.text, lines=text.lines, value=text.quoted, prose=text.prose)
templates.filters.update(editable=text.editable, moment=text.moment, plain=text.plain)
templates.filters.update(short=short_run_id, segment=text.segment)

Handler = Callable[[RequestContext], Response]


class Link(NamedTuple):
    path: str
    title: str
    current: bool


class Mistake(NamedTuple):
    refusal: Refused
    typed: Mapping[str, str]


def page(
    method: str,
    path: str,
    *,
    roles: Collection[Role] | Literal["public"],
    summary: str,
    query: type[BaseModel] | None = None,
    back: Handler | None = None,
    **more: Any,
) -> Callable[[Handler], Endpoint]:
    """`more` is as for `endpoint`. In `back`, `context.query` is None if the query is the mistake."""
    options = {"media": "text/html", "identify": _identify, "refuse": _refusal, **more}

    def decorate(handler: Handler) -> Endpoint:
        def respond(context: RequestContext, body: bytes) -> Response:
            request = context.request
            try:
                if request.method == "POST":
                    context.body = _form(request, body, is_public=roles == PUBLIC)
                context.query = query and read_query(query, request)
                return handler(context)
            except (Refused, UsageError) as error:
                if back is None:
                    raise
                typed = (context.body or {}) if request.method == "POST" else dict(request.query_params)
                request.state.mistake = Mistake(refusal_for(error), typed)
                return back(context)

        @wraps(handler)
        async def serve(context: RequestContext) -> Response:
            body = await context.request.body() if method == "POST" else b""
            response = await run_in_threadpool(respond, context, body)
            response.headers.update(HEADERS)
            return response

        return endpoint(method, path, roles=roles, summary=summary, **options)(serve)

    return decorate


def render(context: RequestContext, template: str, /, *, status: int = 200, **values: Any) -> Response:
    """Every template also has `token`, `csrf` and `sees_content`, and after a mistake `problem` and `typed`."""
    if mistake := getattr(context.request.state, "mistake", None):
        status = mistake.refusal.status
        values = {"problem": mistake.refusal.message, "typed": mistake.typed, **values}
    return _render(context.request, template, status, values)


def _render(request: Request, template: str, status: int, values: Mapping[str, Any]) -> Response:
    token = request.state.token
    shared: dict[str, Any] = {
        "token": token,
        "csrf": session.csrf_for(request.cookies.get(session.SESSION, "")),
        "sees_content": may_see_content(token),
        "navigation": _navigation(request),
        "problem": None,
        "typed": {},
    }
    html = templates.get_template(template).render({**shared, **values})
    return HTMLResponse(html, status, HEADERS)


def redirect(path: str) -> Response:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def sign_in_form(request: Request, wanted: str, status: int = 200, problem: str | None = None) -> Response:
    """`wanted` is the page that signing in leads to."""
    visitor, settings = session.visitor(request), request.app.state.service.guard.spec.settings
    html = templates.get_template("sign_in.html").render(
        csrf=session.csrf_for(visitor),
        problem=problem,
        wanted=wanted,
        provider=settings.console.sign_in and urlsplit(settings.identity.issuer).hostname,
        origin=settings.console.url,
    )
    response = HTMLResponse(html, status, HEADERS)
    session.set_cookie(request, response, session.VISITOR, visitor)
    return response


def unrouted(request: Request, status: int) -> Response:
    """For a GET under `/console/` that no route takes. A mistake leaves a form's address in the browser."""
    parent, _, last = request.scope["path"].rpartition("/")
    if status == HTTPStatus.METHOD_NOT_ALLOWED or not last:
        query = request.url.query
        response = redirect(destination.checked(f"{parent}?{query}" if query else parent))
        response.headers.update(HEADERS)
        return response
    return _refusal(request, Refused(status, "The console has no such page."))


def _identify(service: Service, request: Request) -> Token:
    request.state.token = token = session.identify(service, request)
    return token


def _refusal(request: Request, refusal: Refused) -> Response:
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        had_session = bool(request.cookies.get(session.SESSION))
        undone = " What you sent was not carried out." if request.method == "POST" else ""
        problem = refusal.message + undone if had_session else None
        response = sign_in_form(request, destination.of(request), refusal.status, problem)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    values = {"title": HTTPStatus(refusal.status).phrase.capitalize(), "problem": refusal.message}
    token = getattr(request.state, "token", None)
    if token and token.role in OPERATORS:
        return _render(request, "refused.html", refusal.status, values)
    return HTMLResponse(templates.get_template("problem.html").render(values), refusal.status, HEADERS)


def _form(request: Request, body: bytes, *, is_public: bool) -> dict[str, str]:
    """The fields of a form that the console made. Those of any other are never shown."""
    try:
        fields = dict(parse_qsl(body.decode(), True, errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Refused(400, "This is not one of the console's forms.") from None
    given = fields.pop("csrf", "")
    if is_public or not session.has_bearer(request):
        session.check_csrf(request.cookies.get(session.VISITOR if is_public else session.SESSION), given)
    return fields


def _navigation(request: Request) -> list[Link]:
    here, role = request.scope["path"], request.state.token.role
    allowed = {
        route.path
        for route in request.app.routes
        if route.path in _NAVIGATION and "GET" in route.verbs and role in route.operation.roles
    }
    current = max((path for path in _NAVIGATION if here.startswith(path)), key=len)
    return [Link(path, title, path == current) for path, title in _NAVIGATION.items() if path in allowed]
