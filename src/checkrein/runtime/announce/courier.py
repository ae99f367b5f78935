"""Delivers to one receiver from a thread, with retries, so that no call and no other receiver waits for it."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from threading import Condition, Thread

from checkrein.core.errors import CheckreinError, UsageError
from checkrein.spec.announce import Receiver

MAX_WAITING = 1000

_log = logging.getLogger("checkrein")


class TryLater(CheckreinError):
    """A failure that may pass."""


@dataclass(frozen=True, order=True)
class _Delivery:
    due: float
    what: str
    send: Callable[[], None] = field(compare=False)
    retries: int = 0


class Courier:
    """`name` stands for the receiver in the log."""

    def __init__(self, name: str, settings: Receiver) -> None:
        self._name, self._settings = name, settings
        self._changed = Condition()
        self._waiting: list[_Delivery] = []  # a heap, so that a retry holds up nothing behind it
        self._thread: Thread | None = None
        self._closing = False

    @property
    def is_busy(self) -> bool:
        return len(self._waiting) > MAX_WAITING // 2

    def deliver(self, what: str, send: Callable[[], None]) -> None:
        """Returns at once. If `send` raises UsageError it is given up, and after any other CheckreinError retried."""
        with self._changed:
            self._queue(_Delivery(time.monotonic(), what, send))

    def hurry(self) -> None:
        """Try what waits once more, now."""
        with self._changed:
            self._closing = self._thread is not None
            self._changed.notify_all()

    def close(self, since: float) -> None:
        """Wait until `timeout_seconds` after `since`, and give up what is left."""
        with self._changed:
            left = since + self._settings.timeout_seconds - time.monotonic()
            self._changed.wait_for(lambda: self._thread is None, left)
            while self._waiting:
                self._give_up(heappop(self._waiting), "The guard was closed.")

    def _queue(self, delivery: _Delivery) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self._give_up(delivery, "Too many announcements are waiting.")
            return
        heappush(self._waiting, delivery)
        self._changed.notify_all()
        if self._thread is None or not self._thread.is_alive():
            with suppress(RuntimeError):  # the process is out of threads, or is exiting
                thread = Thread(target=self._work, name="checkrein-courier", daemon=True)
                thread.start()
                self._thread = thread

    def _work(self) -> None:
        while delivery := self._next():
            try:
                delivery.send()
            except UsageError as error:
                self._give_up(delivery, str(error))
            except CheckreinError as error:  # a failed look-up, a time limit or a busy store may pass too
                self._retry(delivery, str(error))

    def _next(self) -> _Delivery | None:
        with self._changed:
            while self._waiting:
                delay = self._waiting[0].due - time.monotonic()
                if delay <= 0 or self._closing:
                    return heappop(self._waiting)
                self._changed.wait(delay)
            self._thread, self._closing = None, False
            self._changed.notify_all()
            return None

    def _retry(self, delivery: _Delivery, cause: str) -> None:
        delays = self._settings.retry_seconds[delivery.retries :]
        with self._changed:
            if delays and not self._closing:
                self._queue(replace(delivery, due=time.monotonic() + delays[0], retries=delivery.retries + 1))
            else:
                self._give_up(delivery, cause)

    def _give_up(self, delivery: _Delivery, cause: str) -> None:
        _log.warning("%s was not announced to %s. %s", delivery.what, self._name, cause)
