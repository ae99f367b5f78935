"""What differs between SQLite and PostgreSQL. All else in the store is written once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from checkrein.core.errors import StoreError
from checkrein.store.clock import Clock

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from checkrein.store.keys import Keys


class Unreachable(StoreError):
    """The store is down, read-only, locked or slow, which may pass."""


class NoAnswer(Exception):
    """The deadline passed while connecting."""


class WrongKey(Unreachable):
    """The master key is not the store's, or is so no longer. A workflow waits for a restart with the right one."""


class DatabaseFault(NamedTuple):
    """Why the database failed, and whether to wait for a lock or to reconnect."""

    cause: str
    busy: bool = False
    disconnected: bool = False
    timed_out: bool = False

    @property
    def may_pass(self) -> bool:
        return self.busy or self.disconnected or self.timed_out


class Backend(Protocol):
    """The operations that depend on the database. Its `str` names the store, without any password."""

    # On a server, writers run side by side unless `lock` keeps them apart.
    shared: bool
    connections: int  # the most that one process opens

    @property
    def clock(self) -> Clock: ...

    def exists(self) -> bool:
        """False only if it is known, without connecting, that there is no store."""

    def connect(self, *, create: bool, deadline: Callable[[], float]) -> "Connection":
        """Open a connection in autocommit mode, which waits for no answer past the monotonic time `deadline()`.

        Errors are the driver's own.
        """

    def prepare(self, cursor: Any) -> None:
        """Set up a connection to what is known to be a store, or empty."""

    def read_clock(self, cursor: Any) -> None:
        """Set `clock` by the database's. `begin` does so too."""

    def begin(self, cursor: Any, query: str, *, long: bool = False) -> None:
        """Start a transaction with `query`, and leave its rows in the cursor.

        Unless it is `long`, a server ends it when it stalls.
        """

    def lock(self, cursor: Any, names: list[str]) -> None:
        """Wait for each name in turn, and keep other transactions from it until this one ends."""

    def commit(self, cursor: Any) -> None:
        """Commit, or raise if the transaction was aborted, even by an error that its work caught."""

    def roll_back(self, cursor: Any, cause: BaseException) -> None:
        """End a transaction that `cause` has interrupted."""

    def keys(self, *, generate: bool) -> "Keys": ...

    def pending_keys(self) -> "list[Keys]":
        """New master keys that a replacement has saved, and may have committed the store to."""

    def adopt(self, pending: "Keys") -> None:
        """Make `keys` return this one from now on. The caller holds the write lock."""

    def fault(self, error: Exception) -> DatabaseFault | None:
        """Classify a driver's error. None for any other exception."""


def unusable(backend: object, cause: str, *, passing: bool) -> StoreError:
    return (Unreachable if passing else StoreError)(f"The store at {backend} cannot be used: {cause}.")


def no_store(backend: object) -> StoreError:
    return StoreError(
        f"There is no store at {backend}. Set CHECKREIN_STATE to the state that the agent uses."
    )


def key_replaced(backend: object) -> WrongKey:
    return WrongKey(
        f"The master key of the store at {backend} was replaced after this process opened it. "
        "Restart the process with the new key."
    )


def connect(url: str, **options: Any) -> "Connection":
    from sqlalchemy import NullPool, create_engine, event

    from checkrein.store.schema import check_text

    def raise_driver_error(context: Any) -> None:
        raise context.original_exception  # SQLAlchemy's wrapper would quote the statement's parameters

    def check_parameters(parameters: Any, **_: Any) -> None:
        for values in parameters if isinstance(parameters, list) else [parameters]:
            if isinstance(values, dict):  # only SQLAlchemy's own queries have unnamed parameters
                check_text(values)

    engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool, **options)
    event.listen(engine, "handle_error", raise_driver_error)
    event.listen(engine, "before_cursor_execute", check_parameters, named=True)
    return engine.connect()
