"""The embedded store: one file in the state folder."""

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Any

from checkrein.core.errors import StoreError
from checkrein.store.backend import Fault, connect, no_store
from checkrein.store.folder import DATABASE_FILE, KEY_FILE, prepare_folder

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from checkrein.store.keys import Keys

_CAUSES = {
    sqlite3.SQLITE_BUSY: "another connection keeps it locked",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, over a limit or failing",
    sqlite3.SQLITE_CORRUPT: "its file is damaged",
    sqlite3.SQLITE_NOTADB: "its file is damaged",
}


class Sqlite:
    shared = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    def connect(self, *, create: bool) -> "Connection":
        file = self.folder / DATABASE_FILE
        if create:
            prepare_folder(self.folder)
        elif not file.exists():
            raise no_store(self)
        # `Database` makes threads take turns, and does the waiting for other processes.
        return connect(
            "sqlite://",
            paramstyle="named",
            creator=lambda: sqlite3.connect(file, timeout=0, check_same_thread=False),
        )

    def prepare(self, cursor: Any) -> None:
        # A commit survives the death of the process, and costs no disk flush. Deleted content is overwritten.
        for setting in ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON"):
            cursor.execute(f"PRAGMA {setting}").fetchall()

    def begin(self, cursor: Any) -> None:
        cursor.execute("BEGIN IMMEDIATE")

    def commit(self, cursor: Any) -> None:
        cursor.execute("COMMIT")

    def keys(self, *, generate: bool) -> "Keys":
        from checkrein.store.keys import KEY_VARIABLE, generate_keys, keys_from_environment, keys_from_file

        keys = keys_from_environment() or keys_from_file(self.folder)
        if keys is None and not generate:
            raise StoreError(
                f"The master key of the store at {self} is missing. Restore {KEY_FILE} or set {KEY_VARIABLE}."
            )
        return keys or generate_keys(self.folder)

    def fault(self, error: Exception) -> Fault | None:
        if isinstance(error, OSError):
            return Fault(error.strerror or type(error).__name__)
        if isinstance(error, sqlite3.Error):
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            closed = isinstance(error, sqlite3.ProgrammingError)  # SQLAlchemy closes it on an interrupt
            return Fault(_CAUSES.get(code, str(error)), busy=code == sqlite3.SQLITE_BUSY, disconnected=closed)
        return None
