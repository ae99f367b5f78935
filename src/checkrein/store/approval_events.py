"""The approvals whose end a webhook is still to be told of. A row holds no content, and outlives its approval.

Whoever answers needs no spec: it only fills in the row. A process that knows the receiver then takes it.
"""

from typing import Any, NamedTuple

import orjson
from sqlalchemy import Column, Double, LargeBinary, Table, Text, bindparam, exists, or_, select

from checkrein.spec.retention import DAY
from checkrein.store.approvals import approvals
from checkrein.store.expiry import Expiry
from checkrein.store.keys import Tampered
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

KEPT_SECONDS = 7 * DAY  # after the approval's expiry, if no process takes the row

events = Table(
    "approval_events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("receiver", Text, nullable=False),
    Column("expires", Double, nullable=False),
    Column("request", LargeBinary, nullable=False),
    Column("answer", LargeBinary),
)

_row, _this = events.c, events.c.id == bindparam("key")
_theirs = _row.receiver == bindparam("receiver")
# While the approval's own row stands, an answer may still be on its way to being committed.
_lapsed = (_row.expires <= bindparam("now")) & ~exists().where(approvals.c.id == _row.id)
_ADD = Statement(events.insert())
_ANSWER = Statement(events.update().where(_this).values(answer=bindparam("sealed")))
_ANY = Statement(select(_row.id).where(_theirs).limit(1))
_ENDED = Statement(
    select(_row.id, _row.request, _row.answer)
    .where(_theirs, or_(_row.answer.is_not(None), _lapsed))
    .order_by(_row.expires)
    .limit(100)
)
_REMOVE = Statement(events.delete().where(_this))
EXPIRY = Expiry(events, _row.expires + KEPT_SECONDS <= bindparam("now"))


class Ended(NamedTuple):
    request: dict[str, Any]
    answer: dict[str, Any] | None


def add(session: Session, receiver: str, request: dict[str, Any]) -> None:
    id, expires = request["id"], request["expires"]
    sealed = session.keys.seal(orjson.dumps(request), place("request", id))
    session.change(_ADD, id=id, receiver=receiver, expires=expires, request=sealed, answer=None)


def answer(session: Session, id: str, given: dict[str, Any]) -> None:
    session.change(_ANSWER, key=id, sealed=session.keys.seal(orjson.dumps(given), place("answer", id)))


def any_open(session: Session, receiver: str) -> bool:
    return bool(session.rows(_ANY, receiver=receiver))


def any_ended(session: Session, receiver: str, now: float) -> bool:
    return bool(session.rows(_ENDED, receiver=receiver, now=now))


def take(session: Session, receiver: str, now: float) -> list[Ended | None]:
    """Remove and return a batch that no other process gets. None stands for a row that has been altered."""
    session.lock(f"events {receiver}")
    rows = session.rows(_ENDED, receiver=receiver, now=now)
    return [_opened(session, *row) for row in rows if session.change(_REMOVE, key=row[0])]


def place(column: str, id: str) -> str:
    return f"event/{column}/{id}"


def _opened(session: Session, id: str, request: bytes, answer: bytes | None) -> Ended | None:
    try:
        given = orjson.loads(session.keys.unseal(answer, place("answer", id))) if answer else None
        return Ended(orjson.loads(session.keys.unseal(request, place("request", id))), given)
    except Tampered:
        return None
