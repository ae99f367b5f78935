"""The store's time. Whatever is stored in a row or compared with one uses it, so that all machines agree."""

import math
import time
from collections.abc import Callable

# Every transaction reads a server's clock. A process that has made none for this long asks for it.
STALE_SECONDS = 60


class Clock:
    """This machine's clock, which is SQLite's too."""

    is_known = True

    def now(self) -> float:
        return time.time()

    def is_stale(self) -> bool:
        return False


class ServerClock(Clock):
    """A server's clock, carried forward between readings. Before the first, this machine's stands in."""

    def __init__(self) -> None:
        self.is_known = False
        self._offset = time.time() - time.monotonic()
        self._read_at = -math.inf

    def now(self) -> float:
        return time.monotonic() + self._offset

    def is_stale(self) -> bool:
        # By the wall clock, since the monotonic one stands still while the machine sleeps.
        return abs(time.time() - self._read_at) > STALE_SECONDS

    def read(self, ask: Callable[[], float]) -> None:
        """Move only as far as the answer proves this clock wrong, so that a slow answer does not set it back."""
        sent = time.monotonic()
        answer = ask()
        self._offset = min(max(self._offset, answer - time.monotonic()), answer - sent)
        self._read_at, self.is_known = time.time(), True
