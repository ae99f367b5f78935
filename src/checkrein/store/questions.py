"""What the coding-agent hook has asked or denied: one encrypted row for each time, until it expires."""

from typing import NamedTuple

from sqlalchemy import Column, Double, LargeBinary, Table, Text, bindparam, select

from checkrein.store.expiry import Expiry
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

questions = Table(
    "questions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run", Text, primary_key=True),
    Column("asked", Double, primary_key=True),
    Column("expires", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)


class QuestionRow(NamedTuple):
    id: str
    run: str
    asked: float
    expires: float
    content: bytes


_row = questions.c
_live = select(questions).where(_row.expires > bindparam("now")).order_by(_row.asked)
_ADD = Statement(questions.insert(), unless_present=True)
_BY_ID = Statement(_live.where(_row.id == bindparam("key")))
_SINCE = Statement(_live.where(_row.asked >= bindparam("since")))
_DROP_RUN = Statement(questions.delete().where(_row.run == bindparam("run")))
EXPIRY = Expiry(questions, _row.expires <= bindparam("now"))


def add(session: Session, row: QuestionRow) -> None:
    sealed = session.keys.seal(row.content, place(row))
    session.change(_ADD, id=row.id, run=row.run, asked=row.asked, expires=row.expires, sealed=sealed)


def by_id(session: Session, id: str, now: float) -> list[QuestionRow]:
    """Oldest first."""
    return _read(session, _BY_ID, key=id, now=now)


def since(session: Session, moment: float, now: float) -> list[QuestionRow]:
    """Oldest first."""
    return _read(session, _SINCE, since=moment, now=now)


def erase_run(session: Session, run: str) -> int:
    return session.change(_DROP_RUN, run=run)


def _read(session: Session, statement: Statement, **values: object) -> list[QuestionRow]:
    rows = map(QuestionRow._make, session.rows(statement, **values))
    return [row._replace(content=session.keys.unseal(row.content, place(row))) for row in rows]


def place(row: QuestionRow) -> str:
    return f"question/{row.id}/{row.run}"
