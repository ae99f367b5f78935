"""What a browser gets before it has a session, and how a session starts and ends."""

from importlib.resources import files

from starlette.responses import Response

from checkrein.server.access import OPERATORS, Refused, authenticate, require_role
from checkrein.server.console import session
from checkrein.server.console.page import page, redirect, sign_in_form
from checkrein.server.routing import PUBLIC, RequestContext

_MEDIA = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_ASSETS = {
    file.name: (file.read_bytes(), media)
    for file in files("checkrein.server.console").joinpath("static").iterdir()
    if (media := _MEDIA.get(file.name.rpartition(".")[2]))
}


@page("GET", "/console/static/{name}", roles=PUBLIC, summary="Get a style, script or icon", media="*/*")
def asset(context: RequestContext) -> Response:
    if context.path["name"] not in _ASSETS:
        raise Refused(404, "There is no such file.")
    content, media = _ASSETS[context.path["name"]]
    return Response(content, media_type=media)


@page("GET", "/console/sign-in", roles=PUBLIC, summary="Show the sign-in form")
def sign_in_page(context: RequestContext) -> Response:
    return sign_in_form(context.request)


@page("POST", "/console/sign-in", roles=PUBLIC, summary="Start a session with a token", status=303)
def sign_in(context: RequestContext) -> Response:
    text = context.body.get("token", "").strip()
    try:
        require_role(authenticate(context.service, text), OPERATORS)
    except Refused as refusal:
        return sign_in_form(context.request, refusal.status, refusal.message)
    response = redirect("/console")
    session.set_cookie(
        context.request,
        response,
        session.SESSION,
        session.seal(context.service, text, context.service.store.now()),
    )
    return response


@page("POST", "/console/sign-out", roles=OPERATORS, summary="Forget this browser's session", status=303)
def sign_out(context: RequestContext) -> Response:
    response = redirect("/console/sign-in")
    session.set_cookie(context.request, response, session.SESSION, "")
    return response


ROUTES = [asset, sign_in_page, sign_in, sign_out]
