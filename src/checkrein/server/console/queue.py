"""The inbox's view of the waiting calls: those of one token, filtered and in pages."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field

from checkrein.core.approval import ApprovalRequest
from checkrein.server import access
from checkrein.server.access import APPROVERS
from checkrein.server.service import Service
from checkrein.server.waiting import place_of
from checkrein.store.tokens import Token


class View(BaseModel):
    """A page starts at a place in the queue, and not at a number, so that answers make it skip no call."""

    show: Literal["mine", "all"] = "mine"
    q: Annotated[str, Field(max_length=1024)] = ""
    expires: float = 0
    first: Annotated[str, Field(max_length=64)] = ""


class Queue(NamedTuple):
    """`ids` are all that the token sees, and `mine` counts those that it can approve."""

    ids: set[str]
    mine: int
    in_view: list[ApprovalRequest]


def queue_for(service: Service, token: Token, view: View) -> Queue:
    """A viewer approves nothing, and is shown all."""
    seen = [one for one in service.waiting.outlines() if access.sees_approval(token, one)]
    mine = [one for one in seen if not access.why_not_approve(token, one)]
    chosen = mine if view.show == "mine" and token.role in APPROVERS else seen
    if words := view.q.casefold().split():
        chosen = [one for one in chosen if _matches(one, words)]
    start = view.expires, view.first
    return Queue({one.id for one in seen}, len(mine), [one for one in chosen if place_of(one) >= start])


def _matches(call: ApprovalRequest, words: list[str]) -> bool:
    names = call.id, call.tool, call.agent, call.principal, call.tenant, call.run_id, call.role
    text = " ".join(filter(None, names)).casefold()
    return all(word in text for word in words)
