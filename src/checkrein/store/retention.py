"""Data retention: what is erased when a run ends or is deleted, and each tenant's storage quota."""

from sqlalchemy import BigInteger, Column, Index, Table, Text, bindparam, func, select

from checkrein.core.errors import UsageError
from checkrein.spec.retention import Retention
from checkrein.store import Store, idempotency, quarantine, questions, runs, workflows
from checkrein.store.approvals import approvals, expire
from checkrein.store.audit import AuditLog
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

# A tenant gets a row when its quota is first checked. From then on a trigger on `runs.size` keeps the total,
# whichever spec the writer has. Runs without a tenant share the row of "".
usage = Table(
    "tenant_usage",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
)
Index("approvals_by_run", approvals.c.run)

_run, _entry = runs.runs.c, runs.entries.c
_USED = Statement(select(usage.c.size).where(usage.c.tenant == bindparam("tenant")).with_for_update())
_TOTAL = Statement(select(func.sum(_run.size)).where(func.coalesce(_run.tenant, "") == bindparam("tenant")))
_TRACK = Statement(usage.insert())
_DROP_APPROVALS = Statement(approvals.delete().where(approvals.c.run == bindparam("run")))
_DROP_OLDER = Statement(
    runs.entries.delete().where(_entry.run == bindparam("run"), _entry.seq < bindparam("first"))
)
_START_AT = Statement(
    runs.runs.update()
    .where(_run.id == bindparam("run"))
    .values(
        start=bindparam("first"),
        size=select(func.sum(func.length(_entry.body))).where(_entry.run == _run.id).scalar_subquery(),
    )
)


def has_quotas(settings: Retention) -> bool:
    return settings.quota_bytes is not None or bool(settings.tenant_quota_bytes)


def over_quota(session: Session, settings: Retention, tenant: str | None, more: int) -> bool:
    """Whether `more` bytes would take the tenant's stored entries past its quota. Call it in a transaction."""
    tenant = tenant or ""
    quota = settings.tenant_quota_bytes.get(tenant, settings.quota_bytes)
    if quota is None:
        return False
    if not (tracked := session.rows(_USED, tenant=tenant)):
        session.lock(f"quota {tenant}")  # the trigger shares this lock
        tracked = session.rows(_USED, tenant=tenant)
    if tracked:
        used: int = tracked[0][0]
    else:
        used = int(session.rows(_TOTAL, tenant=tenant)[0][0] or 0)
        session.change(_TRACK, tenant=tenant, size=used)
    return used + more > quota


def finish_run(session: Session, audit: AuditLog, settings: Retention, run_id: str, now: float) -> None:
    """Mark a run as ended, and drop its approvals and the entries that are not to be kept."""
    row = runs.find(session, run_id)
    _drop_approvals(session, audit, run_id, now)
    questions.erase_run(session, run_id)
    if row is None:
        return
    runs.end(session, run_id, now)
    if not settings.keep_content:
        runs.erase(session, run_id)
    elif settings.keep_entries and (first := row.length - settings.keep_entries) > row.start:
        session.change(_DROP_OLDER, run=run_id, first=first)
        session.change(_START_AT, run=run_id, first=first)


def _drop_approvals(session: Session, audit: AuditLog, run_id: str, now: float) -> int:
    return expire(session, audit, now, run=run_id) + session.change(_DROP_APPROVALS, run=run_id)


def delete_run(store: Store, run_id: str, *, by: str) -> None:
    """Erase a run's content everywhere. Its owner, its labels and its audit records stay.

    A workflow's run goes with those of its children, and they end, so that its id cannot start it again.
    """

    def erase_family(session: Session) -> None:
        family = workflows.erase(session, store.backend, run_id)
        for each in family:
            if row := runs.find(session, each):
                runs.end(session, each, row.touched)
                erase(session, each)
        if not family:
            erase(session, run_id)

    def erase(session: Session, run_id: str) -> None:
        row = runs.find(session, run_id)
        # A run in memory has no row, but may have left approvals, results or quarantined text.
        dropped = _drop_approvals(session, store.audit, run_id, session.now())
        dropped += quarantine.erase_run(session, run_id)
        dropped += idempotency.erase_run(session, run_id) + questions.erase_run(session, run_id)
        if not (row or dropped):
            raise UsageError("Nothing is stored for a run with this id. `checkrein runs list` shows the ids.")
        runs.erase(session, run_id)
        store.audit.append(
            {"type": "run", "outcome": "deleted", "run": run_id, "tenant": row and row.tenant, "by": by}
        )

    store.write(erase_family)
    store.empty_wal()
