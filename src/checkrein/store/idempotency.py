"""Idempotency keys: which calls have been made, and their encrypted results."""

from typing import Literal, NamedTuple

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text, bindparam, select

from checkrein.store.schema import metadata
from checkrein.store.session import Session
from checkrein.store.statement import Statement

State = Literal["running", "done", "uncertain"]

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),  # a keyed hash
    Column("state", Text, nullable=False),
    Column("attempt", Text, nullable=False),
    Column("process", Text, nullable=False),
    # Then a running key turns uncertain, and a done one is free again. An uncertain key never expires.
    Column("until", Double, nullable=False),
    Column("run", Text, nullable=False),
    Column("result", LargeBinary),
    Index("idempotency_keys_by_run", "run"),
)


class KeyRow(NamedTuple):
    key: str
    state: State
    attempt: str
    process: str
    until: float
    run: str
    result: bytes | None


_this = idempotency_keys.c.key == bindparam("of_key")
_FIND = Statement(select(idempotency_keys).where(_this))
_REMOVE = Statement(idempotency_keys.delete().where(_this, idempotency_keys.c.attempt == bindparam("by")))
_CREATE = Statement(idempotency_keys.insert())


def find(session: Session, key: str) -> KeyRow | None:
    return next(map(KeyRow._make, session.rows(_FIND, of_key=key)), None)


def create(session: Session, row: KeyRow) -> None:
    session.change(_CREATE, **row._asdict())


def remove(session: Session, row: KeyRow) -> bool:
    """False if another attempt has taken the key since."""
    return session.change(_REMOVE, of_key=row.key, by=row.attempt) > 0
