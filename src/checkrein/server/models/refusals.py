"""Errors in each provider's own shape, so that its SDK raises what it usually does."""

from starlette.requests import Request
from starlette.responses import Response

from checkrein.core.errors import CheckreinError, Denied
from checkrein.model.conversation import Held
from checkrein.model.wire.base import write_error
from checkrein.model.wire.items import Json
from checkrein.server.access import Refused
from checkrein.server.routing import json_reply, refusal_for

REFUSALS = (Refused, CheckreinError, Held)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Failure(Refused):
    """A refusal with more `fields` for the error's body, and `headers` for the response."""

    def __init__(
        self, status: int, message: str, fields: Json, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(status, message)
        self.fields, self.headers = fields, headers or {}


def failure_of(error: Refused | CheckreinError | Held) -> Refused:
    if isinstance(error, Held):
        ids = [*dict.fromkeys(one.approval_id for one in error.waiting)]
        message = f"{' '.join(map(str, error.waiting))} Repeat this request once that is answered."
        fields: Json = {"code": "approval_required", "approval_id": ids[0], "approval_ids": ids}
        return Failure(403, message, fields, {"Checkrein-Approval": ", ".join(ids)})
    if not isinstance(error, Denied):
        return refusal_for(error)
    decision = error.decision
    code = next(reason.code for reason in decision.reasons if reason.verdict is decision.verdict)
    fields = {"code": code, "decision_id": decision.id}
    if code.startswith("budget."):  # the SDKs would otherwise try again at once
        return Failure(429, str(error), fields, {"X-Should-Retry": "false"})
    return Failure(503 if code == "store.unavailable" else 403, str(error), fields)


def error_body(refusal: Refused) -> Json:
    return write_error(
        refusal.status, refusal.message, refusal.fields if isinstance(refusal, Failure) else {}
    )


def refuse(request: Request, refusal: Refused) -> Response:
    headers = refusal.headers if isinstance(refusal, Failure) else _HEADERS.get(refusal.status)
    return json_reply(error_body(refusal), refusal.status, headers)
