"""The PostgreSQL backend, for a store that several machines share."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from checkrein.core.errors import StoreError
from checkrein.store.backend import DatabaseFault, connect
from checkrein.store.keys import KEY_VARIABLE, Keys, keys_from_environment

if TYPE_CHECKING:
    from sqlalchemy import Connection

# A server that has gone silent must end in a denial, not in a wait without end. The URL can override these.
_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
_SHOWN = ("host", "port", "dbname")
_CONNECTION_LOST = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
)
_WRITE_LOCK = int.from_bytes(b"checkrn")


def _options(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        # An unescaped @ or / in a password leaves some of it in these parts, which errors show.
        if not any("@" in str(options.get(part)) for part in _SHOWN):
            return _TIMEOUTS | options
    raise StoreError("The postgresql:// URL is malformed. Percent-encode any @, /, ? or % in its password.")


class Postgres:
    shared = True

    def __init__(self, url: str) -> None:
        self._options = _options(url)
        if (keys := keys_from_environment()) is None:
            raise StoreError(f"A PostgreSQL store needs {KEY_VARIABLE}, the same on every machine.")
        self._keys = keys

    def __str__(self) -> str:
        host, port, name = (self._options.get(part, "") for part in _SHOWN)
        return f"postgresql://{host}{port and ':'}{port}/{name}"

    def exists(self) -> bool:
        return True

    def connect(self, *, create: bool) -> "Connection":
        return connect("postgresql+psycopg://", creator=self.driver_connection)

    def driver_connection(self) -> psycopg.Connection[Any]:
        """A new connection to the store's database, without the store's session settings."""
        return psycopg.connect(**self._options)

    def prepare(self, cursor: Any) -> None:
        cursor.execute(
            "SET lock_timeout = '2s'; SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '30s'"
        )

    def begin(self, cursor: Any) -> None:
        cursor.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})",
            prepare=False,
        )

    def commit(self, cursor: Any) -> None:
        # After an error, COMMIT alone would roll back and report success.
        cursor.execute("SELECT 1; COMMIT", prepare=False)

    def keys(self, *, generate: bool) -> Keys:
        return self._keys

    def fault(self, error: Exception) -> DatabaseFault | None:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return DatabaseFault("another connection keeps it locked")
        if not isinstance(error, psycopg.Error):
            return None
        # The first line has the cause; later ones may quote a row.
        cause = str(error).partition("\n")[0].rstrip(".")
        return DatabaseFault(cause, disconnected=isinstance(error, _CONNECTION_LOST))
