"""Records that wait in memory while the store cannot be written."""

import logging
import os
from collections import deque
from collections.abc import Callable
from weakref import WeakSet

from checkrein.store.chain import Mac
from checkrein.store.record import PendingRecord

MAX_RECORDS = 10_000
MAX_BYTES = 32 * 2**20

_log = logging.getLogger("checkrein.audit")


class Backlog:
    """A bounded queue of unwritten audit records. Overflow goes to Python's logging. The caller locks."""

    def __init__(self) -> None:
        self._drafts: deque[tuple[PendingRecord, int]] = deque()
        self._bytes = 0
        _backlogs.add(self)

    def __len__(self) -> int:
        return len(self._drafts)

    def add(self, draft: PendingRecord, cause: str) -> None:
        if len(self) >= MAX_RECORDS or self._bytes + draft.size > MAX_BYTES:
            _report_unwritten(draft, f"Too much is waiting already. {cause}")
            return
        if not self:
            _log.warning("Audit records are waiting in memory. %s", cause)
        self._drafts.append((draft, draft.size))
        self._bytes += draft.size

    def hash_contents(self, keyed: Mac) -> None:
        for draft, _ in self._drafts:
            draft.hash_content(keyed)

    def drain(self, write: Callable[[PendingRecord], object]) -> None:
        """Write the records, oldest first. If `write` raises, that record and the later ones stay."""
        while self._drafts:
            write(self._drafts[0][0])
            self._bytes -= self._drafts.popleft()[1]

    def abandon(self, cause: str) -> None:
        self.drain(lambda draft: _report_unwritten(draft, cause))


def _report_unwritten(draft: PendingRecord, cause: str) -> None:
    _log.error("An audit record was not written. %s The record: %s", cause, draft.body.decode())


_backlogs: WeakSet[Backlog] = WeakSet()


def _leave_to_parent() -> None:
    for backlog in _backlogs:
        backlog.drain(lambda draft: None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
