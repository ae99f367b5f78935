"""The tools of one chat: what the model is offered, and what it is told of each call."""

from collections.abc import Callable, Mapping
from typing import Any

from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import ApprovalRequired, CheckreinError, Denied, StoreError, UsageError
from checkrein.core.values import Unreadable
from checkrein.engine.admit import CallRequest, admit
from checkrein.engine.authorize import authorize
from checkrein.engine.context import RunContext
from checkrein.engine.decide import action_of, may_use
from checkrein.engine.permit import Permit
from checkrein.engine.reasons import UNKNOWN_TOOL, failure
from checkrein.model.chat import spill
from checkrein.model.chat.progress import Round
from checkrein.model.chat.waits import Blocking
from checkrein.model.signature import Tools, ToolSignature, by_name
from checkrein.model.text import error_text, render
from checkrein.model.wire.items import Call, Definition, Result

_INSTEAD = (
    "Do not repeat this call as it is. Correct it, use another tool, or tell the user what you could not do."
)
_INTERRUPTED = "The call was interrupted, and may have taken effect. Check before repeating it."


def refusal_text(run: RunContext, error: CheckreinError) -> str:
    return f"{render(run, error)} {_INSTEAD}"


class Toolbox:
    def __init__(
        self, run: RunContext, tools: Tools, agent: str | None, waits: Blocking, label: Callable[[int], str]
    ) -> None:
        self._run, self._agent, self._waits, self._label = run, agent, waits, label
        self._handlers: Mapping[str, Callable[..., Any]] = by_name(tools)
        # In one order whatever the caller's, so that the provider's cache hits.
        self._offered = [*filter(None, map(self._definition, sorted(self._handlers)))]

    @property
    def offered(self) -> list[Definition]:
        return [*self._offered, spill.PAGING] if spill.has_spilled(self._run) else self._offered

    async def answer(self, round_: Round, call: Call) -> ApprovalRequired | None:
        """Give the call its result in the round, unless it has to wait."""
        try:
            round_.results[call.id] = await self._result(round_, call)
        except ApprovalRequired as waiting:
            return waiting
        return None

    async def _result(self, round_: Round, call: Call) -> Result:
        run, waits = self._run, self._waits
        if call.tool not in self._handlers:
            return await waits.do(self._answer_without_handler, call)
        handler, agent = self._handlers[call.tool], self._agent or run.state.caller.agent
        try:
            permit = await waits.drive(
                admit(run, CallRequest(call.tool, call.arguments, None, agent).handled_by(handler)),
                Permit.cancel,
            )
        except ApprovalRequired:
            raise
        except Denied as denied:
            return await waits.do(self.refused, call, denied)
        # This stands if the chat is cancelled from here on, so that resuming does not run the call again.
        round_.results[call.id] = Result(call.id, _INTERRUPTED, call.tool, failed=True)
        try:
            value = await waits.drive(permit.running(handler))
        except Exception as error:  # noqa: BLE001 - the model is told, and may try another way
            return await waits.do(self._failed, call, permit, error)
        return await waits.do(self._returned, call, permit, value)

    def refused(self, call: Call, error: CheckreinError) -> Result:
        return Result(call.id, refusal_text(self._run, error), call.tool, failed=True)

    def refuse(self, call: Call, decision: Decision) -> Result:
        run = self._run
        return self.refused(call, run.denial(Action.named(call.tool, self._agent), decision))

    def _returned(self, call: Call, permit: Permit, value: object) -> Result:
        event = self._event(permit)
        return Result(call.id, spill.shown(self._run, value, event, self._label(event)), call.tool)

    def _failed(self, call: Call, permit: Permit, error: Exception) -> Result:
        if isinstance(error, StoreError):
            raise error
        if isinstance(error, CheckreinError):
            return self.refused(call, error)
        try:
            text = error_text(self._run, error)
        except Denied as denied:
            return self.refused(call, denied)
        return Result(call.id, spill.shown(self._run, text, self._event(permit)), call.tool, failed=True)

    def _event(self, permit: Permit) -> int:
        history = self._run.state
        return history.endings.get(permit.id) or len(history.graph.events)

    def _answer_without_handler(self, call: Call) -> Result:
        if call.tool != spill.PAGING.name:
            return self.refuse(call, Decision.of([UNKNOWN_TOOL]))
        agent = self._agent or self._run.state.caller.agent
        try:
            text = spill.page(self._run, call.arguments)
        except Unreadable as fault:
            return self.refuse(call, Decision.of([failure(fault)]))
        except UsageError as error:
            reason = Reason.deny("arguments.invalid", str(error), suggestion="Use the handle that was given.")
            return self.refuse(call, Decision.of([reason]))
        try:
            authorize(self._run, action_of(self._run, "other", call.tool, agent))
        except Denied as denied:
            return self.refused(call, denied)
        return Result(call.id, text, call.tool)

    def _definition(self, name: str) -> Definition | None:
        """None for a tool that this caller may not use."""
        run = self._run
        tool = run.tools.get(name)
        if tool is None:
            run.mode.stop(
                UsageError(f"`{name}` has no manifest. Use `@guard.tool`, or add it under `tools`.")
            )
            signature = ToolSignature(self._handlers[name])
            return Definition(name, signature.description, signature.schema)
        if not may_use(run, name, self._agent):
            return None
        manifest = tool.manifest
        return Definition(name, manifest.description, manifest.args_schema or {"type": "object"})
