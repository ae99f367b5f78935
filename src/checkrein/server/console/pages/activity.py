"""Activity: the audit log, filtered and paged, and its export."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator
from starlette.responses import Response, StreamingResponse

from checkrein.server.access import OPERATORS, Refused, find_run, sees
from checkrein.server.console.page import page, render
from checkrein.server.console.pages import chain
from checkrein.server.console.pages.export import as_csv, row_of
from checkrein.server.routing import RequestContext
from checkrein.store.audit_query import AuditQuery, SearchResult
from checkrein.store.runs import RunRow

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


def _activity_page(context: RequestContext, found: SearchResult | None = None) -> Response:
    """After a mistake nothing is `found`, and the filters are as they were typed."""
    records, older = found or ([], None)
    sent = context.request.query_params
    runs = {record.get("run") for record in records if isinstance(record.get("run"), str)}
    return render(
        context,
        "pages/activity.html",
        records=records,
        lines=[row_of(record) for record in records],
        older=older,
        before=found and context.query.before,
        given={name: sent[name] for name in Filters.model_fields if sent.get(name)},
        stored_runs=_stored(context, runs or {sent["run"]}) if found and sent.get("run") else [],
        chain=chain.status(context.service.chain.latest(), context.token),
        kinds=_KINDS,
        tones=_TONES,
    )


@page(
    "GET",
    "/console/activity",
    roles=OPERATORS,
    summary="Search the audit log",
    query=Paged,
    back=_activity_page,
)
def activity(context: RequestContext) -> Response:
    found = context.service.store.audit.search(
        _wanted(context), before=context.query.before, limit=PAGE_RECORDS
    )
    return _activity_page(context, found)


@page(
    "GET",
    "/console/activity.csv",
    roles=OPERATORS,
    summary="Export the audit log",
    query=Filters,
    media="text/csv",
    back=_activity_page,
)
def export_activity(context: RequestContext) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="checkrein-activity.csv"'}
    rows = as_csv(context.service.store.audit.batches(_wanted(context)))
    return StreamingResponse(rows, headers=headers, media_type="text/csv")


def _wanted(context: RequestContext) -> AuditQuery:
    query: Filters = context.query
    if query.first_day and query.last_day and query.first_day > query.last_day:
        raise Refused(
            422, f"From ({query.first_day}) is after To ({query.last_day}), so no day is in between."
        )
    if query.tenant is not None and not sees(context.token, query.tenant):
        raise Refused(403, "This token sees only its own tenant.")
    fields = query.model_dump(exclude_none=True, exclude={"first_day", "last_day", "before", "run"})
    if context.token.tenant is not None:
        fields["tenant"] = context.token.tenant
    return replace(AuditQuery.in_days(fields, query.first_day, query.last_day), shown_run=query.run)


def _stored(context: RequestContext, ids: Iterable[Any]) -> list[RunRow]:
    rows = []
    for id in sorted(ids):
        with suppress(Refused):
            rows.append(find_run(context.service, context.token, id))
    return rows


ROUTES = [activity, export_activity]
