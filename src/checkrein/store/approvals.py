"""Approval requests and their answers. Both are encrypted, and go when they are used or expire."""

from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Double, Index, LargeBinary, Table, Text, bindparam, or_, select

from checkrein.store.expiry import Expiry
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
_ADD = Statement(approvals.insert())
_ANSWER = Statement(approvals.update().where(_this).values(answer=bindparam("sealed")))
_REMOVE = Statement(approvals.delete().where(_this))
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


def add(session: Session, row: ApprovalRow) -> None:
    session.change(
        _ADD, **row._replace(request=session.keys.seal(row.request, place("request", row)))._asdict()
    )


def answer(session: Session, row: ApprovalRow, given: bytes) -> None:
    session.change(_ANSWER, key=row.id, sealed=session.keys.seal(given, place("answer", row)))


def remove(session: Session, id: str) -> None:
    session.change(_REMOVE, key=id)


def place(column: str, row: ApprovalRow) -> str:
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
