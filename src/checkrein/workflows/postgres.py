"""DBOS's connections to PostgreSQL, and an executor's locks. All of it works through a transaction pooler."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.errors import LockNotAvailable, ReadOnlySqlTransaction
from sqlalchemy import Engine, PoolProxiedConnection, QueuePool, create_engine, event, exc

from checkrein.store.backend import Unreachable, unusable
from checkrein.store.patience import until_reached
from checkrein.store.postgres import Postgres
from checkrein.workflows.outages import RETRY_SECONDS, Outages

log = logging.getLogger("checkrein")

ANSWER_SECONDS = 10
# The server frees the lock of a process that is frozen or has vanished. Unlike a query, this takes no snapshot.
_RENEW = "SET LOCAL idle_in_transaction_session_timeout = '30s'"


def dbos_engine(backend: Postgres, outages: Outages, longest_wait: Callable[[], float]) -> Engine:
    """DBOS tries again after a lost connection, but sleeps for up to 90 s and cannot be stopped.

    So the waiting is done here, and DBOS is only ever given a connection that works.
    """

    class PatientPool(QueuePool):
        def connect(self) -> PoolProxiedConnection:
            return until_reached(self._checked_out, outages.pause)

        def _checked_out(self) -> PoolProxiedConnection:
            try:
                with _reaching(backend):
                    return super().connect()
            except exc.TimeoutError:
                raise unusable(backend, "the connections for workflows stay busy", passing=True) from None

    def reconnect_if_read_only(context: Any) -> None:
        context.is_disconnect |= isinstance(context.original_exception, ReadOnlySqlTransaction)

    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: _writable(backend, longest_wait),
        poolclass=PatientPool,
        pool_pre_ping=True,
        hide_parameters=True,  # DBOS logs each failure
        pool_timeout=RETRY_SECONDS,
    )
    event.listen(engine, "handle_error", reconnect_if_read_only)
    return engine


class HeldLock:
    """An advisory lock in a transaction that stays open: a pooler would hand a session's lock to others."""

    def __init__(self, backend: Postgres, key: int, longest_wait: Callable[[], float]) -> None:
        self._backend, self._key, self._longest_wait = backend, key, longest_wait
        self._connection: psycopg.Connection[Any] | None = None
        self._released = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="checkrein-executor", daemon=True)

    def acquire(self) -> bool:
        """False if another process has it. From then on, it is taken again whenever its connection breaks."""
        if is_taken := self._take():
            self._keeper.start()
        return is_taken

    def release(self) -> None:
        self._released.set()
        self._keeper.join()

    def _take(self) -> bool:
        with _reaching(self._backend), ExitStack() as on_failure:
            connection = _writable(self._backend, self._longest_wait)
            on_failure.callback(connection.close)
            connection.autocommit = True
            try:
                connection.execute(
                    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_RENEW}; SET LOCAL lock_timeout = '500ms';"
                    f" SELECT pg_advisory_xact_lock({self._key:d})"
                )
            except LockNotAvailable:
                return False
            on_failure.pop_all()
        self._connection = connection
        return True

    def _keep(self) -> None:
        refusals = 0
        while not self._released.wait(RETRY_SECONDS):
            if self._connection:
                self._renew(self._connection)
                continue
            with suppress(Unreachable):
                refusals = 0 if self._take() else refusals + 1
                if (
                    refusals == ANSWER_SECONDS
                ):  # at first, the server may not have noticed the old connection's end
                    log.warning(
                        "Another process has taken this `executor` name, and the workflows it had then."
                    )
        if self._connection:
            with suppress(psycopg.Error):
                self._connection.execute("ROLLBACK")
            self._connection.close()

    def _renew(self, connection: psycopg.Connection[Any]) -> None:
        try:
            # A primary that has been replaced may live on.
            is_held = connection.execute(f"SHOW default_transaction_read_only; {_RENEW}").fetchone() == (
                "off",
            )
        except psycopg.Error:
            is_held = False
        if not is_held:
            connection.close()
            self._connection = None


def _writable(backend: Postgres, longest_wait: Callable[[], float]) -> psycopg.Connection[Any]:
    """A pooler accepts a connection even while its server is down or read-only."""
    with ExitStack() as on_failure:
        connection = backend.driver_connection(longest_wait=longest_wait)
        on_failure.callback(connection.close)
        if connection.execute("SHOW transaction_read_only").fetchone() != ("off",):
            raise ReadOnlySqlTransaction("it is read-only")
        connection.rollback()
        on_failure.pop_all()
    return connection


@contextmanager
def _reaching(backend: Postgres) -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, exc.DBAPIError) as error:
        fault = backend.fault(getattr(error, "orig", error))
        if fault is None:
            raise
        raise unusable(backend, fault.cause, passing=fault.may_pass) from None
