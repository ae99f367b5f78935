"""Where DBOS keeps its tables, and the lock that gives an executor's name to one live process."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from hashlib import sha256
from typing import TYPE_CHECKING, cast

from dbos import DBOSConfig

from checkrein.core.errors import UsageError
from checkrein.store.backend import Backend
from checkrein.store.backup import WORKFLOWS_FILE
from checkrein.store.sqlite import Sqlite
from checkrein.store.workflows import SCHEMA
from checkrein.workflows.outages import RETRY_SECONDS, Outages

if TYPE_CHECKING:
    from checkrein.store.postgres import Postgres

Launch = Callable[[DBOSConfig], None]

_TAKEN = "Another live process has this `executor` name and `version`. Give each process its own name."
_LAUNCH_LOCK = int.from_bytes(b"launch")
_MIGRATION_SECONDS = 300


def claim(backend: Backend, version: str, executor: str, outages: Outages, launch: Launch) -> ExitStack:
    """Take the name, `launch` DBOS on its database, and return what to release after DBOS has stopped.

    Without the lock, a second process would take the first one's workflows for crashed, and take them over.
    """
    name = sha256(repr((version, executor)).encode()).digest()[:7]
    with ExitStack() as held:
        if isinstance(backend, Sqlite):
            _on_sqlite(backend, name, held, launch)
        else:
            _on_postgres(cast("Postgres", backend), name, held, launch, outages)
        return held.pop_all()


def _on_sqlite(backend: Sqlite, name: bytes, held: ExitStack, launch: Launch) -> None:
    database, lock = backend.folder / WORKFLOWS_FILE, backend.folder / f"executor-{name.hex()}.lock"
    for file in (database, lock):
        file.touch(mode=0o600)
    holder = held.enter_context(closing(sqlite3.connect(lock, timeout=0, check_same_thread=False)))
    try:
        holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UsageError(_TAKEN) from None
        raise
    launch({"system_database_url": f"sqlite:///{database}"})


def _on_postgres(backend: "Postgres", name: bytes, held: ExitStack, launch: Launch, outages: Outages) -> None:
    from checkrein.workflows.postgres import ANSWER_SECONDS, HeldLock, dbos_engine

    launched = threading.Event()

    def longest_wait() -> float:
        return RETRY_SECONDS if outages.closing.is_set() else ANSWER_SECONDS

    with ExitStack() as launching:
        # DBOS guards its migrations with a session's lock, which keeps nobody out behind a pooler.
        turn = HeldLock(backend, _LAUNCH_LOCK, longest_wait)
        while not turn.acquire():
            pass
        launching.callback(turn.release)
        holder = HeldLock(backend, int.from_bytes(name), longest_wait)
        if not holder.acquire():
            raise UsageError(_TAKEN)
        held.callback(holder.release)
        engine = dbos_engine(
            backend, outages, lambda: longest_wait() if launched.is_set() else _MIGRATION_SECONDS
        )
        held.callback(engine.dispose)
        launch({"system_database_engine": engine, "dbos_system_schema": SCHEMA})
        launched.set()
