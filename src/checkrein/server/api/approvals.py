"""The calls that wait for a person."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.server import access
from checkrein.server.access import APPROVERS, EVERY_ROLE
from checkrein.server.api.common import Body
from checkrein.server.routing import RequestContext, endpoint


class Approval(Body):
    remember: bool | None = Field(None, description="Trust the call's targets for the rest of the run.")
    args: dict[str, Any] | None = Field(None, description="Check these arguments in its place.")


class Rejection(Body):
    note: str | None = Field(None, max_length=2000, description="What the model is told.")


@dataclass(slots=True)
class Answered:
    id: str
    answer: Literal["approved", "edited", "rejected"]


@endpoint(
    "GET", "/v1/approvals", roles=EVERY_ROLE, summary="List the waiting calls", reply=list[ApprovalRequest]
)
def list_approvals(context: RequestContext) -> list[ApprovalRequest]:
    return access.list_approvals(context.service, context.token)


@endpoint(
    "GET", "/v1/approvals/{approval}", roles=EVERY_ROLE, summary="Get a waiting call", reply=ApprovalRequest
)
def get_approval(context: RequestContext) -> ApprovalRequest:
    return access.get_approval(context.service, context.token, context.path["approval"])


@endpoint(
    "POST",
    "/v1/approvals/{approval}/approve",
    roles=APPROVERS,
    summary="Let a call run once, or edit it",
    body=Approval,
    reply=Answered,
)
def approve(context: RequestContext) -> Answered:
    id, body = context.path["approval"], context.body
    answer = Answer(approved=True, remember=bool(body.remember), args=body.args)
    access.answer_approval(context.service, context.token, id, answer)
    return Answered(id, "approved" if body.args is None else "edited")


@endpoint(
    "POST",
    "/v1/approvals/{approval}/reject",
    roles=APPROVERS,
    summary="Refuse a call",
    body=Rejection,
    reply=Answered,
)
def reject(context: RequestContext) -> Answered:
    id = context.path["approval"]
    access.answer_approval(context.service, context.token, id, Answer.reject(context.body.note or ""))
    return Answered(id, "rejected")


ROUTES = [list_approvals, get_approval, approve, reject]
