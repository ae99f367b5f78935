"""What the store itself does with DBOS's tables. It needs neither DBOS nor a process that runs workflows.

They are in a schema of their own on PostgreSQL, and in a file of their own beside a SQLite store.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from sqlalchemy import Connection, TableClause, Text, column, func, inspect, or_, select, table

from checkrein.store.backend import Backend, connect
from checkrein.store.backup import WORKFLOWS_FILE
from checkrein.store.runs import PAGE_ROWS
from checkrein.store.session import Session
from checkrein.store.sqlite import Sqlite

SCHEMA = "checkrein_workflows"
ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

_STATUS = "workflow_status"
_CONTENT = (
    "workflow_input",
    "workflow_output",
    "operation_outputs",
    "workflow_events",
    "workflow_events_history",
)
_RECEIPT = (
    f"INSERT INTO {SCHEMA}.workflow_events (workflow_uuid, key, value)"  # noqa: S608
    " VALUES (%s, %s, '') ON CONFLICT DO NOTHING"
)


def erase(session: Session, backend: Backend, id: str) -> list[str]:
    """Delete a workflow, its children and the inputs that they were given. Returns the ids of the workflows."""
    with _opened(session, backend) as connection:
        if connection is None:
            return []
        status = _table(backend, _STATUS)
        key = status.c.workflow_uuid
        if connection.scalar(select(key).where(key == id)) is None:
            return []
        family = or_(key == id, func.substr(key, 1, len(id) + 1) == f"{id}/")
        erased = list[str]()
        # The status goes first, which keeps an executor from adding more. It may just have started a child.
        while found := connection.scalars(status.delete().where(family).returning(key)).all():
            erased += found
        for name in _CONTENT:
            content = _table(backend, name)
            for first in range(0, len(erased), PAGE_ROWS):
                page = erased[first : first + PAGE_ROWS]
                connection.execute(content.delete().where(content.c.workflow_uuid.in_(page)))
        return sorted(each for each in erased if not each.rpartition("/")[2].startswith("input-"))


def ended(session: Session, backend: Backend, after: str) -> list[str]:
    """A page of the ids of the workflows that have ended, and have no parent."""
    with _opened(session, backend) as connection:
        if connection is None:
            return []
        status = _table(backend, _STATUS)
        key = status.c.workflow_uuid
        wanted = select(key).where(key > after, status.c.status.in_(ENDED), ~key.contains("/"))
        return list(connection.scalars(wanted.order_by(key).limit(PAGE_ROWS)))


def owner_of(session: Session, backend: Backend, id: str) -> tuple[str | None, str] | None:
    """The execution that may run a workflow, and its status. On PostgreSQL, both hold until the commit."""
    status = _table(backend, _STATUS)
    wanted = select(status.c.owner_xid, status.c.status).where(status.c.workflow_uuid == id)
    with nullcontext(session.connection) if backend.shared else _opened(session, backend) as connection:
        row = connection.execute(wanted.with_for_update(read=True)).first() if connection else None
    return (row[0], row[1]) if row else None


def add_receipt(session: Session, id: str, receipt: str) -> bool:
    """On PostgreSQL, mark this transaction. False if one with this mark has committed; it waits to know."""
    return session.connection.exec_driver_sql(_RECEIPT, (id, f"commit-{receipt}")).rowcount == 1


def _table(backend: Backend, name: str) -> TableClause:
    columns = [column(each, Text) for each in ("workflow_uuid", "status", "owner_xid")]
    return table(name, *columns, schema=SCHEMA if backend.shared else None)


@contextmanager
def _opened(session: Session, backend: Backend) -> Iterator[Connection | None]:
    """None if no workflow has ever been launched on this store."""
    if not isinstance(backend, Sqlite):
        exists = inspect(session.connection).has_table(_STATUS, SCHEMA)
        yield session.connection if exists else None
    elif not (file := backend.folder / WORKFLOWS_FILE).exists():
        yield None
    else:
        with connect("sqlite://", creator=lambda: sqlite3.connect(file, timeout=1)) as connection:
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection if inspect(connection).has_table(_STATUS) else None
            connection.exec_driver_sql("COMMIT")
