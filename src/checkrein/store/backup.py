"""A consistent copy of a SQLite store that is in use. It needs no key, and does not migrate the store."""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import NamedTemporaryFile

from checkrein.core.errors import StoreError, UsageError
from checkrein.store.backend import Backend, no_store
from checkrein.store.sqlite import DATABASE_FILE, Sqlite

WORKFLOWS_FILE = "workflows.db"


def back_up(backend: Backend, target: Path) -> list[Path]:
    """Write `target`, and any workflows beside it: all or nothing, for their owner only, never over a file."""
    if not isinstance(backend, Sqlite):
        raise UsageError("Back up a PostgreSQL store with `pg_dump --format=custom`.")
    if not backend.exists():
        raise no_store(backend)
    sources = {target: backend.folder / DATABASE_FILE}
    if (backend.folder / WORKFLOWS_FILE).exists():
        sources[target.parent / f"{target.stem}.{WORKFLOWS_FILE}"] = backend.folder / WORKFLOWS_FILE
    for file in sources:
        if os.path.lexists(file):
            raise UsageError(f"{file} exists already. Name a new file.")
    if not target.parent.is_dir():
        raise UsageError(f"There is no folder {target.parent}.")
    with ExitStack() as stack:
        drafts = {
            file: stack.enter_context(NamedTemporaryFile(dir=target.parent, prefix=".checkrein-backup-")).name
            for file in sources
        }
        # Workflows first, so that no copied step has read something that its copied run has no label for.
        for file in reversed(sources):
            _copy(sources[file], drafts[file])
        for file in reversed(sources):
            os.link(drafts[file], file)
    return list(sources)


def _copy(source: Path, draft: str) -> None:
    try:
        with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(draft)) as copy:
            live.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # so that reading the copy leaves no side files
            is_sound = copy.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.Error as error:
        raise StoreError(f"{source} cannot be backed up: {error}.") from None
    if not is_sound:
        raise StoreError(f"{source} cannot be backed up: it is damaged.")
