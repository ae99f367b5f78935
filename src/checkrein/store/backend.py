"""What differs between SQLite and PostgreSQL. All else in the store is written once."""

import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from checkrein.core.errors import StoreError
from checkrein.store.folder import state_folder

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from checkrein.store.keys import Keys


class Fault(NamedTuple):
    """Why the database failed, and whether to wait for a lock or to connect again."""

    cause: str
    busy: bool = False
    disconnected: bool = False


class Backend(Protocol):
    """Its `str` names the store, without any password."""

    def connect(self, *, create: bool) -> "Connection":
        """Outside a transaction each statement commits by itself. Errors are the driver's own."""

    def prepare(self, cursor: Any) -> None:
        """Set up a connection to what is known to be a store, or empty."""

    def begin(self, cursor: Any) -> None:
        """Start a transaction that keeps every other writer out, so that what it reads stays true."""

    def keys(self, *, generate: bool) -> "Keys": ...

    def fault(self, error: Exception) -> Fault | None:
        """None if this is not the database's error."""


def backend_for(state: str | os.PathLike[str] | None) -> Backend:
    chosen = os.fspath(state or os.environ.get("CHECKREIN_STATE") or "")
    url = re.match(r"([A-Za-z][\w+.-]+)://", chosen)
    if url is None:
        from checkrein.store.sqlite import Sqlite

        return Sqlite(state_folder(chosen))
    if url[1] not in ("postgresql", "postgres"):
        # Only the scheme is repeated, since a URL may hold a password.
        raise StoreError(f"The state is a folder or a postgresql:// URL, not a {url[0]} address.")
    try:
        from checkrein.store.postgres import Postgres
    except ImportError:
        raise StoreError("PostgreSQL needs an extra: pip install 'checkrein[postgres]'.") from None
    return Postgres(chosen)


def no_store(backend: object) -> StoreError:
    return StoreError(
        f"There is no store at {backend}. Set CHECKREIN_STATE to the state that the agent uses."
    )


def connect(url: str, **options: Any) -> "Connection":
    from sqlalchemy import NullPool, create_engine, event

    def raise_driver_error(context: Any) -> None:
        raise context.original_exception  # SQLAlchemy's wrapper would quote the statement's parameters

    engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool, **options)
    event.listen(engine, "handle_error", raise_driver_error)
    return engine.connect()
