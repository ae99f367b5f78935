"""What became of a call that no longer waits. Its request is deleted once used, so the audit log tells."""

from itertools import chain
from typing import Any, NamedTuple

from checkrein.server import access
from checkrein.server.service import Service
from checkrein.store import approvals
from checkrein.store.audit_query import AuditQuery
from checkrein.store.tokens import Token


class Outcome(NamedTuple):
    """`status` is `approved`, `edited`, `rejected` or `expired`, or else `closed`."""

    id: str
    status: str
    by: str | None
    remember: bool
    time: str
    tool: str
    run_id: str
    agent: str | None
    principal: str | None
    tenant: str | None


def find(service: Service, token: Token, id: str) -> Outcome | None:
    """None if the log has no such call, or the token may not see it."""
    if not (id.isascii() and id.isprintable()):
        return None
    store = service.store
    has_expired = store.read(lambda session: approvals.has_expired(session, id, store.now()))
    newest_first = chain.from_iterable(store.audit.batches(AuditQuery({"approval": id})))
    if not (record := next((one for one in newest_first if not _follows_answer(one)), None)):
        return None
    agent, tenant = record.get("agent"), record.get("tenant")
    if not (access.covers(token, agent) and access.sees_run(token, record["run"], tenant)):
        return None
    return Outcome(
        id=id,
        status=record.get("answer") or ("expired" if has_expired or record["type"] == "expiry" else "closed"),
        by=record.get("approver"),
        remember=bool(record.get("remember")),
        time=record["time"],
        tool=record.get("tool", ""),
        run_id=record["run"],
        agent=agent,
        principal=record.get("principal"),
        tenant=tenant,
    )


def _follows_answer(record: dict[str, Any]) -> bool:
    return record["type"] == "decision" and record.get("verdict") != "ask"
