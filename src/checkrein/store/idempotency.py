"""Idempotency keys: which calls have been made, and their encrypted results."""

from typing import Literal, NamedTuple

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text, bindparam, null, select

from checkrein.store.expiry import Expiry
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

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
_key = idempotency_keys.c
_ERASE = Statement(idempotency_keys.update().where(_key.run == bindparam("of_run")).values(result=null()))
# An uncertain key stays until a person clears it. A result can be large, so few go at a time.
EXPIRY = Expiry(idempotency_keys, (_key.state == "done") & (_key.until <= bindparam("now")), batch_rows=32)


def place(row: KeyRow) -> str:
    return f"idempotency/{row.key}"


def find(session: Session, key: str) -> KeyRow | None:
    """In a transaction, this locks the key."""
    session.lock(f"key {key}")
    return next(map(KeyRow._make, session.rows(_FIND, of_key=key)), None)


def create(session: Session, row: KeyRow) -> None:
    session.change(_CREATE, **row._asdict())


def remove(session: Session, row: KeyRow) -> bool:
    """Delete the key. False if another attempt has taken it since."""
    session.lock(f"key {row.key}")
    return session.change(_REMOVE, of_key=row.key, by=row.attempt) > 0


def erase_run(session: Session, run: str) -> int:
    """Erase a run's stored results. Its keys stay used, and their number is returned."""
    return session.change(_ERASE, of_run=run)
