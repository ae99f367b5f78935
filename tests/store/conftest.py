import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from textwrap import dedent

import pytest

from checkrein.store import Store, database


@pytest.fixture
def store():
    with closing(Store()) as store:
        yield store


@pytest.fixture
def sql(store):
    """Run statements on the store's file from another connection."""

    def run(script):
        with closing(sqlite3.connect(store.folder / "checkrein.db")) as connection:
            connection.executescript(script)

    return run


@pytest.fixture
def locked(store, monkeypatch):
    """Hold the store's write lock from another connection."""
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)

    @contextmanager
    def hold():
        with closing(sqlite3.connect(store.folder / "checkrein.db", isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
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
