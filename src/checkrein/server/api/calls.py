"""Checking a call, and the two halves of making one. The client runs the tool in between."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from checkrein.core.decision import Decision
from checkrein.core.errors import AlreadyFinished, ApprovalRequired, ConfirmationRequired, Denied
from checkrein.runtime.public import Permit
from checkrein.runtime.run import Run
from checkrein.server.access import AGENTS, Refused
from checkrein.server.api.common import AGENT_HEADER, Body, Inputs, own_run
from checkrein.server.routing import RequestContext, endpoint

_AS_AGENT: dict[str, Any] = {"roles": AGENTS, "headers": [AGENT_HEADER]}
_NOT_RUNNING = "No call with this permit is running: it is unknown or finished, or its run ended."


class ToolCall(Body):
    tool: str = Field(max_length=256)
    args: dict[str, Any] | str = Field(description="An object, or the JSON text that the model wrote.")
    inputs: Inputs = None


class ToolResult(Body):
    result: Any


class ToolError(Body):
    error: str


@dataclass(slots=True)
class Admitted:
    """Run the tool once with `args`, which may differ from those sent. Then finish or fail the `permit`."""

    status: Literal["admitted"]
    decision: Decision
    permit: str
    args: Any
    event: int


@dataclass(slots=True)
class Waiting:
    """Repeat the call once the approval is answered."""

    status: Literal["waiting"]
    decision: Decision
    approval: str
    message: str


@dataclass(slots=True)
class Stopped:
    """The call may not run, or its result is withheld. `message` is meant for the model.

    Show the user a `question` as it is. If their next message agrees, the same call is admitted once.
    """

    status: Literal["denied"]
    decision: Decision
    message: str
    question: str | None = None


@dataclass(slots=True)
class Released:
    """`result` is for the application. `text` is for the model: masked, and wrapped if untrusted."""

    status: Literal["released"]
    result: Any
    text: str
    event: int | None


@endpoint(
    "POST",
    "/v1/runs/{run}/check",
    summary="Say what the checks make of a call, and record nothing",
    body=ToolCall,
    reply=Decision,
    **_AS_AGENT,
)
def check_call(context: RequestContext) -> Decision:
    call = context.body
    return own_run(context).check(call.tool, call.args, inputs=call.inputs)


@endpoint(
    "POST",
    "/v1/runs/{run}/calls",
    summary="Begin a call",
    body=ToolCall,
    reply=Admitted | Waiting | Stopped,
    **_AS_AGENT,
)
def begin_call(context: RequestContext) -> Admitted | Waiting | Stopped:
    call, run = context.body, own_run(context)
    try:
        permit = run.begin(call.tool, call.args, inputs=call.inputs)
    except ApprovalRequired as waiting:
        return Waiting("waiting", waiting.decision, waiting.approval_id, str(waiting))
    except Denied as denial:
        return _stopped(denial)
    return Admitted("admitted", permit.decision, str(permit.name), permit.args, permit.id)


@endpoint(
    "POST",
    "/v1/runs/{run}/calls/{permit}/finish",
    summary="Finish a call, and get what may be released of its result",
    body=ToolResult,
    reply=Released | Stopped,
    **_AS_AGENT,
)
def finish_call(context: RequestContext) -> Released | Stopped:
    run, permit = _taken(context)
    try:
        result = permit.finish(context.body.result)
        return _released(run, permit, result, result)
    except AlreadyFinished:
        raise Refused(404, _NOT_RUNNING) from None
    except Denied as denial:
        return _stopped(denial)


@endpoint(
    "POST",
    "/v1/runs/{run}/calls/{permit}/fail",
    summary="Record that a call failed, and get its error as the model may see it",
    body=ToolError,
    reply=Released | Stopped,
    **_AS_AGENT,
)
def fail_call(context: RequestContext) -> Released | Stopped:
    (run, permit), error = _taken(context), Exception(context.body.error)
    try:
        permit.fail(error)
        return _released(run, permit, None, error)
    except AlreadyFinished:
        raise Refused(404, _NOT_RUNNING) from None
    except Denied as denial:
        return _stopped(denial)


def _taken(context: RequestContext) -> tuple[Run, Permit]:
    run = own_run(context)
    if permit := run.permit(context.path["permit"]):
        return run, permit
    raise Refused(404, _NOT_RUNNING)


def _released(run: Run, permit: Permit, result: Any, said: Any) -> Released:
    event = permit.ending
    return Released("released", result, run.render(said, event=event), event)


def _stopped(denial: Denied) -> Stopped:
    question = denial.question if isinstance(denial, ConfirmationRequired) else None
    return Stopped("denied", denial.decision, str(denial), question)


ROUTES = [check_call, begin_call, finish_call, fail_call]
