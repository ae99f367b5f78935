"""The SQLite backend: a database file and a master key, in a state folder that only its owner can read."""

import os
import sqlite3
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_state_path

from checkrein.core.errors import StoreError
from checkrein.store.backend import DatabaseFault, connect, no_store
from checkrein.store.clock import Clock

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from checkrein.store.keys import Keys

DATABASE_FILE = "checkrein.db"
KEY_FILE = "master.key"

_CAUSES = {
    sqlite3.SQLITE_BUSY: "another connection keeps it locked",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, over a limit or failing",
    sqlite3.SQLITE_CORRUPT: "its file is damaged",
    sqlite3.SQLITE_NOTADB: "its file is damaged",
}


def state_folder(chosen: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(chosen or user_state_path("checkrein"))))


def prepare_folder(folder: Path) -> None:
    """Create the folder and the database file, for their owner only. SQLite's side files copy that mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that also serves something else, or that another user lends us, keeps its mode.
    if not any(folder.iterdir()) and not folder.stat().st_mode & stat.S_ISVTX:
        with suppress(PermissionError):
            folder.chmod(0o700)
    (folder / DATABASE_FILE).touch(mode=0o600)
    for file in (folder / DATABASE_FILE, folder / KEY_FILE):
        if file.exists() and file.stat().st_mode & 0o077:
            file.chmod(0o600)


class Sqlite:
    shared = False
    connections = 1
    clock = Clock()

    def __init__(self, folder: Path) -> None:
        self.folder, self.key_file = folder, folder / KEY_FILE

    def __str__(self) -> str:
        return str(self.folder)

    def exists(self) -> bool:
        return (self.folder / DATABASE_FILE).exists()

    def connect(self, *, create: bool, deadline: Callable[[], float]) -> "Connection":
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

    def read_clock(self, cursor: Any) -> None:
        """It is this machine's."""

    def begin(self, cursor: Any, query: str, *, long: bool = False) -> None:
        cursor.execute("BEGIN IMMEDIATE").execute(query)

    def lock(self, cursor: Any, names: list[str]) -> None:
        """`begin` has locked the whole file."""

    def commit(self, cursor: Any) -> None:
        cursor.execute("COMMIT")

    def roll_back(self, cursor: Any, cause: BaseException) -> None:
        cursor.execute("ROLLBACK")

    def keys(self, *, generate: bool) -> "Keys":
        from checkrein.store import key_files
        from checkrein.store.keys import KEY_VARIABLE, keys_from_environment

        if keys := keys_from_environment() or key_files.read(self.key_file):
            return keys
        if not generate:
            raise StoreError(
                f"The master key of the store at {self} is missing. Restore {KEY_FILE} or set {KEY_VARIABLE}."
            )
        keys = key_files.generate(self.key_file)
        key_files.save(keys, self.key_file)
        return keys

    def pending_keys(self) -> "list[Keys]":
        from checkrein.store import key_files
        from checkrein.store.keys import KEY_VARIABLE

        return [] if KEY_VARIABLE in os.environ else key_files.pending(self.key_file)

    def adopt(self, pending: "Keys") -> None:
        from checkrein.store import key_files

        key_files.adopt(self.key_file, pending)

    def fault(self, error: Exception) -> DatabaseFault | None:
        if isinstance(error, OSError):
            return DatabaseFault(error.strerror or type(error).__name__)
        if isinstance(error, sqlite3.Error):
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            closed = isinstance(error, sqlite3.ProgrammingError)  # SQLAlchemy closes it on an interrupt
            return DatabaseFault(
                _CAUSES.get(code, str(error)), busy=code == sqlite3.SQLITE_BUSY, disconnected=closed
            )
        return None
