"""Where DBOS keeps its tables, and the lock that gives an executor's name to one live process."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from typing import TYPE_CHECKING, cast

from dbos import DBOSConfig
from sqlalchemy import create_engine

from checkrein.core.errors import UsageError
from checkrein.store.backend import Backend
from checkrein.store.backup import WORKFLOWS_FILE
from checkrein.store.sqlite import Sqlite

if TYPE_CHECKING:
    from checkrein.store.postgres import Postgres

_TAKEN = "Another live process has this `executor` name and `version`. Give each process its own name."


@contextmanager
def claimed(backend: Backend, version: str, executor: str) -> Iterator[DBOSConfig]:
    """Without the lock, a second process would take the first one's workflows for crashed, and run them too."""
    name = sha256(repr((version, executor)).encode()).digest()[:7]
    if isinstance(backend, Sqlite):
        yield from _on_sqlite(backend, name)
    else:
        yield from _on_postgres(cast("Postgres", backend), name)


def _on_sqlite(backend: Sqlite, name: bytes) -> Iterator[DBOSConfig]:
    database, lock = backend.folder / WORKFLOWS_FILE, backend.folder / f"executor-{name.hex()}.lock"
    for file in (database, lock):
        file.touch(mode=0o600)
    with closing(sqlite3.connect(lock, timeout=0, check_same_thread=False)) as holder:
        try:
            holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise UsageError(_TAKEN) from None
            raise
        yield {"system_database_url": f"sqlite:///{database}"}


def _on_postgres(backend: "Postgres", name: bytes) -> Iterator[DBOSConfig]:
    from psycopg.errors import LockNotAvailable

    with closing(backend.driver_connection()) as holder:
        holder.autocommit = True
        # The keepalives free the name of a machine that has vanished.
        holder.execute(
            "SET lock_timeout = '500ms'; SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5;"
            " SET tcp_keepalives_count = 4"
        )
        try:
            holder.execute("SELECT pg_advisory_lock(%s)", [int.from_bytes(name)])
        except LockNotAvailable:
            raise UsageError(_TAKEN) from None
        engine = create_engine("postgresql+psycopg://", creator=backend.driver_connection, pool_pre_ping=True)
        yield {"system_database_engine": engine, "dbos_system_schema": "checkrein_workflows"}
