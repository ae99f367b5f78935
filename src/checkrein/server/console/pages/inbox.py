"""The calls that wait for a person, and the answers to them."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.values import Unreadable, copy_arguments
from checkrein.server import access
from checkrein.server.access import APPROVERS, OPERATORS, Refused
from checkrein.server.console import outcomes
from checkrein.server.console.page import page, redirect, render
from checkrein.server.routing import RequestContext, json_reply
from checkrein.store import runs

MOST_CARDS = 50

_DONE = {
    "approve": "Approved. The call runs once, when the agent repeats it.",
    "remember": "Approved, and its targets are trusted for this tool for the rest of the run.",
    "edit": "Edited. The new arguments are checked when the agent repeats the call.",
    "reject": "Rejected. The call will not run.",
}


class After(BaseModel):
    done: str = ""


@page("GET", "/console", roles=OPERATORS, summary="Show the calls that wait for approval", query=After)
def inbox(context: RequestContext) -> Response:
    return _inbox(
        context, access.list_approvals(context.service, context.token), done=_DONE.get(context.query.done)
    )


@page("GET", "/console/waiting", roles=OPERATORS, summary="List the ids that wait", media="application/json")
def waiting(context: RequestContext) -> Response:
    return json_reply([request.id for request in access.list_approvals(context.service, context.token)])


def _call_page(context: RequestContext) -> Response:
    service, token, id = context.service, context.token, context.path["id"]
    try:
        return _inbox(context, [access.get_approval(service, token, id)])
    except Refused:
        if outcome := outcomes.find(service, token, id):
            return render(context, "call.html", outcome=outcome)
        raise


call = page("GET", "/console/approvals/{id}", roles=OPERATORS, summary="Show one call, or what became of it")(
    _call_page
)


@page(
    "POST", "/console/approvals/{id}", roles=APPROVERS, summary="Answer a call", status=303, back=_call_page
)
def answer(context: RequestContext) -> Response:
    form = context.body
    access.answer_approval(context.service, context.token, context.path["id"], _answer(form))
    return redirect(f"/console?done={form['action']}")


def _inbox(context: RequestContext, requests: list[ApprovalRequest], **more: Any) -> Response:
    values: dict[str, Any] = {"done": None, **more}
    values |= {"total": len(requests), "most": MOST_CARDS, "may_answer": context.token.role in APPROVERS}
    shown = requests[:MOST_CARDS]
    stored = context.service.store.read(
        lambda session: {one.id for one in shown if runs.find(session, one.run_id)}
    )
    return render(context, "inbox.html", requests=shown, stored=stored, **values)


def _answer(form: Mapping[str, str]) -> Answer:
    match form.get("action"):
        case "approve" | "remember" as action:
            return Answer.approve(remember=action == "remember")
        case "reject":
            return Answer.reject(form.get("note", ""))
        case "edit":
            try:
                return Answer.edit(copy_arguments(form.get("args", ""))[0])
            except Unreadable as fault:
                raise Refused(400, f"The edited arguments {fault}.") from None
    raise Refused(400, "The action is one of approve, remember, edit and reject.")


ROUTES = [inbox, waiting, call, answer]
