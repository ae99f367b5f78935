"""Approval requests and their answers. Both are encrypted, and go when they are used or expire."""

from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Double, Index, LargeBinary, Table, Text, bindparam, or_, select

from checkrein.core.approval import ApprovalRequest
from checkrein.store import Store
from checkrein.store.audit import AuditLog
from checkrein.store.database import let_others_write
from checkrein.store.expiry import Expiry
from checkrein.store.keys import Tampered
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

approvals = Table(
    "approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("call", Text, nullable=False),  # keyed hash of tenant, run, agent, definition and arguments
    Column("edited_from", Text),  # the same for the call that an approver edited into this one
    Column("run", Text, nullable=False),
    Column("tenant", Text),
    Column("expires", Double, nullable=False),
    Column("request", LargeBinary, nullable=False),
    Column("answer", LargeBinary),
    Index("approvals_by_call", "call"),
    Index("approvals_by_edit", "edited_from"),
)


class ApprovalRow(NamedTuple):
    """A stored approval, with `request` and `answer` decrypted."""

    id: str
    call: str
    edited_from: str | None
    run: str
    tenant: str | None
    expires: float
    request: bytes
    answer: bytes | None


class _Lapsed(NamedTuple):
    id: str
    call: str
    run: str
    tenant: str | None
    request: bytes


def _live(condition: ColumnElement[bool]) -> Statement:
    return Statement(
        select(approvals)
        .where(condition, approvals.c.expires > bindparam("now"))
        .order_by(approvals.c.expires)
    )


_this = approvals.c.id == bindparam("key")
_BY_ID = _live(_this)
_BY_CALL = _live(or_(approvals.c.call == bindparam("key"), approvals.c.edited_from == bindparam("key")))
_PENDING = _live(approvals.c.answer.is_(None))
_PENDING_IDS = Statement(
    select(approvals.c.id).where(approvals.c.answer.is_(None), approvals.c.expires > bindparam("now"))
)
_HAS_EXPIRED = Statement(
    select(approvals.c.id).where(_this, approvals.c.answer.is_(None), approvals.c.expires <= bindparam("now"))
)
_ADD = Statement(approvals.insert())
_ANSWER = Statement(approvals.update().where(_this).values(answer=bindparam("sealed")))
_REMOVE = Statement(approvals.delete().where(_this))
_lapsed = select(
    approvals.c.id, approvals.c.call, approvals.c.run, approvals.c.tenant, approvals.c.request
).where(approvals.c.answer.is_(None), approvals.c.expires <= bindparam("now"))
_LAPSED = Statement(_lapsed.limit(100))
_LAPSED_BY_ID = Statement(_lapsed.where(_this))
_LAPSED_BY_RUN = Statement(_lapsed.where(approvals.c.run == bindparam("key")))
_REMOVE_UNANSWERED = Statement(approvals.delete().where(_this, approvals.c.answer.is_(None)))
EXPIRY = Expiry(approvals, approvals.c.expires <= bindparam("now"))


def by_id(session: Session, id: str, now: float) -> ApprovalRow | None:
    """In a transaction, this locks the call, as `by_call` does."""
    if session.in_transaction:
        session.lock(*(f"call {call}" for _, call, *_ in session.rows(_BY_ID, key=id, now=now)))
    return next(iter(_read(session, _BY_ID, key=id, now=now)), None)


def by_call(session: Session, call: str, now: float) -> ApprovalRow | None:
    session.lock(f"call {call}")
    return next(iter(_read(session, _BY_CALL, key=call, now=now)), None)


def pending(session: Session, now: float) -> list[ApprovalRow]:
    return _read(session, _PENDING, now=now)


def pending_ids(session: Session, now: float) -> set[str]:
    return {id for (id,) in session.rows(_PENDING_IDS, now=now)}


def has_expired(session: Session, id: str, now: float) -> bool:
    """Whether it went unanswered, and has not been deleted yet."""
    return bool(session.rows(_HAS_EXPIRED, key=id, now=now))


def add(session: Session, row: ApprovalRow) -> None:
    session.change(
        _ADD, **row._replace(request=session.keys.seal(row.request, place("request", row)))._asdict()
    )


def answer(session: Session, row: ApprovalRow, given: bytes) -> None:
    session.change(_ANSWER, key=row.id, sealed=session.keys.seal(given, place("answer", row)))


def remove(session: Session, id: str) -> None:
    session.change(_REMOVE, key=id)


def expire(session: Session, audit: AuditLog, now: float, *, run: str = "", id: str = "") -> int:
    """Remove and record requests that nobody answered in time: a run's, one by its id, or else a batch."""
    statement = _LAPSED_BY_ID if id else _LAPSED_BY_RUN if run else _LAPSED
    rows = [_Lapsed._make(row) for row in session.rows(statement, now=now, key=id or run)]
    session.lock(*(f"call {row.call}" for row in rows))
    removed = [row for row in rows if session.change(_REMOVE_UNANSWERED, key=row.id)]
    for row in removed:
        audit.append({"type": "expiry", "outcome": "expired", **_audit_fields(session, row)})
    return len(removed)


def expire_all(store: Store, now: float) -> None:
    while store.read(lambda session: session.rows(_LAPSED, now=now)):
        store.write(lambda session: expire(session, store.audit, now))
        let_others_write()


def _audit_fields(session: Session, row: _Lapsed) -> dict[str, Any]:
    try:
        return ApprovalRequest.decode(session.keys.unseal(row.request, place("request", row))).audit_fields()
    except (Tampered, ValueError, TypeError, LookupError):  # one unreadable row must not stop pruning
        return {"run": row.run, "tenant": row.tenant, "approval": row.id}


def place(column: str, row: ApprovalRow | _Lapsed) -> str:
    return f"{column}/{row.id}/{row.call}"


def _read(session: Session, statement: Statement, **values: object) -> list[ApprovalRow]:
    unseal = session.keys.unseal
    return [
        row._replace(
            request=unseal(row.request, place("request", row)),
            answer=row.answer and unseal(row.answer, place("answer", row)),
        )
        for row in map(ApprovalRow._make, session.rows(statement, **values))
    ]
