"""A connection to the SQLite file: its settings and its write lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sqlalchemy import URL, Connection, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext


def connect(file: Path) -> Connection:
    """Outside `write_transaction` each statement commits by itself. Errors are the driver's own."""
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        isolation_level="AUTOCOMMIT",
        poolclass=NullPool,
        # `Database` makes threads take turns, and does the waiting for other processes.
        connect_args={"check_same_thread": False, "timeout": 0},
    )
    event.listen(engine, "handle_error", _raise_driver_error)
    return engine.connect()


def _raise_driver_error(context: ExceptionContext) -> None:
    # SQLAlchemy's wrapper would quote the statement's parameters.
    raise context.original_exception


def driver_of(connection: Connection) -> sqlite3.Connection:
    return cast("sqlite3.Connection", connection.connection.driver_connection)


def use_write_ahead_log(connection: Connection) -> None:
    """A commit then survives the death of the process, and costs no disk flush."""
    driver = driver_of(connection)
    driver.execute("PRAGMA journal_mode = WAL")
    driver.execute("PRAGMA synchronous = NORMAL")


@contextmanager
def write_transaction(connection: Connection) -> Iterator[None]:
    """Keep every other writer out from the start, so that what is read inside stays true."""
    with driver_of(connection) as driver:
        driver.execute("BEGIN IMMEDIATE")
        yield
