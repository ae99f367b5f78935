"""The kill switches that are set."""

from sqlalchemy import Column, Double, Table, Text, bindparam, select

from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

switches = Table(
    "switches",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("stopped_by", Text, nullable=False),
    Column("since", Double, nullable=False),
)

_ALL = Statement(select(switches).order_by(switches.c.since))
_ADD = Statement(switches.insert(), unless_present=True)
_REMOVE = Statement(
    switches.delete().where(switches.c.kind == bindparam("kind"), switches.c.name == bindparam("name"))
)


def every(session: Session) -> list[tuple[str, str, str, float]]:
    return session.rows(_ALL)


def add(session: Session, kind: str, name: str, by: str, now: float) -> bool:
    return session.change(_ADD, kind=kind, name=name, stopped_by=by, since=now) > 0


def remove(session: Session, kind: str, name: str) -> bool:
    return session.change(_REMOVE, kind=kind, name=name) > 0
