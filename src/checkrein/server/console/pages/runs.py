"""The stored runs, and the story of one."""

import json
from collections import Counter
from heapq import nlargest
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from checkrein.runtime.replay import Entry
from checkrein.server import access
from checkrein.server.access import OPERATORS
from checkrein.server.console import picture
from checkrein.server.console.page import page, render
from checkrein.server.console.timeline import Trail, steps_of, trail_to
from checkrein.server.routing import RequestContext
from checkrein.store import Store, runs
from checkrein.store.audit_query import AuditQuery
from checkrein.store.keys import Tampered
from checkrein.store.runs import run_pages

if TYPE_CHECKING:
    from checkrein.store.session import Session

PAGE_RUNS = 50
PAGE_STEPS = 200
MOST_RECORDS = 10_000
MOST_CHARACTERS = 20_000


class Search(BaseModel):
    q: str = ""
    page: int = Field(1, ge=1, le=1000)


class Focus(BaseModel):
    """Which stopped call to trace, and which part of a long run to show."""

    approval: str | None = None
    step: int | None = None


@page("GET", "/console/runs", roles=OPERATORS, summary="List the stored runs", query=Search)
def run_list(context: RequestContext) -> Response:
    service, token, asked = context.service, context.token, context.query
    rows = (
        row
        for rows in run_pages(service.store)
        for row in rows
        if access.sees_run(token, row.id, row.tenant)
        and any(asked.q.strip() in (name or "") for name in (row.id, row.tenant, row.principal))
    )
    skipped = (asked.page - 1) * PAGE_RUNS
    found = nlargest(skipped + PAGE_RUNS + 1, rows, key=lambda row: row.touched)[skipped:]
    return render(
        context,
        "runs.html",
        rows=[(row, json.loads(row.labels)) for row in found[:PAGE_RUNS]],
        more=len(found) > PAGE_RUNS,
        search=asked,
        waiting=Counter(request.run_id for request in access.list_approvals(service, token)),
    )


@page("GET", "/console/runs/{id:path}", roles=OPERATORS, summary="Show a run and its graph", query=Focus)
def run_page(context: RequestContext) -> Response:
    service, token, asked = context.service, context.token, context.query
    row = access.find_run(service, token, context.path["id"])
    entries = _entries(context, row)
    records, complete = _records(service.store, row)
    waiting = [request for request in access.list_approvals(service, token) if request.run_id == row.id]
    steps = steps_of(service.guard, entries or (), records, waiting)
    stopped = [step for step in steps if step.kind == "stopped"]
    chosen = [
        step
        for step in stopped
        if step.number == asked.step or (asked.approval and step.record.get("approval") == asked.approval)
    ]
    focus = next(iter(chosen or reversed(stopped)), None)
    trail = trail_to(focus, steps) if focus else Trail()
    around = asked.step or (focus.number if focus else len(steps))
    start = max(min(around, len(steps)) - 1, 0) // PAGE_STEPS * PAGE_STEPS
    return render(
        context,
        "run.html",
        run=row,
        covers=access.covers,
        run_labels=json.loads(row.labels),
        altered=entries is None,
        complete=complete,
        steps=steps[start : start + PAGE_STEPS],
        total=len(steps),
        focus=focus,
        trail=trail,
        picture=picture.draw(steps, trail.path, focus),
        node_size=(picture.NODE_WIDTH, picture.NODE_HEIGHT),
        most_characters=MOST_CHARACTERS,
    )


def _records(store: Store, row: runs.RunRow) -> tuple[list[dict[str, Any]], bool]:
    """The newest of the run's records, oldest first, and whether those are all."""
    found = store.audit.search(AuditQuery({"run": row.id}), limit=MOST_RECORDS)
    records = [record for record in reversed(found.records) if record.get("tenant") == row.tenant]
    return records, found.older is None


def _entries(context: RequestContext, row: runs.RunRow) -> list[Entry] | None:
    """None if they were altered. To be shown their content is audited."""
    store, token = context.service.store, context.token

    def read(session: "Session") -> list[bytes]:
        return runs.read(session, row.id, row.start, row.length)

    try:
        entries = [Entry.decode(stored) for stored in store.read(read)]
    except Tampered:
        return None
    if entries and access.may_see_content(token):
        by = access.name_of(token)
        store.audit.append({"type": "run", "outcome": "read", "run": row.id, "tenant": row.tenant, "by": by})
    return entries


ROUTES = [run_list, run_page]
