"""Puts a call that needs approval to the client's user."""

from contextlib import suppress

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.errors import ApprovalRequired
from checkrein.gateway.mcp.client import Request
from checkrein.parse.text import visible
from checkrein.runtime.mcp.jsonrpc import RpcError
from checkrein.runtime.mcp.operations import ELICIT
from checkrein.runtime.run import Run
from checkrein.runtime.terminal import describe_request

_APPROVER = "mcp-client"
_FORM = {
    "type": "object",
    "properties": {
        "remember": {
            "type": "boolean",
            "title": "Remember this tool and these targets for the rest of the run",
            "default": False,
        }
    },
}


def ask_client(run: Run, request: Request, approval: ApprovalRequest) -> Answer:
    """An approver. Without an answer, the approval is left for `checkrein approvals`."""
    with suppress(RpcError):
        # The client's user has no proven name or role.
        if request.can("elicitation") and not (approval.role or approval.second_person):
            message = run.redact("\n".join(map(visible, describe_request(approval))))
            schema = _FORM if approval.can_remember else _FORM | {"properties": {}}
            reply = request.ask(ELICIT, {"message": message, "requestedSchema": schema})
            if reply.get("action") == "accept":
                form = reply.get("content")
                return Answer.approve(
                    by=_APPROVER, remember=type(form) is dict and form.get("remember") is True
                )
            if reply.get("action") == "decline":
                return Answer.reject(by=_APPROVER)
    raise ApprovalRequired(approval.decision, approval.id)
