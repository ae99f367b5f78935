"""One tool call that a framework makes: its admission, its pauses and its result."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from checkrein.core.action import Action
from checkrein.core.approval import Answer
from checkrein.core.decision import Decision
from checkrein.core.errors import ApprovalRequired, CheckreinError, Denied, StoreError, UsageError
from checkrein.core.values import as_text
from checkrein.engine.admit import CallRequest, admit
from checkrein.engine.approvals import Unqualified
from checkrein.engine.entry import message, note_key
from checkrein.engine.execute import Handler
from checkrein.engine.permit import Permit
from checkrein.engine.reasons import MISFIT, UNKNOWN_TOOL
from checkrein.engine.waits import Steps, run_async, run_sync
from checkrein.model.chat.toolbox import refusal_text
from checkrein.model.ledger import CALLS, Ledger, call_key
from checkrein.model.text import error_text
from checkrein.model.wire.items import Call

if TYPE_CHECKING:
    from checkrein.model.context import AgentContext

log = logging.getLogger("checkrein")


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the framework keeps as the call's result: the released value, or the text of a refusal."""

    value: Any = field(repr=False)
    refused: bool = False

    @property
    def text(self) -> str:
        return as_text(self.value)


class ToolCall:
    def __init__(self, context: "AgentContext", call: Call, function: Callable[..., Any] | None) -> None:
        self._context, self._call, self._run = context, call, context.run
        self._function: Callable[..., Any] | None = function or dict
        self._paused = note_key("paused", context.agent, call.id, str(call.tool))
        self._admitted: Permit | Denied | None = None

    @property
    def pauses(self) -> list[dict[str, Any]]:
        """What `pause` has returned for this call, in any process, oldest first."""
        return [*self._run.state.notes.get(self._paused, ())]

    def pause(self, waiting: ApprovalRequired) -> dict[str, Any]:
        """What to show in the framework's pause, as JSON data. `resume` answers the newest one shown."""
        request = self._run.guard.approvals.get(waiting.approval_id)
        shown = {
            "approval_id": request.id,
            "tool": request.tool,
            "args": request.args,
            "reasons": [{"code": one.code, "message": one.message} for one in request.reasons],
            "origins": [*map(asdict, request.origins)],
        }
        self._run.keep({self._paused: [*self.pauses, shown]})
        return shown

    def resume(self, answer: Answer | bool | Mapping[str, Any]) -> None:
        """Pass on a person's answer. One that cannot be used changes nothing, so the call asks again."""
        if not (pauses := self.pauses):
            return
        identity = self._context.identity
        try:
            answer = _as_answer(answer)
            if identity.resumed_by:
                answer = replace(answer, by=identity.resumed_by, roles=identity.resumer_roles)
            self._run.guard.approvals.answer(pauses[-1]["approval_id"], answer)
        except Unqualified as fault:
            log.warning("The answer to %s is not used. %s", pauses[-1]["approval_id"], fault)
        except (UsageError, StoreError):
            pass  # it was answered elsewhere, or has expired; if the store has failed, the call is denied

    def admit(self) -> None:
        """Decide now, for a framework that asks about approval before it runs a tool. Raises ApprovalRequired."""
        run_sync(self._admitting())

    async def aadmit(self) -> None:
        await run_async(self._admitting(), lambda _: self._cancel())

    def run(self, handler: Handler) -> Outcome:
        """The engine's whole path around `handler(**args)`. Raises ApprovalRequired, or the handler's exception."""
        return run_sync(self._running(handler))

    async def arun(self, handler: Handler) -> Outcome:
        return await run_async(self._running(handler))

    def _admitting(self) -> Steps[None]:
        if self._admitted is None:
            try:
                self._admitted = yield from admit(self._run, self._request())
            except Denied as denied:
                self._admitted = denied

    def _running(self, handler: Handler) -> Steps[Outcome]:
        yield from self._admitting()
        try:
            permit = self._take()
            value = yield from permit.running(handler)
        except Denied as denied:
            return self.refused(denied)
        return self._returned(permit, self._screened(value))

    def _cancel(self) -> None:
        if isinstance(self._admitted, Permit):
            self._take().cancel()

    def refused(self, error: CheckreinError) -> Outcome:
        """A result that tells the model why the call did not run."""
        text = str(error)
        with suppress(StoreError):  # the next model call is then denied as well
            text = refusal_text(self._run, error)
            self._context.framework_said(text)
            if not isinstance(error, ApprovalRequired):
                self._end()
        return Outcome(text, refused=True)

    def deny(self, denied: Denied) -> Outcome:
        """Record an objection that the adapter raised before the pipeline saw the call."""
        return self.refused(self._refusal(denied.decision))

    def turned_away(self, *, has_tool: bool) -> None:
        """Record a call that the framework answers by itself: it lacks the tool, or the arguments do not fit."""
        self._refusal(Decision.of([MISFIT if has_tool else UNKNOWN_TOOL]))

    def failed(self, error: BaseException) -> Outcome:
        """The handler's exception as a result, for a framework that shows it to the model."""
        try:
            text = error_text(self._run, error)
        except Denied as denied:
            return self.refused(denied)
        return Outcome(text, refused=True)

    def _refusal(self, decision: Decision) -> Denied:
        run, call = self._run, Action.named(str(self._call.tool), self._context.agent)
        return run.denial(call, decision)

    def _request(self) -> CallRequest:
        """A call that no model was seen to write is imported or edited, and so untrusted."""
        context, call, history = self._context, self._call, self._run.state
        with history.lock:
            inputs = None
            with suppress(StoreError):  # the pipeline then denies it
                author = Ledger.of(history).author(call, context.agent)
                if author is None:
                    self._run.sync()
                    author = Ledger.of(history).author(call, context.agent) or context.add(
                        message("context", as_text(call.arguments), context.agent, {CALLS: [call_key(call)]})
                    )
                inputs = [author.id]
        return CallRequest(call.tool, call.arguments, inputs, context.agent).handled_by(self._function)

    def _take(self) -> Permit:
        admitted, self._admitted = self._admitted, None
        if not isinstance(admitted, Permit):
            raise admitted or UsageError("The call has not been admitted.")
        admitted.call.is_translated = True
        if not isinstance(admitted.args, Mapping):  # observe mode has admitted arguments that are not JSON
            admitted.args = {}
        return admitted

    def _screened(self, value: object) -> object:
        """It need not be scanned again on its way to the model."""
        with self._run.lock:
            Ledger.of(self._run.state).screened.add(as_text(value))
        return value

    def _returned(self, permit: Permit, value: object) -> Outcome:
        history = self._run.state
        with history.lock, suppress(StoreError):  # a result that is not recognised counts as untrusted
            if ending := history.endings.get(permit.id):
                self._context.released(as_text(value), history.graph.events[ending - 1])
            self._end()
        return Outcome(value)

    def _end(self) -> None:
        if self.pauses:
            self._run.keep({self._paused: []})


def _as_answer(given: object) -> Answer:
    """Who answered comes from the application, never from data that a client may have sent."""
    if isinstance(given, Answer):
        return given
    fields = {"approved": given} if isinstance(given, bool) else given
    with suppress(UsageError, TypeError):
        if isinstance(fields, Mapping) and fields.keys() <= {"approved", "args", "remember", "note"}:
            return Answer(**fields)
    raise Unqualified(
        "An answer is a bool, or a mapping with `approved` and any of `args`, `remember`, `note`."
    )
