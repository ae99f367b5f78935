"""The store that several machines share."""

from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from checkrein.core.errors import StoreError
from checkrein.store.backend import Fault, connect
from checkrein.store.keys import KEY_VARIABLE, Keys, keys_from_environment

if TYPE_CHECKING:
    from sqlalchemy import Connection

# A server that has gone silent must end in a denial, not in a wait without end. The URL can override these.
_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 5, "keepalives_interval": 2}
_WRITE_LOCK = int.from_bytes(b"checkrn")


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _TIMEOUTS | conninfo_to_dict(url)
        except psycopg.Error:
            raise StoreError("The postgresql:// URL is malformed.") from None
        self._keys = keys_from_environment()
        if self._keys is None:
            raise StoreError(f"A PostgreSQL store needs {KEY_VARIABLE}, the same on every machine.")

    def __str__(self) -> str:
        host, port, name = (self._options.get(part, "") for part in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and ':'}{port}/{name}"

    def connect(self, *, create: bool) -> "Connection":
        return connect("postgresql+psycopg://", creator=lambda: psycopg.connect(**self._options))

    def prepare(self, cursor: Any) -> None:
        cursor.execute(
            "SET lock_timeout = '2s'; SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '30s'"
        )

    def begin(self, cursor: Any) -> None:
        cursor.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})",
            prepare=False,
        )

    def keys(self, *, generate: bool) -> Keys:
        assert self._keys is not None  # noqa: S101 - the constructor refuses to go on without them
        return self._keys

    def fault(self, error: Exception) -> Fault | None:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return Fault("another connection keeps it locked")
        if not isinstance(error, psycopg.Error):
            return None
        # The first line has the cause; later ones may quote a row.
        cause = str(error).partition("\n")[0].rstrip(".")
        return Fault(cause, disconnected=isinstance(error, psycopg.OperationalError | psycopg.InterfaceError))
