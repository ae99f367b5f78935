"""Stored runs: each run's owner and labels, and its encrypted entries in order."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, Table, Text, bindparam, select

from checkrein.store import Store
from checkrein.store.keys import Tampered
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text),
    Column("principal", Text),
    Column("ended", Double),  # when it was closed
    Column("labels", Text, nullable=False),  # a JSON list, which outlives the entries
    # The entries are numbered `start` to `length` - 1. Any before `start` are lost.
    Column("start", BigInteger, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),  # bytes of its stored entries
    Column("created", Double, nullable=False),
    Column("touched", Double, nullable=False),
    Index("runs_by_tenant", "tenant"),
)

entries = Table(
    "run_entries",
    metadata,
    Column("run", Text, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("body", LargeBinary, nullable=False),
)

PAGE_ROWS = 200

_AFTER = Statement(select(runs).where(runs.c.id > bindparam("after")).order_by(runs.c.id).limit(PAGE_ROWS))


class RunRow(NamedTuple):
    id: str
    tenant: str | None
    principal: str | None
    ended: float | None
    labels: str
    start: int
    length: int
    size: int
    created: float
    touched: float


_this = runs.c.id == bindparam("run")
_FIND = Statement(select(runs).where(_this))
_IDS = Statement(select(runs.c.id).where(runs.c.tenant == bindparam("tenant")))
_CREATE = Statement(runs.insert())
_ENTRIES = Statement(
    select(entries.c.seq, entries.c.body)
    .where(
        entries.c.run == bindparam("run"),
        entries.c.seq >= bindparam("first"),
        entries.c.seq < bindparam("end"),
    )
    .order_by(entries.c.seq)
)
_ADD = Statement(entries.insert())
_GROW = Statement(
    runs.update()
    .where(_this)
    .values(
        length=runs.c.length + 1,
        size=runs.c.size + bindparam("more"),
        labels=bindparam("known"),
        touched=bindparam("now"),
    )
)
_ERASE = Statement(entries.delete().where(entries.c.run == bindparam("run")))
_RESTART = Statement(
    runs.update().where(_this).values(start=runs.c.length + 1, length=runs.c.length + 1, size=0)
)
_END = Statement(runs.update().where(_this, runs.c.ended.is_(None)).values(ended=bindparam("now")))


def find(session: Session, run: str) -> RunRow | None:
    """In a transaction, this locks the run."""
    _lock(session, run)
    return next(map(RunRow._make, session.rows(_FIND, run=run)), None)


def ids_of(session: Session, tenant: str) -> set[str]:
    return {id for (id,) in session.rows(_IDS, tenant=tenant)}


def create(session: Session, row: RunRow) -> None:
    session.change(_CREATE, **row._asdict())


def read(session: Session, run: str, first: int, end: int) -> list[bytes]:
    """The entries from `first` up to `end`. Raises Tampered unless all are there, unaltered."""
    rows = session.rows(_ENTRIES, run=run, first=first, end=end)
    if len(rows) != end - first:
        raise Tampered("Some of a run's entries are missing.")
    return [session.keys.unseal(body, place(run, seq)) for seq, body in rows]


def append(session: Session, run: str, seq: int, entry: bytes, labels: str, now: float) -> None:
    body = session.keys.seal(entry, place(run, seq))
    session.change(_ADD, run=run, seq=seq, body=body)
    session.change(_GROW, run=run, more=len(body), known=labels, now=now)


def erase(session: Session, run: str) -> None:
    """Drop a run's entries. It keeps its owner and labels, and whoever continues it finds its history lost."""
    _lock(session, run)
    session.change(_ERASE, run=run)
    session.change(_RESTART, run=run)


def end(session: Session, run: str, now: float) -> None:
    _lock(session, run)
    session.change(_END, run=run, now=now)


def place(run: str, seq: int) -> str:
    return f"run/{seq}/{run}"


def _lock(session: Session, run: str) -> None:
    session.lock(f"run {run}")


def run_pages(store: Store) -> Iterator[list[RunRow]]:
    """Every run's row, a page at a time, so that no call waits for a long query."""
    after = ""
    while rows := store.read(partial(Session.rows, statement=_AFTER, after=after)):
        page = [RunRow._make(row) for row in rows]
        yield page
        after = page[-1].id
