"""The calls that wait for a person, and the answers to them."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import BeforeValidator, Field
from starlette.responses import Response

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.values import Unreadable, copy_arguments
from checkrein.server import access
from checkrein.server.access import APPROVERS, OPERATORS, Refused
from checkrein.server.console import outcomes, text
from checkrein.server.console.page import page, redirect, render
from checkrein.server.console.queue import View, queue_for
from checkrein.server.routing import RequestContext, json_refusal
from checkrein.store import runs

MOST_CARDS = 50

_CALL = "/console/approvals/{id}"


class OpenPage(View):
    """`open` has the ids of a page's cards that still wait, and `room` says how many more it can take."""

    open: Annotated[tuple[str, ...], BeforeValidator(str.split), Field(max_length=MOST_CARDS)] = ()
    room: Annotated[int, Field(ge=0, le=MOST_CARDS)] = 0


def _inbox(context: RequestContext) -> Response:
    return render(context, "inbox.html", **_listing(context, context.query or View(), (), MOST_CARDS))


@page("GET", "/console", roles=OPERATORS, summary="Show the calls that wait", query=View, back=_inbox)
def inbox(context: RequestContext) -> Response:
    return _inbox(context)


@page(
    "GET",
    "/console/waiting",
    roles=OPERATORS,
    summary="Show what has changed for an open page",
    query=OpenPage,
    refuse=json_refusal,
)
def changes(context: RequestContext) -> Response:
    query: OpenPage = context.query
    listing = _listing(context, query, query.open, query.room)
    gone = [id for id in query.open if id not in listing["queue"].ids]
    closed = {id: outcomes.find(context.service, context.token, id) for id in gone}
    return render(context, "inbox_changes.html", closed=closed, **listing)


def _call(context: RequestContext) -> Response:
    service, token, id = context.service, context.token, context.path["id"]
    waiting = _still_waiting(context, [id])
    outcome = None if waiting else outcomes.find(service, token, id)
    if not (call := waiting[0] if waiting else outcome):
        raise Refused(404, "There is no such call, or this token may not see it.")
    return render(context, "call.html", call=call, outcome=outcome, **_for_cards(context, [call.run_id]))


@page("GET", _CALL, roles=OPERATORS, summary="Show one call, or what became of it")
def one_call(context: RequestContext) -> Response:
    return _call(context)


@page("POST", _CALL, roles=APPROVERS, summary="Answer a waiting call", status=303, back=_call)
def answer(context: RequestContext) -> Response:
    """It leads to a page with no other call, so that a second tap answers nothing."""
    request = access.get_approval(context.service, context.token, context.path["id"])
    access.answer_approval(context.service, context.token, request.id, _answer(context.body, request))
    return redirect(_CALL.format(id=request.id))


def _listing(context: RequestContext, view: View, shown: Collection[str], room: int) -> dict[str, Any]:
    queue = queue_for(context.service, context.token, view)
    rest = [one for one in queue.in_view if one.id not in shown]
    requests, later = _still_waiting(context, [one.id for one in rest[:room]]), rest[room:]
    filters = view.model_dump(include={"show", "q"}, exclude_defaults=True)
    start = {"expires": later[0].expires, "first": later[0].id} if later else {}
    return {
        "view": view,
        "queue": queue,
        "requests": requests,
        "most": MOST_CARDS,
        "later": len(later),
        "first_page": f"/console?{urlencode(filters)}",
        "next_page": f"/console?{urlencode(filters | start)}",
        **_for_cards(context, [one.run_id for one in requests]),
    }


def _still_waiting(context: RequestContext, ids: Iterable[str]) -> list[ApprovalRequest]:
    found = []
    for id in ids:
        with suppress(Refused):
            found.append(access.get_approval(context.service, context.token, id))
    return found


def _for_cards(context: RequestContext, run_ids: Iterable[str]) -> dict[str, Any]:
    wanted = set(run_ids)
    return {
        "stored": context.service.store.read(lambda session: {id for id in wanted if runs.find(session, id)}),
        "may_answer": context.token.role in APPROVERS,
        "why_not": partial(access.why_not_approve, context.token),
    }


def _answer(form: Mapping[str, str], request: ApprovalRequest) -> Answer:
    """Nothing that was typed is silently left out of an answer that lets a call go on."""
    action, note = form.get("action"), form.get("note", "")
    if action == "reject":
        return Answer.reject(note)
    if action not in ("approve", "remember", "edit"):
        raise Refused(400, "The action is one of approve, remember, edit and reject.")
    if note.strip():
        raise Refused(409, "Not sent: a note goes only with Reject. Clear it, or reject the call.")
    try:
        edit = _edit(form, request)
    except Unreadable as fault:
        raise Refused(400, f"The edited arguments {fault}. Nothing was sent.") from None
    if action == "edit":
        if edit is None:
            raise Refused(409, "Not sent: the arguments are unchanged. Edit them, or approve the call.")
        return Answer.edit(edit)
    if edit is not None:
        raise Refused(409, "Not approved: you have edited the arguments. Send the edit, or undo it.")
    return Answer.approve(remember=action == "remember")


def _edit(form: Mapping[str, str], request: ApprovalRequest) -> dict[str, Any] | None:
    """None if the form's arguments are the call's own."""
    if "args" not in form:
        return None
    args = copy_arguments(form["args"])[0]
    return None if text.editable(args) == text.editable(request.args) else args


ROUTES = [inbox, changes, one_call, answer]
