"""Where the MCP servers' tools were last seen to differ from their pins."""

from typing import NamedTuple

from sqlalchemy import Column, Double, Table, Text, bindparam, select

from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

drift = Table(
    "drift",
    metadata,
    Column("server", Text, primary_key=True),
    Column("tool", Text, primary_key=True),
    Column("pin", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("since", Double, nullable=False),
)


class DriftRow(NamedTuple):
    """`tool` is empty for the server itself. `pin` is a digest of what it was compared with."""

    server: str
    tool: str
    pin: str
    kind: str
    since: float


_OF_SERVER = Statement(select(drift).where(drift.c.server == bindparam("server")).order_by(drift.c.tool))
_ADD = Statement(drift.insert())
_REMOVE = Statement(drift.delete().where(*(column == bindparam(column.name) for column in drift.primary_key)))


def of_server(session: Session, server: str) -> list[DriftRow]:
    return [*map(DriftRow._make, session.rows(_OF_SERVER, server=server))]


def add(session: Session, row: DriftRow) -> None:
    session.change(_ADD, **row._asdict())


def remove(session: Session, server: str, tool: str, pin: str) -> None:
    session.change(_REMOVE, server=server, tool=tool, pin=pin)
