"""Opening a store: its schema is brought up to date and its key is checked before anything else."""

from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from checkrein.core.errors import StoreError
from checkrein.store.audit_table import AuditTable
from checkrein.store.folder import DATABASE_FILE, prepare_folder
from checkrein.store.keys import find_keys, generate_keys, matching_keys
from checkrein.store.schema import REVISIONS, properties
from checkrein.store.sqlite import connect, use_write_ahead_log, write_transaction

_FINGERPRINT = "key_fingerprint"
_versions = table("alembic_version", column("version_num"))


class Session:
    """An open store: its keys and its tables. Without `create`, the store must exist already."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        if create:
            prepare_folder(folder)
        elif not (folder / DATABASE_FILE).exists():
            raise _no_store(folder)
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(connect(folder / DATABASE_FILE))
            revision = _revision(connection, folder)
            if revision is None and not create:
                raise _no_store(folder)
            use_write_ahead_log(connection)
            if revision != REVISIONS[-1]:
                _migrate(connection, folder)
            fingerprint = select(properties.c.value).where(properties.c.name == _FINGERPRINT)
            self.keys = matching_keys(folder, connection.scalar(fingerprint))
            self.audit = AuditTable(connection, self.keys.audit_chain)
            self.close = on_failure.pop_all().close


def _no_store(folder: Path) -> StoreError:
    return StoreError(
        f"There is no store at {folder}. Set CHECKREIN_STATE to the folder that the agent uses."
    )


def _revision(connection: Connection, folder: Path) -> str | None:
    """The stored schema's revision; None for an empty database."""
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    revision: str | None = connection.scalar(select(_versions)) if _versions.name in tables else None
    if revision is None:
        raise StoreError(f"{folder / DATABASE_FILE} is damaged or is not a Checkrein store.")
    if revision not in REVISIONS:
        raise StoreError(
            f"The store at {folder} was written by a newer version of Checkrein "
            f"(schema {revision!r}; this version knows up to {REVISIONS[-1]!r}). Upgrade Checkrein."
        )
    return revision


def _migrate(connection: Connection, folder: Path) -> None:
    from checkrein.store.migrations import upgrade

    with write_transaction(connection):
        # Read again under the lock: another process may have got here first.
        is_new = _revision(connection, folder) is None
        upgrade(connection)
        if is_new:
            keys = find_keys(folder) or generate_keys(folder)
            connection.execute(properties.insert().values(name=_FINGERPRINT, value=keys.fingerprint))
