"""Opening, reading and ending runs, and adding messages to them."""

import json
import secrets
from dataclasses import dataclass
from heapq import nlargest
from typing import Any, Literal

from pydantic import Field, SkipValidation

from checkrein.runtime.public import Refusal
from checkrein.runtime.replay import Entry
from checkrein.server import access
from checkrein.server.access import AGENTS, EVERY_ROLE, Refused
from checkrein.server.api.common import AGENT_HEADER, Body, Inputs, Query, own_run
from checkrein.server.routing import RequestContext, endpoint
from checkrein.spec.models import WrittenGrant
from checkrein.store import runs
from checkrein.store.runs import run_pages

_EVENTS = ("message", "call", "result", "error")


class Opening(Body):
    id: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:@-]{0,159}$",
        description="Your own name for the run. If it exists, it is continued.",
    )
    prompt: Any = Field(None, description="The user's words.")
    context: list[Any] | None = Field(None, max_length=1000, description="Untrusted content that came along.")
    trusted: dict[str, list[str | int | float]] | None = Field(
        None, max_length=100, description="Exact values that the application vouches for, by kind."
    )
    # `Guard.run` checks each, and its message names the fault.
    grants: list[SkipValidation[WrittenGrant]] | None = Field(
        None, description="Calls that the application asks for."
    )
    facts: dict[str, list[Any]] | None = Field(
        None,
        max_length=100,
        description="Rows for the policy's `run_facts`. They stay with the run, and replace a predicate's earlier "
        "rows. This needs an admin's token, or one with the further role `facts`.",
    )


class Message(Body):
    role: Literal["user", "assistant", "system", "context"]
    content: Any
    inputs: Inputs = None
    by_agent: bool | None = Field(None, description="An agent wrote this `user` message, and not the user.")
    metadata: dict[str, Any] | None = None


class RunFilter(Query):
    limit: int = Field(100, ge=1, le=1000)


class EventFilter(Query):
    after: int = Field(0, ge=0, description="Only events with a greater id.")
    limit: int = Field(200, ge=1, le=1000)
    content: bool = Field(False, description="Include content. For the owner, admins and approvers; audited.")


@dataclass(slots=True)
class Opened:
    """`instruction` is for the system prompt. `last` is the newest event."""

    id: str
    last: int | None
    instruction: str


@dataclass(slots=True)
class RunSummary:
    """Times are seconds since 1970."""

    id: str
    tenant: str | None
    principal: str | None
    labels: list[str]
    created: float
    touched: float
    ended: float | None


@dataclass(slots=True)
class Event:
    """`name` is a role or a tool. `labels` are those that the entry itself added."""

    id: int
    type: str
    name: str
    agent: str | None
    labels: list[str]
    time: float
    args: Any
    content: Any


@dataclass(slots=True)
class Recorded:
    event: int


@dataclass(slots=True)
class Closed:
    """`refusals` are the calls that an unattended agent went without."""

    refusals: list[Refusal]


@endpoint(
    "POST",
    "/v1/runs",
    roles=AGENTS,
    summary="Open a run, or continue one with a new prompt",
    body=Opening,
    reply=Opened,
    headers=[AGENT_HEADER],
)
def open_run(context: RequestContext) -> Opened:
    body = context.body
    id = body.id or f"run_{secrets.token_hex(12)}"
    if body.facts:
        access.require_facts_role(context.token)
    given = {"trusted": body.trusted, "grants": body.grants or (), "stored_facts": body.facts}
    run = own_run(context, id, create=True, prompt=body.prompt, context=body.context, **given)
    return Opened(run.id, run.last, context.service.guard.instruction)


@endpoint(
    "GET",
    "/v1/runs",
    roles=EVERY_ROLE,
    summary="List runs, the one used last first",
    query=RunFilter,
    reply=list[RunSummary],
)
def list_runs(context: RequestContext) -> list[RunSummary]:
    rows = (row for page in run_pages(context.service.store) for row in page)
    seen = (row for row in rows if access.sees_run(context.token, row.id, row.tenant))
    return [_summary(row) for row in nlargest(context.query.limit, seen, key=lambda row: row.touched)]


@endpoint("GET", "/v1/runs/{run}", roles=EVERY_ROLE, summary="Get a run", reply=RunSummary)
def get_run(context: RequestContext) -> RunSummary:
    return _summary(access.find_run(context.service, context.token, context.path["run"]))


@endpoint(
    "GET",
    "/v1/runs/{run}/events",
    roles=EVERY_ROLE,
    summary="List a run's events",
    query=EventFilter,
    reply=list[Event],
)
def list_events(context: RequestContext) -> list[Event]:
    store, token, query = context.service.store, context.token, context.query
    row = access.find_run(context.service, token, context.path["run"])
    owner = token.role in AGENTS and access.owns(token, row.id)
    if query.content:
        if not (owner or access.may_see_content(token)):
            raise Refused(403, "This token's role may not see content.")
        by = access.name_of(token)
        store.audit.append({"type": "run", "outcome": "read", "run": row.id, "tenant": row.tenant, "by": by})
    entries = map(Entry.decode, store.read(lambda session: runs.read(session, row.id, row.start, row.length)))
    events = list(enumerate((entry for entry in entries if entry.type in _EVENTS), 1))
    return [
        _event(id, entry, query.content and (owner or access.covers(token, entry.agent)))
        for id, entry in events[query.after :][: query.limit]
    ]


@endpoint(
    "POST",
    "/v1/runs/{run}/events",
    roles=AGENTS,
    summary="Add a message to a run",
    body=Message,
    reply=Recorded,
    headers=[AGENT_HEADER],
)
def record_message(context: RequestContext) -> Recorded:
    body, run = context.body, own_run(context)
    if run.closed:
        raise Refused(409, "The run has ended.")
    agent = (run.agent or "") if body.by_agent else None
    return Recorded(
        run.record(body.content, role=body.role, inputs=body.inputs, agent=agent, metadata=body.metadata)
    )


@endpoint(
    "POST", "/v1/runs/{run}/close", roles=AGENTS, summary="End a run", reply=Closed, headers=[AGENT_HEADER]
)
def close_run(context: RequestContext) -> Closed:
    return Closed(own_run(context).close())


def _summary(row: runs.RunRow) -> RunSummary:
    labels = json.loads(row.labels)
    return RunSummary(row.id, row.tenant, row.principal, labels, row.created, row.touched, row.ended)


def _event(id: int, entry: Entry, with_content: bool) -> Event:
    args, content = (entry.args, entry.content) if with_content else (None, None)
    return Event(id, entry.type, entry.name, entry.agent, list(entry.labels), entry.time, args, content)


ROUTES = [open_run, list_runs, get_run, list_events, record_message, close_run]
