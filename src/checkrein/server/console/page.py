"""The one kind of console route, with its roles, its session, CSRF protection and the security headers.

    @page("GET", "/console/things", roles=OPERATORS, summary="List the things")
    def things(context: RequestContext) -> Response:
        return render(context, "things.html", things=...)

A handler runs in a thread. For a POST, `context.body` is the form's fields, and its CSRF token has been checked.
"""

from collections.abc import Callable, Collection
from functools import wraps
from http import HTTPStatus
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from checkrein.server.access import Refused, may_see_content
from checkrein.server.console import session, text
from checkrein.server.routing import PUBLIC, Endpoint, RequestContext, endpoint
from checkrein.store.tokens import Role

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
templates.filters.update(short=text.short_id, segment=text.segment)

Handler = Callable[[RequestContext], Response]


class Link(NamedTuple):
    path: str
    title: str
    current: bool


def page(
    method: str, path: str, *, roles: Collection[Role] | Literal["public"], summary: str, **more: Any
) -> Callable[[Handler], Endpoint]:
    """`more` is as for `endpoint`."""
    options = {"media": "text/html", "identify": session.identify, "refuse": _refusal, **more}

    def decorate(handler: Handler) -> Endpoint:
        @wraps(handler)
        async def serve(context: RequestContext) -> Response:
            request = context.request
            if request.method == "POST":
                context.body = _fields(await request.body())
                cookie = request.cookies.get(session.VISITOR if roles == PUBLIC else session.SESSION)
                given = context.body.pop("csrf", "")
                if roles == PUBLIC or not session.has_bearer(request):
                    session.check_csrf(cookie, given)
            response = await run_in_threadpool(handler, context)
            response.headers.update(HEADERS)
            return response

        return endpoint(method, path, roles=roles, summary=summary, **options)(serve)

    return decorate


def render(context: RequestContext, template: str, /, *, status: int = 200, **values: Any) -> Response:
    """Every template also has `token`, `csrf` and `sees_content`."""
    shared = {
        "token": context.token,
        "csrf": session.csrf_for(context.request.cookies.get(session.SESSION, "")),
        "sees_content": may_see_content(context.token),
        "navigation": _navigation(context),
    }
    return HTMLResponse(templates.get_template(template).render(shared | values), status)


def redirect(path: str) -> Response:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def sign_in_form(request: Request, status: int = 200, problem: str | None = None) -> Response:
    visitor = session.visitor(request)
    html = templates.get_template("sign_in.html").render(csrf=session.csrf_for(visitor), problem=problem)
    response = HTMLResponse(html, status, HEADERS)
    session.set_cookie(request, response, session.VISITOR, visitor)
    return response


def _refusal(request: Request, refusal: Refused) -> Response:
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        response = sign_in_form(request, refusal.status)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    title = HTTPStatus(refusal.status).phrase.capitalize()
    html = templates.get_template("problem.html").render(title=title, message=refusal.message)
    return HTMLResponse(html, refusal.status, HEADERS)


def _fields(body: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(body.decode(), True, errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Refused(400, "This is not one of the console's forms.") from None


def _navigation(context: RequestContext) -> list[Link]:
    here = context.request.scope["path"]
    allowed = {
        route.path
        for route in context.request.app.routes
        if route.path in _NAVIGATION and "GET" in route.verbs and context.token.role in route.operation.roles
    }
    current = max((path for path in _NAVIGATION if here.startswith(path)), key=len)
    return [Link(path, title, path == current) for path, title in _NAVIGATION.items() if path in allowed]
