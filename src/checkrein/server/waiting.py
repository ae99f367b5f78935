"""The calls that wait, in a form that is cheap to list every second."""

import threading
from collections.abc import Collection
from dataclasses import replace

from checkrein.core.approval import ApprovalRequest
from checkrein.core.decision import ALLOWED
from checkrein.store import Store, approvals
from checkrein.store.session import Session

_MOST_READ_SINGLY = 100


class WaitingCalls:
    """A request never changes, so it is decrypted once. The store says each time which ones still wait."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._known: dict[str, ApprovalRequest] = {}

    def outlines(self) -> list[ApprovalRequest]:
        """The requests without their content or reasons, in the order of `place_of`."""
        with self._lock:
            self._known = self._store.read(self._refreshed)
            return [*self._known.values()]

    def _refreshed(self, session: Session) -> dict[str, ApprovalRequest]:
        now = self._store.now()
        ids = approvals.pending_ids(session, now)
        kept = {id: one for id, one in self._known.items() if id in ids}
        if new := ids - kept.keys():
            outlines = [*kept.values(), *map(_outline, _requests(session, new, now))]
            return {one.id: one for one in sorted(outlines, key=place_of)}
        return kept


def place_of(request: ApprovalRequest) -> tuple[float, str]:
    """The first to expire comes first."""
    return request.expires, request.id


def _requests(session: Session, ids: Collection[str], now: float) -> list[bytes]:
    if len(ids) > _MOST_READ_SINGLY:
        return [row.request for row in approvals.pending(session, now) if row.id in ids]
    return [row.request for id in ids if (row := approvals.by_id(session, id, now))]


def _outline(stored: bytes) -> ApprovalRequest:
    return replace(ApprovalRequest.decode(stored), args={}, decision=ALLOWED, origins=(), asked="")
