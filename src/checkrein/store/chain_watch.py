"""Verifies the audit chain in the background, so that a page need not wait for a long log."""

import time
from threading import Lock, Thread
from typing import NamedTuple

from checkrein.core.errors import StoreError
from checkrein.store import Store
from checkrein.store.chain import Verified

PATIENCE_SECONDS = 0.25
# After a check, this many times its length passes before the next, so checks take little of a server's time.
REST = 50


class ChainStatus(NamedTuple):
    """The result of one verification, and when it began. A BrokenChain is one kind of StoreError."""

    began: float
    result: Verified | StoreError


class ChainWatch:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, Lock()
        self._last: ChainStatus | None = None
        self._worker: Thread | None = None
        self._due = 0.0

    def latest(self) -> ChainStatus | None:
        """The latest result, or None before the first. Starts a check if one is due, and waits briefly for it."""
        with self._lock:
            if (self._worker and self._worker.is_alive()) or time.monotonic() < self._due:
                return self._last
            worker = self._worker = Thread(target=self._check, name="checkrein-chain", daemon=True)
            worker.start()
        worker.join(PATIENCE_SECONDS)
        return self._last

    def _check(self) -> None:
        began, start = self._store.now(), time.monotonic()
        try:
            self._last = ChainStatus(began, self._store.audit.examine())
        except StoreError as error:
            self._last = ChainStatus(began, error)
        took = time.monotonic() - start
        self._due = 0.0 if took < PATIENCE_SECONDS else start + took * (1 + REST)
