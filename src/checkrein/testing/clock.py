"""A clock that moves only when it is told to."""

import math
from datetime import timedelta

from checkrein.core.errors import UsageError


class FakeClock:
    """For `Guard(clock=...)`. `now` is in seconds since the epoch, and starts at 2030-01-01 00:00 UTC."""

    def __init__(self, now: float = 1_893_456_000.0) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, by: float | timedelta) -> None:
        seconds = by.total_seconds() if isinstance(by, timedelta) else by
        if not 0 <= seconds < math.inf:
            raise UsageError("A clock advances by a finite time that is not negative. Set `now` to go back.")
        self.now += seconds
