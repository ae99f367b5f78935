"""The stored runs, and the story of one."""

import json
from collections import Counter
from heapq import nlargest
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from checkrein.runtime.replay import Entry, Replay
from checkrein.server import access
from checkrein.server.access import OPERATORS
from checkrein.server.console import picture
from checkrein.server.console.excerpt import excerpts
from checkrein.server.console.outline import folded, key_steps
from checkrein.server.console.page import page, render
from checkrein.server.console.timeline import Step, steps_of
from checkrein.server.console.trail import trail_to
from checkrein.server.routing import RequestContext
from checkrein.store import Store, runs
from checkrein.store.audit_query import AuditQuery
from checkrein.store.keys import Tampered
from checkrein.store.runs import run_pages

if TYPE_CHECKING:
    from checkrein.store.session import Session

PAGE_RUNS = 50
PAGE_STEPS = 200
LAST_STEPS = 60
MOST_RECORDS = 10_000


class Search(BaseModel):
    q: str = ""
    page: int = Field(1, ge=1, le=1000)


class Focus(BaseModel):
    """Which stopped call to trace, and from which step on to unfold the run."""

    approval: str | None = None
    step: int | None = None
    unfold: int | None = Field(None, ge=1)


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
    replay = Replay(service.guard, entries or ())
    records, complete = _records(service.store, row, every=not replay.events)
    waiting = [request for request in access.list_approvals(service, token) if request.run_id == row.id]
    steps = steps_of(replay, records, waiting)
    stops = [step for step in steps if step.kind == "stopped"]
    trail = trail_to(_chosen(stops, asked), steps, replay) if stops else None
    key = key_steps(steps, trail) if trail else {*steps[-LAST_STEPS:]}
    unfolded = steps[asked.unfold - 1 :][:PAGE_STEPS] if asked.unfold else []
    return render(
        context,
        "run.html",
        run=row,
        covers=access.covers,
        excerpts=excerpts,
        run_labels=json.loads(row.labels),
        altered=entries is None,
        complete=complete,
        rows=[*folded(steps, {*key, *unfolded})],
        page_steps=PAGE_STEPS,
        is_unfolded=bool(unfolded),
        stops=stops,
        trail=trail,
        picture=picture.draw(steps, {*key, *unfolded[:LAST_STEPS]}, trail.path if trail else ()),
        node_size=(picture.NODE_WIDTH, picture.NODE_HEIGHT),
    )


def _chosen(stops: list[Step], asked: Focus) -> Step:
    """The stop that was asked for, else the latest that waits, else the latest."""
    named = [
        step
        for step in stops
        if step.number == asked.step or (asked.approval and step.record.get("approval") == asked.approval)
    ]
    return named[0] if named else ([step for step in stops if step.waiting] or stops)[-1]


def _records(store: Store, row: runs.RunRow, *, every: bool) -> tuple[list[dict[str, Any]], bool]:
    """The run's newest stops and answers, or `every` decision too, oldest first; and whether those are all."""
    decisions = [{"type": "decision"}] if every else [{"verdict": "ask"}, {"verdict": "deny"}]
    found = [
        store.audit.search(AuditQuery({"run": row.id, **kind}), limit=MOST_RECORDS)
        for kind in (*decisions, {"type": "approval"}, {"type": "expiry"})
    ]
    records = [record for one in found for record in one.records if record.get("tenant") == row.tenant]
    return sorted(records, key=lambda record: record["seq"]), all(one.older is None for one in found)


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
