"""Calls that wait for a person. An approval is bound to a run, a tool's definition and exact arguments."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import Decision
from checkrein.core.errors import UsageError
from checkrein.runtime.journal import Journal

CallKey = tuple[str, str | None, str, bytes]  # run, agent, definition digest, arguments with sorted keys


@dataclass(slots=True)
class Approval:
    request: ApprovalRequest
    key: CallKey = field(repr=False)
    expires: float
    answer: Answer | None = None
    edited_from: list[CallKey] = field(default_factory=list, repr=False)

    def covers(self, decision: Decision) -> bool:
        """Whether the approver saw every reason that asks now."""
        return set(decision.objections) <= set(self.request.reasons)


class Approvals:
    def __init__(self, journal: Journal, lifetime: float, clock: Callable[[], float]) -> None:
        self._journal, self._lifetime, self._clock = journal, lifetime, clock
        self._by_id: dict[str, Approval] = {}
        self._by_call: dict[CallKey, Approval] = {}
        self._lock = threading.RLock()

    def pending(self) -> list[ApprovalRequest]:
        with self._lock:
            self._expire()
            return [approval.request for approval in self._by_id.values() if approval.answer is None]

    def approve(
        self, id: str, *, by: str, remember: bool = False, args: Mapping[str, Any] | None = None
    ) -> None:
        """Let the call run once when it is repeated. With `args`, those are checked in its place."""
        self.answer(id, Answer(approved=True, by=by, remember=remember, args=args))

    def reject(self, id: str, *, by: str, note: str = "") -> None:
        """Deny the call when it is repeated. The model is shown `note`."""
        self.answer(id, Answer.reject(note, by=by))

    def answer(self, id: str, answer: Answer) -> None:
        """Of several answers to one request, the first stands and the others raise UsageError."""
        with self._lock:
            self._expire()
            approval = self._by_id.get(id)
            if approval is None or approval.answer is not None:
                raise UsageError("No approval with this id is waiting: it is unknown, answered or expired.")
            self._journal.answer(approval.request, answer)
            approval.answer = answer

    def find(self, key: CallKey) -> Approval | None:
        with self._lock:
            self._expire()
            return self._by_call.get(key)

    def open(self, key: CallKey, request: ApprovalRequest) -> None:
        with self._lock:
            if key in self._by_call:
                self.remove(self._by_call[key].request.id)
            self._by_id[request.id] = self._by_call[key] = Approval(
                request, key, self._clock() + self._lifetime
            )

    def redirect(self, key: CallKey, id: str) -> None:
        """Lead a call that was edited to the request for its edit, since the caller repeats the original."""
        with self._lock:
            if key not in self._by_call and (approval := self._by_id.get(id)):
                approval.edited_from.append(key)
                self._by_call[key] = approval

    def remove(self, id: str) -> None:
        with self._lock:
            if approval := self._by_id.pop(id, None):
                for key in (approval.key, *approval.edited_from):
                    del self._by_call[key]

    def _expire(self) -> None:
        now = self._clock()
        while self._by_id and (oldest := next(iter(self._by_id.values()))).expires <= now:
            self.remove(oldest.request.id)
