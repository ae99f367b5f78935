"""The audit log, and the explanation of a decision, a reason code or the settings in force."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from pydantic import Field

from checkrein.core.codes import Code, catalogue
from checkrein.core.values import select
from checkrein.runtime.posture import Posture
from checkrein.server import access
from checkrein.server.access import EVERY_ROLE, OPERATORS, Refused
from checkrein.server.api.common import Query
from checkrein.server.routing import RequestContext, endpoint
from checkrein.store import BrokenChain
from checkrein.store.audit_query import AuditQuery

_FIELDS = {"tenant", "run", "principal", "agent", "type", "tool", "verdict"}


class RecordFilter(Query):
    tenant: str | None = None
    run: str | None = Field(None, description="The id that the server gave the run.")
    principal: str | None = None
    agent: str | None = None
    type: str | None = None
    tool: str | None = None
    verdict: Literal["allow", "ask", "deny"] | None = None
    first_day: date | None = None
    last_day: date | None = None
    before: int | None = Field(None, ge=1, le=2**53, description="The `older` of the page before.")
    limit: int = Field(100, ge=1, le=1000)


@dataclass(slots=True)
class Records:
    """Newest first. While `older` is set, there are older matches."""

    records: list[dict[str, Any]]
    older: int | None


@dataclass(slots=True)
class Chain:
    intact: bool
    records: int | None
    broken_at: int | None


@dataclass(slots=True)
class Explanation:
    """A decision's record, and the cause and narrowest fix of each of its reasons."""

    record: dict[str, Any]
    codes: list[Code]


@endpoint(
    "GET", "/v1/audit", roles=OPERATORS, summary="Search the audit log", query=RecordFilter, reply=Records
)
def list_records(context: RequestContext) -> Records:
    query, tenant = context.query, context.token.tenant
    fields = query.model_dump(include=_FIELDS, exclude_none=True)
    if tenant is not None and fields.setdefault("tenant", tenant) != tenant:
        return Records([], None)
    wanted = AuditQuery.in_days(fields, query.first_day, query.last_day)
    return Records(*context.service.store.audit.search(wanted, before=query.before, limit=query.limit))


@endpoint("GET", "/v1/audit/chain", roles=OPERATORS, summary="Verify the whole audit chain", reply=Chain)
def verify_chain(context: RequestContext) -> Chain:
    access.require_all_tenants(context.token)
    try:
        return Chain(True, context.service.store.audit.verify(), None)
    except BrokenChain as broken:
        return Chain(False, None, broken.seq)


@endpoint("GET", "/v1/explain", roles=OPERATORS, summary="Show the settings in force", reply=Posture)
def explain_posture(context: RequestContext) -> Posture:
    access.require_all_tenants(context.token)
    return context.service.guard.posture()


@endpoint("GET", "/v1/explain/codes", roles=EVERY_ROLE, summary="Explain every reason code", reply=list[Code])
def explain_codes(context: RequestContext) -> list[Code]:
    return list(catalogue().values())


@endpoint(
    "GET",
    "/v1/explain/decisions/{decision}",
    roles=EVERY_ROLE,
    summary="Explain a decision, by its id, its approval's id or its record's number",
    reply=Explanation,
)
def explain_decision(context: RequestContext) -> Explanation:
    record = context.service.store.audit.decision(context.path["decision"])
    if record is None or not access.sees_run(context.token, str(record.get("run")), record.get("tenant")):
        raise Refused(404, "There is no such decision. It may have been pruned.")
    known, codes = catalogue(), dict.fromkeys(map(str, select(record, "reasons.code")))
    return Explanation(record, [known[code] for code in codes if code in known])


ROUTES = [list_records, verify_chain, explain_posture, explain_codes, explain_decision]
