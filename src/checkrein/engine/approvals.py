"""Calls that wait for a person. An approval is bound to a tenant, a run, a tool's definition and exact arguments."""

import json
import math
import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from checkrein.content.boundary import Boundary
from checkrein.core.action import Action
from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import Decision, Verdict
from checkrein.core.errors import UsageError
from checkrein.core.values import Unreadable, copy_arguments, same_numbers
from checkrein.engine.state import RunState
from checkrein.engine.tool import Tool
from checkrein.spec.models import Approvals as Settings
from checkrein.store import Store

if TYPE_CHECKING:
    from types import ModuleType

    from checkrein.store.approvals import ApprovalRow
    from checkrein.store.counters import Counter
    from checkrein.store.session import Session


_LONGEST_REQUEST = 400


class Unqualified(UsageError):
    """This person may not approve this request."""


class Waiting(NamedTuple):
    """A call that needs approval first."""

    call: Action
    request: ApprovalRequest
    is_new: bool = False


class Answered(NamedTuple):
    request: ApprovalRequest
    answer: Answer


class Edited(NamedTuple):
    """The call is to start again with other arguments. `original` stands for the ones that its caller has.

    They are `final` if they come from a later request for approval, so that hooks have had their turn.
    """

    args: Mapping[str, Any]
    original: str
    is_final: bool


class Approvals:
    """The requests in the store, which any process can answer."""

    def __init__(self, store: Store, clock: Callable[[], float], settings: Settings | None = None) -> None:
        self._store, self._clock, self._settings = store, clock, settings or Settings()

    def pending(self) -> list[ApprovalRequest]:
        rows = self._store.read(lambda session: _table().pending(session, self._clock()))
        return [ApprovalRequest.decode(row.request) for row in rows]

    def get(self, id: str) -> ApprovalRequest:
        """Raises UsageError unless the request is waiting."""
        return ApprovalRequest.decode(self._store.read(lambda session: self._waiting(session, id)).request)

    def approve(
        self,
        id: str,
        *,
        by: str,
        roles: Collection[str] = (),
        remember: bool = False,
        args: Mapping[str, Any] | None = None,
    ) -> None:
        """Let the call run once when it is repeated. With `args`, those are checked in its place."""
        self.answer(id, Answer(approved=True, by=by, roles=roles, remember=remember, args=args))

    def reject(self, id: str, *, by: str, note: str = "") -> None:
        """Deny the call when it is repeated. The model is shown `note`."""
        self.answer(id, Answer.reject(note, by=by))

    def answer(self, id: str, answer: Answer) -> None:
        """Of several answers to one request, the first stands and the others raise UsageError."""
        try:
            encoded = answer.encode(None if answer.args is None else copy_arguments(answer.args)[0])
        except Unreadable as fault:
            raise Unqualified(f"The edited arguments {fault}.") from None

        def work(session: "Session") -> None:
            row = self._waiting(session, id)
            request = ApprovalRequest.decode(row.request)
            if answer.approved and (why := request.why_unqualified(answer.by, answer.roles)):
                raise Unqualified(why)
            _table().answer(session, row, encoded)
            if not answer.approved:
                self._bar(session, row.run, request)
            elif answer.args is None or _canonical(answer.args) == _canonical(request.args):
                _counters().clear(session, _rejections(session, row.run, request.tool, request.args))
            self._store.audit.append(record := _answer_record(request, Answer.decode(encoded)))
            event = {"answer": record["answer"], "approver": record["approver"], "time": self._clock()}
            _events().answer(session, id, event)

        self._store.write(work)

    def withdraw(self, id: str) -> None:
        def work(session: "Session") -> None:
            _table().expire(session, self._store.audit, self._clock(), id=id)
            _table().remove(session, id)

        self._store.write(work)

    def bar(self, run: str, request: ApprovalRequest) -> None:
        """Keep this very call from running in the run, or its children, until a person approves it."""
        self._store.write(lambda session: self._bar(session, run, request))

    def was_rejected(self, session: "Session", state: RunState, call: Action) -> bool:
        """A rejection outlives its request and the run's history, and holds for every agent of the run."""
        owners = {above.owner for above in state.lineage()}
        marks = (_rejections(session, owner, call.tool, call.args) for owner in owners)
        return any(_counters().used(session, mark, self._clock()) for mark in marks)

    def rejection_stands(self, session: "Session", state: RunState, tool: Tool, call: Action) -> bool:
        row = _table().by_call(session, _key(session, state, tool, call), self._clock())
        return bool(row and row.answer and not Answer.decode(row.answer).approved)

    def settle(
        self,
        session: "Session",
        state: RunState,
        tool: Tool,
        call: Action,
        decision: Decision,
        edit: Edited | None,
    ) -> Waiting | Answered | Edited | None:
        """What approvals make of a call that is not denied; None if it needs none.

        Every answer is followed, even if the call no longer asks. So is a judge's question: its second
        opinion must not stand in for a person's answer.
        """
        table, asks = _table(), decision.verdict is Verdict.ASK
        key, original = _key(session, state, tool, call), edit.original if edit else None
        if row := table.by_call(session, key, self._clock()):
            request, answer = ApprovalRequest.decode(row.request), row.answer and Answer.decode(row.answer)
            if row.call != key:
                return Edited(request.args, key, is_final=True)
            stands = asks or any(reason.code == "judge.objected" for reason in request.decision.reasons)
            if answer is None and stands and request.covers(decision):
                return Waiting(call, request)
            if answer and not answer.approved:
                return Answered(request, answer)
            table.remove(session, row.id)
            if answer and answer.args is not None and _canonical(answer.args) != _canonical(call.args):
                return Edited(answer.args, original or key, is_final=False)
            if answer and request.covers(decision):
                return Answered(request, answer)
        if not asks:
            return None
        request = replace(self._request(state, tool, call, decision), is_edit=edit is not None)
        encoded = orjson.dumps(request)
        table.add(
            session,
            table.ApprovalRow(
                request.id, key, original, state.owner, request.tenant, request.expires, encoded, None
            ),
        )
        if receiver := self._settings.webhook and self._settings.webhook.receiver_of_endings:
            _events().add(session, receiver, request.summary())
        return Waiting(call, request, is_new=True)

    def _bar(self, session: "Session", run: str, request: ApprovalRequest) -> None:
        _counters().add(session, _rejections(session, run, request.tool, request.args), 1, self._clock())

    def _request(self, state: RunState, tool: Tool, call: Action, decision: Decision) -> ApprovalRequest:
        return ApprovalRequest(
            id=f"apr_{secrets.token_hex(12)}",
            run_id=state.id,
            tool=call.tool,
            args=orjson.loads(call.encoded),
            decision=decision,
            origins=tool.origins(call, state),
            agent=call.agent,
            principal=state.caller.principal,
            tenant=state.caller.tenant,
            role=tool.manifest.approver_role or self._settings.role,
            second_person=self._settings.second_person,
            expires=self._clock() + self._settings.expire_seconds,
            asked=_last_request(state, tool.boundary),
            can_remember=tool.remembering_helps(call, state, decision.objections),
        )

    def _waiting(self, session: "Session", id: str) -> "ApprovalRow":
        row: ApprovalRow | None = (
            _table().by_id(session, id, self._clock()) if id.isascii() and id.isprintable() else None
        )
        if row is None or row.answer is not None:
            raise UsageError(
                "No approval with this id is waiting: it is unknown, answered or expired. "
                "Check that this is the state that the agent uses."
            )
        return row


