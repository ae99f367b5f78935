"""Activity: the audit log, filtered and paged, and its export."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator
from starlette.responses import Response, StreamingResponse

from checkrein.server.access import OPERATORS, Refused, find_run, sees
from checkrein.server.console.page import page, render
from checkrein.server.console.pages import chain
from checkrein.server.console.pages.export import as_csv, row_of
from checkrein.server.routing import RequestContext
from checkrein.store.audit_query import AuditQuery

PAGE_RECORDS = 50

_KINDS = (
    "decision",
    "outcome",
    "approval",
    "expiry",
    "budget",
    "switch",
    "quarantine",
    "run",
    "token",
    "sign_in",
    "vault",
    "policy",
    "drift",
)
_TONES = {
    **dict.fromkeys(("allow", "approved", "edited", "resume"), "allow"),
    **dict.fromkeys(("deny", "rejected", "stop"), "deny"),
    "ask": "ask",
}

Name = Annotated[str | None, Field(max_length=1024)]


class Filters(BaseModel):
    type: Name = None
    verdict: Literal["allow", "ask", "deny"] | None = None
    tool: Name = None
    agent: Name = None
    principal: Name = None
    tenant: Name = None
    run: Name = None
    first_day: date | None = None
    last_day: date | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {name: value for name, value in given.items() if value != ""}


class Paged(Filters):
    before: Annotated[int | None, Field(ge=1, lt=2**63)] = None


@page("GET", "/console/activity", roles=OPERATORS, summary="Search the audit log", query=Paged)
def activity(context: RequestContext) -> Response:
    query: Paged = context.query
    found = context.service.store.audit.search(_wanted(context), before=query.before, limit=PAGE_RECORDS)
    return render(
        context,
        "pages/activity.html",
        records=found.records,
        lines=[row_of(record) for record in found.records],
        older=found.older,
        before=query.before,
        given=query.model_dump(mode="json", exclude_defaults=True, exclude={"before"}),
        run_page=_stored_run(context, query.run),
        chain=chain.status(context.service.chain.latest(), context.token),
        kinds=_KINDS,
        tones=_TONES,
    )


@page(
    "GET",
    "/console/activity.csv",
    roles=OPERATORS,
    summary="Export the audit log",
    query=Filters,
    media="text/csv",
)
def export_activity(context: RequestContext) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="checkrein-activity.csv"'}
    rows = as_csv(context.service.store.audit.batches(_wanted(context)))
    return StreamingResponse(rows, headers=headers, media_type="text/csv")


def _wanted(context: RequestContext) -> AuditQuery:
    query: Filters = context.query
    if query.first_day and query.last_day and query.first_day > query.last_day:
        raise Refused(422, "The first day is after the last.")
    if query.tenant is not None and not sees(context.token, query.tenant):
        raise Refused(403, "This token sees only its own tenant.")
    fields = query.model_dump(exclude_none=True, exclude={"first_day", "last_day", "before"})
    if context.token.tenant is not None:
        fields["tenant"] = context.token.tenant
    return AuditQuery.in_days(fields, query.first_day, query.last_day)


def _stored_run(context: RequestContext, id: str | None) -> str | None:
    with suppress(Refused):
        return id and find_run(context.service, context.token, id).id
    return None


ROUTES = [activity, export_activity]
