"""Prunes the store on schedule, in a thread, so that no call waits for it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

from checkrein.core.errors import StoreError
from checkrein.spec.load import Spec
from checkrein.store import Store

RETRY_SECONDS = 60

_log = logging.getLogger("checkrein")


class Upkeep:
    def __init__(self, spec: Spec, store: Store, clock: Callable[[], float]) -> None:
        self._settings, self._store, self._clock = spec.settings.retention, store, clock
        self._nudged = self._due = 0.0
        self._thread: Thread | None = None
        self._stop = Event()

    def nudge(self) -> None:
        """Start pruning if it may be due."""
        # The time may go back, when the database's clock is first read.
        if not self._nudged <= (now := self.now()) < self._due:
            self._nudged, self._due = now, now + RETRY_SECONDS
            if self._thread is None or not self._thread.is_alive():
                with suppress(RuntimeError):  # the process is out of threads, or is exiting
                    thread = Thread(target=self._prune, name="checkrein-upkeep", daemon=True)
                    thread.start()
                    self._thread = thread

    def wait(self) -> None:
        """Return when the pass under way, if any, is over."""
        if self._thread:
            self._thread.join()

    def close(self) -> None:
        """Stop after the current step. Call it before closing the store, which a pass would open again."""
        self._stop.set()
        self.wait()
        self._stop.clear()

    def now(self) -> float:
        """A guard with a clock of its own never prunes what the other machines still count on."""
        return min(self._clock(), self._store.now()) if self._store.backend.shared else self._clock()

    def _prune(self) -> None:
        from checkrein.store.pruning import Pruning

        pruning = Pruning(self._store, self._settings, self.now)
        try:
            if self._store.read(pruning.due) <= self.now() and pruning.begin(only_if_due=True):
                pruning.run(lambda: not self._stop.is_set())
            self._due = self._store.read(pruning.due)
        except StoreError as error:
            _log.warning("Pruning failed and will be tried again. %s", error)
