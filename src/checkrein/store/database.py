"""The one way to the store: a pool of connections that opens on demand, with a deadline and plain errors."""

import math
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from threading import RLock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakSet

from checkrein.core.errors import StoreError
from checkrein.store.backend import Backend, DatabaseFault, key_replaced, unusable
from checkrein.store.operation import Operation
from checkrein.store.patience import Patience, patience_with, until_reached

if TYPE_CHECKING:
    from checkrein.store.keys import Keys
    from checkrein.store.session import Session

T = TypeVar("T")

DEADLINE_SECONDS = 5.0
LOCK_WAIT_SECONDS = 2.0
# One call uses the store several times. After a timeout, its other uses fail at once and do not wait again.
REST_SECONDS = 1.0
_RETRY_SECONDS = 0.002
_ALL_BUSY = DatabaseFault("all of this process's connections to it stay busy")


def let_others_write() -> None:
    """Call between the batches of a long job: those who wait for SQLite's lock poll, and do not queue."""
    time.sleep(2 * _RETRY_SECONDS)


class Database:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.keys: Keys | None = None  # known once the store has been open
        self._operation = Operation["Session"]()
        self._idle: list[Session] = []
        self._turns = SimpleQueue[None]()  # one for each connection that may be in use
        for _ in range(backend.connections):
            self._turns.put(None)
        self._closing = RLock()
        self._timed_out = -math.inf, DatabaseFault("")
        with _registry_lock:
            _databases.add(self)

    def run(self, work: "Callable[[Session], T]", *, create: bool, wait: bool = True) -> T:
        """Do `work`, or raise StoreError by the deadline. Code that has `patience` tries again instead."""
        if wait and (patience := self.patience):
            return until_reached(lambda: self._run(work, create=create, wait=wait), patience.pause)
        return self._run(work, create=create, wait=wait)

    @property
    def patience(self) -> Patience | None:
        """Only the outermost use of the store can start again."""
        return None if self._operation.is_running else patience_with(self.backend)

    def _run(self, work: "Callable[[Session], T]", *, create: bool, wait: bool) -> T:
        """It starts again while the store is locked, and once on a stale connection."""
        operation = self._operation
        if operation.is_running:
            # A library that logs while connecting can come back here, through a filter that reads the vault.
            if operation.session is None:
                raise StoreError(f"The store at {self.backend} is still being opened.")
            return work(operation.session)
        operation.deadline, give_up = time.monotonic() + DEADLINE_SECONDS, math.inf
        while True:
            self._take_turn()
            reused = None
            try:
                operation.is_running = True
                reused = self._idle_session()
                operation.session = reused or self._open(create=create)
                if self.backend.clock.is_stale():
                    operation.session.read_clock()
                return work(operation.session)
            except Exception as error:
                if (fault := self.backend.fault(error)) is None:
                    raise
                now = time.monotonic()
                # A lock that is met while opening is another process's migration, which takes longer.
                give_up = min(give_up, now + (LOCK_WAIT_SECONDS if operation.session else DEADLINE_SECONDS))
                again = fault.busy and wait and now < min(give_up, operation.deadline)
                if fault.disconnected:
                    is_late = fault.timed_out or now >= operation.deadline
                    again = reused is not None and not reused.committing and not is_late
                    self._disconnect()
                if fault.timed_out:
                    self._timed_out = now, fault
                if not again:
                    raise unusable(self.backend, fault.cause, passing=fault.may_pass) from None
            finally:
                self._end_turn()
            time.sleep(_RETRY_SECONDS * random.random())  # noqa: S311 - so that waiters do not wake together

    @property
    def is_open(self) -> bool:
        return bool(self._idle) or self._operation.session is not None

    def close(self) -> None:
        with self.closed():
            pass

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Wait for the other threads, close every connection, and open none until the block ends."""
        with self._closing, ExitStack() as turns:
            for _ in range(self.backend.connections - self._operation.is_running):
                turns.callback(self._turns.put, self._turns.get())
            self._disconnect()
            yield

    def _take_turn(self) -> None:
        self._require_rested()
        try:
            self._turns.get(timeout=max(self._operation.deadline - time.monotonic(), 0))
        except Empty:
            self._timed_out = time.monotonic(), _ALL_BUSY
            raise unusable(self.backend, _ALL_BUSY.cause, passing=True) from None
        try:
            self._require_rested()
        except StoreError:
            self._turns.put(None)
            raise

    def _require_rested(self) -> None:
        when, fault = self._timed_out
        if time.monotonic() < when + REST_SECONDS:
            raise unusable(self.backend, fault.cause, passing=True)

    def _end_turn(self) -> None:
        operation = self._operation
        if operation.session:
            self._idle.append(operation.session)
        operation.session, operation.is_running = None, False
        self._turns.put(None)

    def _idle_session(self) -> "Session | None":
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _open(self, *, create: bool) -> "Session":
        with self._operation.untimed():
            from checkrein.store.session import Session

        session = Session(self.backend, self._operation, create=create)
        # Parts of a process, such as its workflows, hold on to the keys that it started with.
        if self.keys and session.keys.has_retired(self.keys):
            session.close()
            raise key_replaced(self.backend)
        self.keys = session.keys
        return session

    def _disconnect(self) -> None:
        """Close the idle connections too: what ended this one has most likely ended them."""
        session, self._operation.session = self._operation.session, None
        while session := session or self._idle_session():
            session.close()
            session = None


# A child would share an inherited PostgreSQL connection, and would believe that it holds its parent's SQLite
# locks. So every store is closed before a fork; both sides reopen it.
_databases: WeakSet[Database] = WeakSet()
_registry_lock = RLock()
_paused = ExitStack()


def _pause_all() -> None:
    _registry_lock.acquire()
    _paused.callback(_registry_lock.release)
    for database in _databases:
        _paused.enter_context(database.closed())


def _resume_all() -> None:
    _paused.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
