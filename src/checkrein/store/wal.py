"""SQLite overwrites deleted rows in its file, but their older copies stay in the write-ahead log."""

import time
from typing import TYPE_CHECKING

from checkrein.core.errors import StoreError
from checkrein.store import Store
from checkrein.store.database import LOCK_WAIT_SECONDS, let_others_write
from checkrein.store.sqlite import Sqlite

if TYPE_CHECKING:
    from checkrein.store.session import Session


def empty_wal(store: Store) -> None:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while isinstance(store.backend, Sqlite) and store.read(_is_blocked):
        if time.monotonic() > deadline:
            raise StoreError(
                "The change is made, but another connection is reading the store, so encrypted copies of what "
                "was removed remain in its write-ahead log. Run `checkrein store prune` when that reader is done."
            )
        let_others_write()


def _is_blocked(session: "Session") -> bool:
    return bool(session.connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())
