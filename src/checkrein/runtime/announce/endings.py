"""Hands the webhook the approvals that have been answered or have expired, in whichever process that happened."""

import logging
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock, Thread

from checkrein.core.errors import StoreError
from checkrein.runtime.announce.webhook import Webhook
from checkrein.store import Store, approval_events, approvals

POLL_SECONDS = 1.0

_log = logging.getLogger("checkrein")


class Endings:
    def __init__(self, store: Store, receiver: str, webhook: Webhook, clock: Callable[[], float]) -> None:
        self._store, self._receiver, self._webhook, self._clock = store, receiver, webhook, clock
        self._lock, self._stop = Lock(), Event()
        self._thread: Thread | None = None
        self._is_wanted = False

    def watch(self) -> None:
        """Collect in a thread, for as long as the store has an approval for this receiver."""
        with self._lock:
            self._is_wanted = True
            if self._thread is None or not self._thread.is_alive():
                with suppress(RuntimeError):  # the process is out of threads, or is exiting
                    thread = Thread(target=self._poll, name="checkrein-endings", daemon=True)
                    thread.start()
                    self._thread = thread

    def collect(self) -> None:
        """What the courier has no room for stays in the store."""
        store, receiver, now = self._store, self._receiver, self._clock()
        approvals.expire_all(store, now)
        while not self._webhook.courier.is_busy and store.read(
            lambda session: approval_events.any_ended(session, receiver, now)
        ):
            for ended in store.write(lambda session: approval_events.take(session, receiver, now)):
                if ended:
                    self._webhook.announce_end(*ended)
                else:
                    _log.warning("An approval's event has been altered in the store, and is not sent.")

    def close(self) -> None:
        self._stop.set()
        if thread := self._thread:
            thread.join()
            with suppress(StoreError):
                self.collect()
        self._thread = None
        self._stop.clear()

    def _poll(self) -> None:
        while not self._stop.wait(POLL_SECONDS):
            self._is_wanted = False
            with suppress(StoreError):  # the events stay in the store
                self.collect()
                is_open = self._store.read(lambda session: approval_events.any_open(session, self._receiver))
                with self._lock:
                    if not (is_open or self._is_wanted):
                        self._thread = None
                        return
