"""Persistent state: the audit log, stored runs, approvals, counters, secrets and tokens.

SQLAlchemy loads at the first use, and Alembic only to migrate.
"""

import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from checkrein.core.errors import StoreError
from checkrein.core.extras import install_hint
from checkrein.store.audit import AuditLog
from checkrein.store.backend import Backend, WrongKey
from checkrein.store.chain import BrokenChain
from checkrein.store.database import LOCK_WAIT_SECONDS, Database, let_others_write

if TYPE_CHECKING:
    from checkrein.store.session import Session

__all__ = ["BrokenChain", "Store"]

T = TypeVar("T")


class Store:
    """The database that holds a guard's state.

    `state` is a folder or a postgresql:// URL. It defaults to CHECKREIN_STATE, then to the user's state folder.
    Nothing is created until it is used. With `create=False`, using a store that does not exist is an error.
    """

    def __init__(self, state: str | os.PathLike[str] | None = None, *, create: bool = True) -> None:
        self.backend = backend_for(state)
        self._database, self._create = Database(self.backend), create
        self.audit = AuditLog(self._database, create=create)
        if self.backend.shared:
            self._check_key()

    def exists(self) -> bool:
        """Whether there is a store to read. A PostgreSQL store is assumed to exist."""
        return self._database.is_open or self.backend.exists()

    def now(self) -> float:
        """The database's time, in seconds since the epoch. It waits for nothing.

        Until PostgreSQL has been reached it is this machine's, so take a time for a row inside `read` or `write`.
        """
        return self.backend.clock.now()

    def read(self, work: "Callable[[Session], T]") -> T:
        """Run `work` outside a transaction. Each statement sees what is committed at that moment."""

        def explained(session: "Session") -> T:
            try:
                return work(session)
            except StoreError:
                session.checked_keys()  # under a replaced key, all content looks altered
                raise

        return self._database.run(explained, create=self._create)

    def write(self, work: "Callable[[Session], T]", *, lock: str | None = None) -> T:
        """Run `work` in a transaction, which may be retried. It waits for those that share a lock with it.

        Runs, idempotency keys, limits and approvals are locked as they are read. Anything else needs a `lock`.
        """

        def locked(session: "Session") -> T:
            if lock:
                session.lock(lock)
            return work(session)

        patience = self._database.patience
        once = patience.once(locked) if patience else locked

        def whole(session: "Session") -> T:
            self.audit.catch_up(session)
            return session.transaction(once)

        return self._database.run(whole, create=self._create)

    def check_writable(self) -> None:
        """Raises StoreError unless a call could be recorded now."""
        from checkrein.store import audit_queue

        self.write(audit_queue.try_writing)

    def empty_wal(self) -> None:
        """Erase the copies of deleted rows that SQLite keeps in its write-ahead log."""

        def is_blocked(session: "Session") -> bool:
            return bool(session.connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())

        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while not self.backend.shared and self.read(is_blocked):
            if time.monotonic() > deadline:
                raise StoreError(
                    "The change is made, but another connection is reading the store, so encrypted copies of "
                    "what was removed remain in its write-ahead log. Run `checkrein store prune` when that "
                    "reader is done."
                )
            let_others_write()

    def close(self) -> None:
        """Write any waiting records and release the store. A later use opens it again."""
        self.audit.close()
        self._database.close()

    def _check_key(self) -> None:
        """Fail at start-up on a wrong master key. Other faults may be transient, and each use reports them."""
        try:
            self._database.run(lambda session: None, create=False)
        except WrongKey:
            raise
        except StoreError:
            return


def backend_for(state: str | os.PathLike[str] | None) -> Backend:
    """The backend that `state` names. Only that backend's driver is imported."""
    chosen = os.fspath(state or os.environ.get("CHECKREIN_STATE") or "")
    if not re.search(r"://|postgres(ql)?:/|\bpassword\s*=", chosen):
        from checkrein.store.sqlite import Sqlite, state_folder

        return Sqlite(state_folder(chosen))
    url = chosen.strip()
    if not url.startswith(("postgresql://", "postgres://")):
        # It is not repeated, since it may hold a password.
        raise StoreError("The state must be a folder, or a URL that starts with postgresql://.")
    try:
        from checkrein.store.postgres import Postgres
    except ImportError:
        raise StoreError(f"The PostgreSQL driver is missing. {install_hint('postgres')}") from None
    return Postgres(url)
