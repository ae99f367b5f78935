"""Links a call that reaches the MCP gateway to the conversation in which the hook saw it.

The gateway keeps its one run. That run takes on what each conversation has read, and judges a linked call by the
words of that conversation's user alone.
"""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson

from checkrein.core.approval import Answer, ApprovalRequest, Approver
from checkrein.core.decision import Reason
from checkrein.core.errors import CheckreinError, StoreError, UsageError
from checkrein.core.finding import REQUEST
from checkrein.core.graph import PRIVATE, UNTRUSTED
from checkrein.engine import record
from checkrein.engine.context import RunContext
from checkrein.engine.entry import Entry, note_key
from checkrein.engine.permit import Permit
from checkrein.engine.waits import Steps
from checkrein.runtime.host_calls import HOST_USER
from checkrein.runtime.run import Arguments, Run
from checkrein.store import call_notes, runs
from checkrein.store.keys import Tampered
from checkrein.store.session import Session

# Long enough for the host's own permission prompt, which comes after the hook.
NOTE_SECONDS = 300.0
_EVENTS = ("message", "call", "result", "error")

Call = tuple[str, Any]


def announce(run: Run, name: str, args: Arguments, approved: Iterable[Reason] = ()) -> None:
    """The hook's side. `name` begins with the host's name for the gateway."""
    fingerprint = _fingerprint(name.partition("__")[2], args)
    call_notes.leave(run._context.guard.store, fingerprint, run.id, map(_identity, approved), NOTE_SECONDS)


@dataclass(slots=True, repr=False)
class _Reading:
    """How far one history of a conversation has been read."""

    length: int
    events: int = 0
    running: dict[int, Call] = field(default_factory=dict)


class HostLink:
    """The gateway's side. Its run is in memory."""

    def __init__(self, run: Run) -> None:
        self._run, self._store = run, run._context.guard.store
        self._tools = {_spelling(name): name for name in run._context.tools}
        self._readings: dict[str, _Reading] = {}
        self._relayed = Counter[str]()  # the calls whose results the hook has yet to report
        self._latest: list[str] = []

    def run_for(self, tool: str, args: Arguments) -> Run:
        """A call with no note still follows what the last conversation has read. Raises StoreError."""
        fingerprint, note = "", None
        with suppress(StoreError, UsageError):  # admission denies the call for either
            note = call_notes.take(self._store, fingerprint := _fingerprint(tool, args))
        if not (note or self._latest):
            return self._run
        with self._run._context.lock:
            self._latest = note.runs if note else self._latest
            views = [self._catch_up(id) for id in self._latest]
            if note is None:
                return self._run
            self._relayed[fingerprint] += 1
        if len(views) > 1 or views[0] is None:
            return self._run
        views[0].approved = {tool: set(note.approved)}
        return views[0]

    def _catch_up(self, id: str) -> "_InConversation | None":
        """None if the conversation has ended, or its history cannot be read."""
        context = self._run._context
        try:
            row, entries = self._store.read(partial(self._unread, id))
        except StoreError as error:
            context.mode.stop(error)
            return None
        if row is None:
            return None
        view = _InConversation(self._run, _history(row))
        if _history(row) not in self._readings or entries is None:
            if row.start or entries is None:  # what was lost may have held anything
                _inherit(context, [*orjson.loads(row.labels), PRIVATE])
            self._readings[_history(row)] = self._readings.get(_history(row)) or _Reading(row.start)
        for entry in entries or ():
            self._take(view._context, self._readings[_history(row)], entry)
        return None if entries is None or row.ended is not None else view

    def _unread(self, id: str, session: Session) -> tuple[runs.RunRow | None, list[Entry] | None]:
        if (row := runs.find(session, id)) is None:
            return None, None
        reading = self._readings.get(_history(row))
        try:
            stored = runs.read(session, id, reading.length if reading else row.start, row.length)
        except Tampered:
            return row, None
        return row, [*map(Entry.decode, stored)]

    def _take(self, context: RunContext, reading: _Reading, entry: Entry) -> None:
        if entry.type == "message" and entry.name == "user" and not entry.relayed:
            context.enter_conversation()
            record.record(context, entry.content, "user")
        if entry.type == "note" and (roots := entry.content.get("roots")):
            with suppress(CheckreinError):
                context.spec.refuse_loosening(("trusted", "path"), "A workspace")
                context.add(Entry("conversation", context.conversation, content=roots))
        if entry.type == "call":
            reading.running[reading.events + 1] = _as_sent(entry)
        elif entry.type in ("result", "error"):
            self._take_result(context, reading.running.pop(entry.call, ("", {})), entry)
        elif entry.type == "message" and entry.name == "context":
            _inherit(context, entry.labels, entry.content)
        else:
            _inherit(context, entry.labels)
        reading.length += 1
        reading.events += entry.type in _EVENTS

    def _take_result(self, context: RunContext, call: Call, entry: Entry) -> None:
        """The gateway knows more of its own results than the hook does."""
        tool, args = call
        if tool and self._relayed[fingerprint := _fingerprint(tool, args)]:
            self._relayed -= Counter([fingerprint])
            return
        _inherit(context, entry.labels, entry.content if UNTRUSTED in entry.labels else None)
        if own := self._tools.get(
            _spelling(tool)
        ):  # an earlier gateway made it, and may have used a grant up
            context.enter_conversation()
            context.add(Entry("use", own, self._run.agent, content="host", args=args))


class _InConversation(Run):
    """`approved` has the reasons that the host's user has just accepted for a call of a tool."""

    def __init__(self, run: Run, conversation: str) -> None:
        super().__init__(run)
        self._context.conversation = conversation
        self.approved: dict[str, set[str]] = {}

    def admission(
        self, tool: str, args: Arguments, *, approver: Approver | None = None, **options: Any
    ) -> Steps[Permit]:
        def unless_approved(request: ApprovalRequest) -> Any:
            is_answered = self.approved.pop(tool, set()).issuperset(
                map(_identity, request.decision.objections)
            )
            if is_answered and not (request.role or request.second_person):
                return Answer.approve(by=HOST_USER)
            return approver and approver(request)

        return super().admission(tool, args, approver=approver and unless_approved, **options)


def _inherit(context: RunContext, labels: Iterable[str], text: Any = None) -> None:
    if (kept := sorted({*labels} - {REQUEST})) or text:
        context.add(Entry("inherit", "host", labels=kept, content=text))


def _history(row: runs.RunRow) -> str:
    """Words that were read before a loss may have been withdrawn in what was lost."""
    return f"{row.id} {row.created} {row.start}"


def _as_sent(call: Entry) -> Call:
    """The tool and arguments that a gateway got, if it was a call to one."""
    args = call.args or {}
    name, given = (args["tool"], args["input"]) if call.name == "other_tool" else (call.name, args)
    return name.partition("__")[2], given


def _fingerprint(tool: str, args: Arguments) -> str:
    return note_key("call", _spelling(tool), args)


def _spelling(tool: str) -> str:
    """Codex writes `_` for every other mark."""
    return re.sub("[^A-Za-z0-9]", "_", tool)


def _identity(reason: Reason) -> str:
    return note_key("reason", reason.code, reason.message)
