"""Records that wait in memory while the store cannot be written."""

import logging
import os
from collections import deque
from collections.abc import Callable
from itertools import islice
from threading import RLock
from weakref import WeakSet

from checkrein.store.record import PendingRecord

MAX_RECORDS = 10_000
MAX_BYTES = 32 * 2**20
_BATCH = 50  # on PostgreSQL each record takes a lock, and a connection's share of them is 64

_log = logging.getLogger("checkrein.audit")


class Backlog:
    """A bounded queue of unwritten audit records. Overflow goes to Python's logging."""

    def __init__(self) -> None:
        self._drafts: deque[tuple[PendingRecord, int]] = deque()
        self._bytes = 0
        # Two locks, so that adding never waits for the store.
        self._changing, self._draining = RLock(), RLock()
        _backlogs.add(self)

    def __len__(self) -> int:
        return len(self._drafts)

    def add(self, draft: PendingRecord, cause: str) -> None:
        with self._changing:
            is_first, fits = not self, len(self) < MAX_RECORDS and self._bytes + draft.size <= MAX_BYTES
            if fits:
                self._drafts.append((draft, draft.size))
                self._bytes += draft.size
        if not fits:
            _report_unwritten([draft], f"Too much is waiting already. {cause}")
        elif is_first:
            _log.warning("Audit records are waiting in memory. %s", cause)

    def drain(self, write: Callable[[list[PendingRecord]], object]) -> None:
        """Write the records in batches, oldest first. If `write` raises, that batch and the later ones stay."""
        with self._draining:
            while batch := self._oldest():
                write(batch)
                with self._changing:
                    self._bytes -= sum(self._drafts.popleft()[1] for _ in batch)

    def abandon(self, cause: str) -> None:
        self.drain(lambda drafts: _report_unwritten(drafts, cause))

    def leave_to_parent(self) -> None:
        self._drafts, self._bytes, self._changing, self._draining = deque(), 0, RLock(), RLock()

    def _oldest(self) -> list[PendingRecord]:
        with self._changing:
            return [draft for draft, _ in islice(self._drafts, _BATCH)]


def _report_unwritten(drafts: list[PendingRecord], cause: str) -> None:
    for draft in drafts:
        _log.error("An audit record was not written. %s The record: %s", cause, draft.body.decode())


_backlogs: WeakSet[Backlog] = WeakSet()


def _leave_to_parent() -> None:
    for backlog in _backlogs:
        backlog.leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
