"""The PostgreSQL backend, for a store that several machines share."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from checkrein.core.errors import StoreError
from checkrein.store.backend import DatabaseFault, NoAnswer, connect
from checkrein.store.clock import ServerClock
from checkrein.store.keys import KEY_VARIABLE, Keys, keys_from_environment

if TYPE_CHECKING:
    from sqlalchemy import Connection

# The URL can override these. Of several hosts, the one that takes writes is used.
_DEFAULTS = {
    "connect_timeout": 2,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "target_session_attrs": "read-write",
}
_SHOWN = ("host", "port", "dbname")
_CONNECTION_LOST = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    errors.IdleInTransactionSessionTimeout,
    errors.ReadOnlySqlTransaction,  # another server has become the primary
)
# A frozen process loses its locks after 2 s, and its place in the line for one after 1 s. The settings last for
# one transaction, since PgBouncer gives the next one to another connection.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL application_name = '{name}'; SET LOCAL lock_timeout = '1s'; "
    "SET LOCAL statement_timeout = '{statement}'; SET LOCAL idle_in_transaction_session_timeout = '{idle}'"
)
_BEGIN_SHORT = _BEGIN.format(name="checkrein write", statement="5s", idle="2s")
_BEGIN_LONG = _BEGIN.format(name="checkrein migration", statement=0, idle="60s")
# No timeout of the server's ends a transaction whose client froze halfway through sending or receiving.
_END_FROZEN = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'checkrein write' "
    "AND datname = current_database() AND usename = session_user "
    "AND wait_event_type = 'Client' AND state_change < now() - interval '2s'"
)
_NO_ANSWER = "the server does not answer"
_NOW = "SELECT extract(epoch FROM clock_timestamp())::float8"
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(name, 0)) FROM unnest(%s::text[]) name"


def _never() -> float:
    return math.inf


class _Connection(psycopg.Connection[Any]):
    """Gives up at a deadline. TCP's timeouts miss a paused server, whose kernel still acknowledges.

    It also ends when its server turns read-only, since from then on it would read what is out of date.
    """

    deadline: Callable[[], float] = staticmethod(_never)
    longest_wait: Callable[[], float] = staticmethod(_never)  # for any one answer
    was_writable = False

    @property
    def is_writable(self) -> bool:
        """As of the last reply. Servers report this from version 14."""
        return self.pgconn.parameter_status(b"default_transaction_read_only") != b"on"

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        try:
            reply = super().wait(self._until_deadline(gen), *args, **options)
        except errors.ConnectionTimeout:
            self.close()
            raise
        if self.was_writable and not self.is_writable:
            self.close()
            raise psycopg.OperationalError("the server has become read-only")
        return reply

    def _until_deadline(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes `steps` when the socket is ready, and with nothing ten times a second."""
        began = time.monotonic()

        def has_time() -> bool:
            return time.monotonic() < min(self.deadline(), began + self.longest_wait())

        try:
            wanted = next(steps)
            while (ready := (yield wanted)) or has_time():
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value
        raise errors.ConnectionTimeout(_NO_ANSWER)


def _options(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        # An unescaped @ or / in a password leaves some of it in these parts, which errors show.
        if not any("@" in str(options.get(part)) for part in _SHOWN):
            return _DEFAULTS | options
    raise StoreError("The postgresql:// URL is malformed. Percent-encode any @, /, ? or % in its password.")


def _last_value(cursor: Any, statements: str) -> Any:
    return cursor.execute(statements, prepare=False).set_result(-1).fetchone()[0]


class Postgres:
    shared = True
    connections = 16

    def __init__(self, url: str) -> None:
        self._options = _options(url)
        self.clock = ServerClock()
        if (keys := keys_from_environment()) is None:
            raise StoreError(f"A PostgreSQL store needs {KEY_VARIABLE}, the same on every machine.")
        self._keys = keys

    def __str__(self) -> str:
        host, port, name = (self._options.get(part, "") for part in _SHOWN)
        return f"postgresql://{host}{port and ':'}{port}/{name}"

    def exists(self) -> bool:
        return True

    def connect(self, *, create: bool, deadline: Callable[[], float]) -> "Connection":
        return connect("postgresql+psycopg://", creator=partial(self.driver_connection, deadline))

    def driver_connection(
        self, deadline: Callable[[], float] = _never, *, longest_wait: Callable[[], float] = _never
    ) -> psycopg.Connection[Any]:
        """A new connection to the store's database. It prepares no statements, which PgBouncer would lose."""
        connection = _Connection.connect(**self._options, prepare_threshold=None)
        connection.deadline, connection.longest_wait = deadline, longest_wait
        connection.was_writable = connection.is_writable
        return connection

    def prepare(self, cursor: Any) -> None:
        """Prepared statements save the server's planning, but a pooler loses them. It gives a made-up process id."""
        connection = cursor.connection
        if cursor.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            connection.prepare_threshold = 2

    def read_clock(self, cursor: Any) -> None:
        self.clock.read(partial(_last_value, cursor, _NOW))

    def begin(self, cursor: Any, query: str, *, long: bool = False) -> None:
        statements = f"{_BEGIN_LONG if long else _BEGIN_SHORT}; {query}; {_NOW}"
        self.clock.read(partial(_last_value, cursor, statements))
        cursor.set_result(-2)

    def lock(self, cursor: Any, names: list[str]) -> None:
        cursor.execute(_LOCK, [names])

    def commit(self, cursor: Any) -> None:
        # After an error, COMMIT alone would roll back and report success.
        cursor.execute("SELECT 1; COMMIT", prepare=False)

    def roll_back(self, cursor: Any, cause: BaseException) -> None:
        cursor.execute("ROLLBACK")
        if isinstance(cause, errors.LockNotAvailable):
            cursor.execute(_END_FROZEN, prepare=False)

    def keys(self, *, generate: bool) -> Keys:
        return self._keys

    def pending_keys(self) -> list[Keys]:
        return []

    def adopt(self, pending: Keys) -> None:
        """No key is ever pending, since none is saved."""

    def fault(self, error: Exception) -> DatabaseFault | None:
        if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
            return DatabaseFault("another connection keeps it locked", busy=True)
        # Of several hosts, the last one gives the error its type.
        if isinstance(error, NoAnswer) or (
            isinstance(error, psycopg.OperationalError) and "connection timeout expired" in str(error)
        ):
            return DatabaseFault(_NO_ANSWER, disconnected=True, timed_out=True)
        if not isinstance(error, psycopg.Error):
            return None
        # The first line has the cause; later ones may quote a row.
        cause = str(error).partition("\n")[0].rstrip(".")
        timed_out = isinstance(error, errors.ConnectionTimeout | errors.QueryCanceled)
        return DatabaseFault(cause, disconnected=isinstance(error, _CONNECTION_LOST), timed_out=timed_out)
