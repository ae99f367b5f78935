"""A consistent copy of a SQLite store that is in use. It needs no key, and does not migrate the store."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile

from checkrein.core.errors import StoreError, UsageError
from checkrein.store.backend import Backend, no_store
from checkrein.store.folder import DATABASE_FILE
from checkrein.store.sqlite import Sqlite


def back_up(backend: Backend, target: Path) -> None:
    """Write `target` whole or not at all, for its owner only, and never over another file."""
    if not isinstance(backend, Sqlite):
        raise UsageError("Back up a PostgreSQL store with `pg_dump --format=custom`.")
    source = backend.folder / DATABASE_FILE
    if not source.exists():
        raise no_store(backend)
    if os.path.lexists(target):
        raise UsageError(f"{target} exists already. Name a new file.")
    if not target.parent.is_dir():
        raise UsageError(f"There is no folder {target.parent}.")
    with NamedTemporaryFile(dir=target.parent, prefix=".checkrein-backup-") as draft:
        try:
            with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(draft.name)) as copy:
                live.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # so that reading the copy leaves no side files
                is_sound = copy.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        except sqlite3.Error as error:
            raise StoreError(f"The store at {backend} cannot be backed up: {error}.") from None
        if not is_sound:
            raise StoreError(f"The store at {backend} cannot be backed up: its file is damaged.")
        os.link(draft.name, target)
