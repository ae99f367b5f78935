import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from textwrap import dedent

import psycopg
import pytest

from checkrein.store import Store, database


@pytest.fixture
def store(state):
    with closing(Store()) as store:
        yield store


def connect(store):
    """Another connection, made without Checkrein."""
    if store.backend.shared:
        return closing(psycopg.connect(os.environ["CHECKREIN_STATE"], autocommit=True))
    return closing(sqlite3.connect(store.backend.folder / "checkrein.db", isolation_level=None))


@pytest.fixture
def sql(store):
    """Run statements from another connection. Bytes among the values go where the script has `?`."""

    def run(script, *values):
        store.close()  # so that every record is in the chain
        with connect(store) as connection:
            for statement in script.split("; "):
                connection.execute(statement.replace("?", "%s" if store.backend.shared else "?"), values)

    return run


@pytest.fixture
def locked(store, monkeypatch):
    """Keep records from being written, from another connection."""
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)

    @contextmanager
    def hold():
        store.audit.chain_queued()
        with connect(store) as connection:
            shared = store.backend.shared
            connection.execute("BEGIN; LOCK audit_queue IN EXCLUSIVE MODE" if shared else "BEGIN IMMEDIATE")
            yield

    return hold


@pytest.fixture
def python():
    """Run a script, with `store` defined, in `copies` processes at once. Returns each (stdout, stderr)."""

    def run(script, copies=1):
        source = "from checkrein.store import Store\nstore = Store()\n" + dedent(script)
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", source], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            )
            for _ in range(copies)
        ]
        outputs = [process.communicate(timeout=120) for process in processes]
        assert [process.returncode for process in processes] == [0] * copies, outputs
        return outputs

    return run
