"""What a browser gets before it has a session, and how a session starts and ends."""

import re
from hashlib import sha256
from importlib.resources import files

from starlette.responses import Response

from checkrein.runtime.oauth.grants import Attempt
from checkrein.server import people
from checkrein.server.access import OPERATORS, Refused, authenticate, require_role
from checkrein.server.console import destination, session
from checkrein.server.console.page import page, redirect, sign_in_form
from checkrein.server.routing import PUBLIC, RequestContext

ATTEMPT_SECONDS = 600

_ATTEMPT = "console/sign-in"
_ATTEMPT_COOKIE = re.compile("checkrein_sign_in_[0-9a-f]{12}")
_MOST_ATTEMPTS = 4
_CALLBACK = "/console/sign-in/callback"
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


@page("GET", "/", roles=PUBLIC, summary="Go to the console", status=303)
def root(context: RequestContext) -> Response:
    return redirect(destination.HOME)


@page("GET", "/console/", roles=PUBLIC, summary="Go to the console", status=303)
def console_folder(context: RequestContext) -> Response:
    query = context.request.url.query
    return redirect(destination.checked(query and f"{destination.HOME}?{query}"))


@page("GET", "/console/sign-in", roles=PUBLIC, summary="Show the sign-in form")
def sign_in_page(context: RequestContext) -> Response:
    return sign_in_form(context.request, _wanted(context))


@page("POST", "/console/sign-in", roles=PUBLIC, summary="Start a session with a token", status=303)
def sign_in(context: RequestContext) -> Response:
    text, wanted = context.body.get("token", "").strip(), destination.checked(context.body.get("next"))
    try:
        require_role(authenticate(context.service, text), OPERATORS)
    except Refused as refusal:
        return sign_in_form(context.request, wanted, refusal.status, refusal.message)
    return _start_session(context, text, wanted)


@page("GET", "/console/sign-in/start", roles=PUBLIC, summary="Go to the identity provider", status=303)
def start_sign_in(context: RequestContext) -> Response:
    service, attempt, wanted = context.service, Attempt(_callback_url(context)), _wanted(context)
    try:
        response = redirect(people.provider_url(service, attempt))
    except Refused as refusal:
        return sign_in_form(context.request, wanted, refusal.status, refusal.message)
    kept = f"{attempt.state} {attempt.verifier} {wanted}"
    cookie = session.sealed(service, _ATTEMPT, kept, service.store.now() + ATTEMPT_SECONDS)
    session.set_cookie(context.request, response, _attempt_cookie(attempt.state), cookie, ATTEMPT_SECONDS)
    unfinished = [name for name in context.request.cookies if _ATTEMPT_COOKIE.fullmatch(name)]
    for name in unfinished[: -_MOST_ATTEMPTS + 1]:  # or they could outgrow a request's headers
        session.set_cookie(context.request, response, name, "")
    return response


@page("GET", _CALLBACK, roles=PUBLIC, summary="Come back from the identity provider", status=303)
def finish_sign_in(context: RequestContext) -> Response:
    request, answer = context.request, context.request.query_params
    name = _attempt_cookie(answer.get("state", ""))
    kept = session.unsealed(context.service, _ATTEMPT, request.cookies.get(name, ""))
    if kept is None:
        problem = "This sign-in was started in another browser, is already over, or took too long. Try again."
        return sign_in_form(request, destination.HOME, 400, problem)
    state, verifier, wanted = kept.split(" ")
    try:
        person = people.sign_in(context.service, Attempt(_callback_url(context), state, verifier), answer)
        response = _start_session(context, person, wanted)
    except Refused as refusal:
        response = sign_in_form(request, wanted, refusal.status, refusal.message)
    session.set_cookie(request, response, name, "")
    return response


@page("POST", "/console/sign-out", roles=OPERATORS, summary="Forget this browser's session", status=303)
def sign_out(context: RequestContext) -> Response:
    response = redirect("/console/sign-in")
    session.set_cookie(context.request, response, session.SESSION, "")
    return response


def _start_session(context: RequestContext, holder: str | people.Person, wanted: str) -> Response:
    response, service = redirect(wanted), context.service
    session.set_cookie(
        context.request, response, session.SESSION, session.seal(service, holder, service.store.now())
    )
    return response


def _wanted(context: RequestContext) -> str:
    return destination.checked(context.request.query_params.get("next"))


def _callback_url(context: RequestContext) -> str:
    return f"{context.service.guard.spec.settings.console.url}{_CALLBACK}"


def _attempt_cookie(state: str) -> str:
    """Each attempt has its own, so that several tabs can sign in at once."""
    return f"checkrein_sign_in_{sha256(state.encode(errors='replace')).hexdigest()[:12]}"


ROUTES = [asset, root, console_folder, sign_in_page, sign_in, start_sign_in, finish_sign_in, sign_out]
