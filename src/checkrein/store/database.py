"""The one way to the open store: on demand, one thread at a time, with a bounded wait and plain errors."""

import os
import random
import time
from collections.abc import Callable
from threading import RLock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from checkrein.core.errors import StoreError
from checkrein.store.backend import Backend

if TYPE_CHECKING:
    from checkrein.store.keys import Keys
    from checkrein.store.session import Session

T = TypeVar("T")

LOCK_WAIT_SECONDS = 2.0
_RETRY_SECONDS = 0.002


def let_others_write() -> None:
    """Call between the batches of a long job: those who wait for SQLite's lock poll, and do not queue."""
    time.sleep(2 * _RETRY_SECONDS)


class Database:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.lock = RLock()
        self.keys: Keys | None = None  # known once the store has been open
        self._session: Session | None = None
        self._opening = False
        with _registry_lock:
            _databases.add(self)

    def run(self, work: "Callable[[Session], T]", *, create: bool, wait: bool = True) -> T:
        """Do `work` under `lock`. It starts again while the store is locked, and once on a stale connection."""
        deadline = None
        while True:
            with self.lock:
                stale = self._session
                try:
                    session = self._session or self._open(create=create)
                    return work(session)
                except Exception as error:
                    if (fault := self.backend.fault(error)) is None or (stale and stale.in_transaction):
                        raise
                    deadline = deadline or time.monotonic() + LOCK_WAIT_SECONDS
                    again = fault.busy and wait and time.monotonic() < deadline
                    if fault.disconnected:
                        again = stale is not None and not stale.committing
                        self.close()
                    if not again:
                        raise StoreError(
                            f"The store at {self.backend} cannot be used: {fault.cause}."
                        ) from None
            time.sleep(_RETRY_SECONDS * random.random())  # noqa: S311 - so that waiters do not wake together

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def close(self) -> None:
        with self.lock:
            session, self._session = self._session, None
            if session:
                session.close()

    def _open(self, *, create: bool) -> "Session":
        from checkrein.store.session import Session

        # A library that logs while connecting can come back here, through a filter that reads the vault.
        if self._opening:
            raise StoreError(f"The store at {self.backend} is still being opened.")
        self._opening = True
        try:
            self._session = Session(self.backend, create=create)
        finally:
            self._opening = False
        self.keys = self._session.keys
        return self._session


# A child would share an inherited PostgreSQL connection, and would believe that it holds its parent's SQLite
# locks. So every store is closed before a fork; both sides reopen it.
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
