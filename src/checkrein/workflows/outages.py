"""A workflow waits for an unreachable store in place, so that nothing it has done is lost or done again."""

import logging
import math
import random
import secrets
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from checkrein.store import workflows
from checkrein.store.backend import Backend, Unreachable
from checkrein.store.session import Session
from checkrein.workflows.errors import Stopped

T = TypeVar("T")

log = logging.getLogger("checkrein")

RETRY_SECONDS = 1.0
_WARN_SECONDS = 60


class Outages:
    """The waiting of one process, from its launch until it is `closing`."""

    def __init__(self) -> None:
        self.closing = threading.Event()
        self._warned = -math.inf

    def pause(self, error: Unreachable) -> None:
        if self.closing.wait(random.uniform(RETRY_SECONDS / 2, RETRY_SECONDS)):  # noqa: S311 - spreads the retries
            raise error
        if time.monotonic() > self._warned + _WARN_SECONDS:
            self._warned = time.monotonic()
            log.warning("Workflows are waiting for the store. %s", error)


class WorkflowPatience:
    """How one execution uses the guard's store. `owner` is the token that DBOS gave it."""

    def __init__(self, backend: Backend, outages: Outages, id: str, owner: str | None) -> None:
        self.backend, self._outages, self._id, self._owner = backend, outages, id, owner

    def pause(self, error: Unreachable) -> None:
        try:
            self._outages.pause(error)
        except Unreachable:
            raise Stopped from None  # the engine would turn an error into a denial

    def once(self, work: Callable[[Session], T]) -> Callable[[Session], T]:
        receipt, results = secrets.token_hex(12), list[T]()

        def unless_committed(session: Session) -> T:
            if self._must_leave_receipt(session) and not workflows.add_receipt(session, self._id, receipt):
                return results[-1]
            results.append(work(session))
            return results[-1]

        return unless_committed

    def _must_leave_receipt(self, session: Session) -> bool:
        """Raises Stopped if another execution has taken the workflow over."""
        # On SQLite no commit's answer is lost, and a process keeps its name until it closes.
        if not (self.backend.shared or self._outages.closing.is_set()):
            return False
        # A workflow that was deleted or cancelled has a closed run, in which a running call can still end.
        if (found := workflows.owner_of(session, self.backend, self._id)) is None:
            return False
        owner, status = found
        if owner != self._owner and status != "CANCELLED":
            raise Stopped
        return self.backend.shared
