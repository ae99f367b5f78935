"""Calls that wait for a person. An approval is bound to a tenant, a run, a tool's definition and exact arguments."""

import secrets
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from checkrein.core.action import Action
from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import Decision, Verdict
from checkrein.core.errors import UsageError
from checkrein.core.values import Unreadable, copy_arguments
from checkrein.runtime.history import History
from checkrein.runtime.journal import answer_record
from checkrein.runtime.tool import Tool
from checkrein.spec.models import Approvals as Settings
from checkrein.store import Store

if TYPE_CHECKING:
    from types import ModuleType

    from checkrein.store.approvals import ApprovalRow
    from checkrein.store.session import Session


class Unqualified(UsageError):
    """This person may not approve this request."""


class Waiting(NamedTuple):
    """A call that needs approval first."""

    call: Action
    request: ApprovalRequest
    new: bool = False


class Answered(NamedTuple):
    request: ApprovalRequest
    answer: Answer


class Edited(NamedTuple):
    """The call is to start again with other arguments. `original` stands for the ones that its caller has."""

    args: Mapping[str, Any]
    original: str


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
            if answer.approved:
                _qualify(request, answer)
            _table().answer(session, row, encoded)
            self._store.audit.append(answer_record(request, Answer.decode(encoded)))

        self._store.write(work)

    def withdraw(self, id: str) -> None:
        self._store.write(lambda session: _table().remove(session, id))

    def settle(
        self,
        session: "Session",
        history: History,
        tool: Tool,
        call: Action,
        decision: Decision,
        original: str | None,
    ) -> Waiting | Answered | Edited | None:
        """What approvals make of a call that is not denied; None if it needs none.

        An approval or an edit is followed even if the call no longer asks. A rejection is not,
        unless a judge asked: its second opinion must not stand in for a person's answer.
        """
        table, asks = _table(), decision.verdict is Verdict.ASK
        caller, args = history.caller, _canonical(call.args)
        bound = [caller.tenant, caller.principal, history.id, call.agent, tool.digest]
        key = session.keys.hash(orjson.dumps(bound) + args)
        if row := table.by_call(session, key, self._clock()):
            request, answer = ApprovalRequest.decode(row.request), row.answer and Answer.decode(row.answer)
            if row.call != key:
                return Edited(request.args, key)
            stands = asks or any(reason.code == "judge.objected" for reason in request.decision.reasons)
            if answer is None and stands and request.covers(decision):
                return Waiting(call, request)
            if answer and not answer.approved and stands:
                return Answered(request, answer)
            table.remove(session, row.id)
            if answer and answer.approved and answer.args is not None and _canonical(answer.args) != args:
                return Edited(answer.args, original or key)
            if answer and answer.approved and request.covers(decision):
                return Answered(request, answer)
        if not asks:
            return None
        request = self._request(history, tool, call, decision)
        table.add(
            session,
            table.ApprovalRow(
                request.id,
                key,
                original,
                history.owner,
                request.tenant,
                request.expires,
                orjson.dumps(request),
                None,
            ),
        )
        return Waiting(call, request, new=True)

    def _request(self, history: History, tool: Tool, call: Action, decision: Decision) -> ApprovalRequest:
        return ApprovalRequest(
            id=f"apr_{secrets.token_hex(12)}",
            run_id=history.id,
            tool=call.tool,
            args=orjson.loads(call.encoded),
            decision=decision,
            origins=tool.origins(call, history),
            agent=call.agent,
            principal=history.caller.principal,
            tenant=history.caller.tenant,
            role=tool.manifest.approver_role or self._settings.role,
            second_person=self._settings.second_person,
            expires=self._clock() + self._settings.expire_seconds,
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


def _canonical(args: Mapping[str, Any]) -> bytes:
    """Unlike `==`, this tells `1` from `true`."""
    return orjson.dumps(args, option=orjson.OPT_SORT_KEYS)


def _qualify(request: ApprovalRequest, answer: Answer) -> None:
    if request.role and request.role not in (
        [answer.roles] if isinstance(answer.roles, str) else answer.roles
    ):
        raise Unqualified(f"Only somebody with the role `{request.role}` can approve this.")
    if request.second_person and (answer.by or "").strip().casefold() in (
        "",
        (request.principal or "").strip().casefold(),
    ):
        raise Unqualified("A named person other than the run's principal must approve this.")


def _table() -> "ModuleType":
    from checkrein.store import approvals  # loads SQLAlchemy, which a dry run never needs

    return approvals
