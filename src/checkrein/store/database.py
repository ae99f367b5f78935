"""The one way to the open store: on demand, one thread at a time, with a bounded wait and plain errors."""

import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from checkrein.core.errors import StoreError

if TYPE_CHECKING:
    from checkrein.store.keys import Keys
    from checkrein.store.session import Session

T = TypeVar("T")

LOCK_WAIT_SECONDS = 2.0
_RETRY_SECONDS = 0.002
_CAUSES = {
    sqlite3.SQLITE_BUSY: "another connection keeps it locked",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, over a limit or failing",
    sqlite3.SQLITE_CORRUPT: "its file is damaged",
    sqlite3.SQLITE_NOTADB: "its file is damaged",
}


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = RLock()
        self.keys: Keys | None = None  # known once the store has been open
        self._session: Session | None = None
        with _registry_lock:
            _databases.add(self)

    def run(self, work: "Callable[[Session], T]", *, create: bool, wait: bool = True) -> T:
        """Do `work` under `lock`. It starts again while another connection has the store locked."""
        deadline = None
        while True:
            try:
                with self.lock:
                    return work(self._session or self._open(create=create))
            except OSError as error:
                raise self._unusable(error.strerror) from error
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                deadline = deadline or time.monotonic() + LOCK_WAIT_SECONDS
                if code != sqlite3.SQLITE_BUSY or not wait or time.monotonic() > deadline:
                    raise self._unusable(_CAUSES.get(code, str(error))) from error
            time.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        with self.lock:
            session, self._session = self._session, None
            if session:
                session.close()

    def _open(self, *, create: bool) -> "Session":
        from checkrein.store.session import Session

        self._session = Session(self.folder, create=create)
        self.keys = self._session.keys
        return self._session

    def _unusable(self, cause: str | None) -> StoreError:
        return StoreError(f"The store at {self.folder} cannot be used: {cause}.")


# A child that inherits an open SQLite file believes that it holds its parent's file locks, even on a new
# connection, and can then lose commits. So every store is closed before a fork; both sides reopen it.
_databases: WeakSet[Database] = WeakSet()
_registry_lock = RLock()
_paused: list[Database] = []


def _pause_all() -> None:
    _registry_lock.acquire()
    for database in _databases:
        database.lock.acquire()
        _paused.append(database)
        database.close()


def _resume_all() -> None:
    while _paused:
        _paused.pop().lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
