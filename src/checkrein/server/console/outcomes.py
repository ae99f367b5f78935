"""What became of a call that no longer waits. Its request is deleted once used, so the audit log tells."""

from typing import NamedTuple

from checkrein.server import access
from checkrein.server.service import Service
from checkrein.store.audit_query import AuditQuery
from checkrein.store.tokens import Token


class Outcome(NamedTuple):
    """`answer` is `approved`, `edited`, `rejected` or `unanswered`."""

    id: str
    answer: str
    by: str | None
    remember: bool
    time: str
    tool: str
    run_id: str
    agent: str | None
    principal: str | None
    tenant: str | None


def find(service: Service, token: Token, id: str) -> Outcome | None:
    """None if there never was such a call, or the token may not see it."""
    for kind in ("approval", "decision"):
        for record in service.store.audit.search(AuditQuery({"type": kind, "approval": id}), limit=1).records:
            agent, tenant = record.get("agent"), record.get("tenant")
            if not (access.covers(token, agent) and access.sees_run(token, record["run"], tenant)):
                return None
            return Outcome(
                id=id,
                answer=record.get("answer", "unanswered"),
                by=record.get("approver"),
                remember=bool(record.get("remember")),
                time=record["time"],
                tool=record["tool"],
                run_id=record["run"],
                agent=agent,
                principal=record.get("principal"),
                tenant=tenant,
            )
    return None