def _last_request(state: RunState, boundary: Boundary) -> str:
    known = state.provenance
    wordings = [] if known.requests.unread else [grant.text for grant in known.requests.grants.latest]
    text = " … ".join(dict.fromkeys(filter(None, wordings))) or "".join(known.words.messages[-1:])
    text = boundary.without_secrets(text)
    text = " ".join(text[: 2 * _LONGEST_REQUEST].split())
    return text if len(text) <= _LONGEST_REQUEST else f"{text[:_LONGEST_REQUEST]}…"


def _key(session: "Session", state: RunState, tool: Tool, call: Action) -> str:
    bound = [state.caller.tenant, state.caller.principal, state.id, call.agent, tool.digest]
    return session.keys.hash(orjson.dumps(bound) + _canonical(call.args))


def _rejections(session: "Session", run: str, tool: str, args: Mapping[str, Any]) -> "Counter":
    """A count that is kept as long as the run's limits are. It holds only a keyed hash of the call."""
    call = json.dumps([run, tool, same_numbers(orjson.dumps(args))], sort_keys=True).encode()
    counter: Counter = _counters().Counter("rejections", session.keys.hash(call), math.inf, run)
    return counter


def _answer_record(request: ApprovalRequest, answer: Answer) -> dict[str, Any]:
    return {
        "type": "approval",
        **request.audit_fields(),
        "approver": answer.by,
        "answer": "rejected" if not answer.approved else "approved" if answer.args is None else "edited",
        "remember": answer.remember or None,
    }


def _canonical(args: Mapping[str, Any]) -> bytes:
    """Unlike `==`, this tells `1` from `true`."""
    return orjson.dumps(args, option=orjson.OPT_SORT_KEYS)


def _table() -> "ModuleType":
    from checkrein.store import approvals  # loads SQLAlchemy, which a dry run never needs

    return approvals


def _events() -> "ModuleType":
    from checkrein.store import approval_events

    return approval_events


def _counters() -> "ModuleType":
    from checkrein.store import counters

    return counters
