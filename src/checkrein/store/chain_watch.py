"""Verifies the audit chain in the background, so that a page need not wait for a long log."""

import time
from threading import Lock, Thread
from typing import Literal, NamedTuple

from checkrein.core.errors import StoreError
from checkrein.store import Store
from checkrein.store.chain import BrokenChain, Verified

PATIENCE_SECONDS = 0.25
ASKED_PATIENCE_SECONDS = 20.0
# After a check, this many times its length passes before the next, so checks take little of a server's time.
REST = 50

ChainState = Literal["intact", "was_intact", "checking", "broken", "unreadable"]


class ChainStatus(NamedTuple):
    """The last verification to end, if any, and when it began. A BrokenChain is one kind of StoreError.

    The state is `intact` only if that verification began after the question was put.
    """

    state: ChainState
    began: float | None
    result: Verified | StoreError | None

    @property
    def fault(self) -> BrokenChain | None:
        return self.result if isinstance(self.result, BrokenChain) else None


class _Check(NamedTuple):
    started: float  # by the monotonic clock
    began: float
    result: Verified | StoreError


class ChainWatch:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, Lock()
        self._last: _Check | None = None
        self._worker: Thread | None = None
        self._due = 0.0

    def latest(self) -> ChainStatus:
        """Starts a check if one is due, and waits briefly for it."""
        asked = time.monotonic()
        if asked >= self._due:
            self._running().join(PATIENCE_SECONDS)
        return self._status(asked)

    def verify_now(self) -> ChainStatus:
        """A check that is under way may have passed a record that has changed since, so another follows it."""
        asked = time.monotonic()
        for _ in range(2):
            if not (self._last and self._last.started >= asked):
                self._running().join(asked + ASKED_PATIENCE_SECONDS - time.monotonic())
        return self._status(asked)

    def _running(self) -> Thread:
        with self._lock:
            if not (self._worker and self._worker.is_alive()):
                self._worker = Thread(target=self._check, name="checkrein-chain", daemon=True)
                self._worker.start()
            return self._worker

    def _status(self, asked: float) -> ChainStatus:
        is_running, last = self._worker and self._worker.is_alive(), self._last
        state: ChainState
        if last is None:
            return ChainStatus("checking", None, None)
        if isinstance(last.result, BrokenChain):
            state = "broken"
        elif is_running and last.started < asked:
            state = "checking"
        elif isinstance(last.result, StoreError):
            state = "unreadable"
        else:
            state = "intact" if last.started >= asked else "was_intact"
        return ChainStatus(state, last.began, last.result)

    def _check(self) -> None:
        began, start = self._store.now(), time.monotonic()
        try:
            self._last = _Check(start, began, self._store.audit.examine())
        except StoreError as error:
            self._last = _Check(start, began, error)
        took = time.monotonic() - start
        is_cheap = took < PATIENCE_SECONDS
        self._due = 0.0 if is_cheap else start + took * (1 + REST)
