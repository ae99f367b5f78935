"""The tools of one chat: what the model is offered, and what it is told of each call."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import ApprovalRequired, CheckreinError, Denied, StoreError, UsageError
from checkrein.core.values import Unreadable
from checkrein.model.chat import spill
from checkrein.model.chat.progress import Round
from checkrein.model.chat.waits import Blocking
from checkrein.model.wire.items import Call, Definition, Result
from checkrein.runtime.actions import action, halts, record
from checkrein.runtime.decorator import Tools, by_name
from checkrein.runtime.permit import Permit
from checkrein.runtime.reasons import UNKNOWN_TOOL, failure
from checkrein.runtime.repeats import hidden_again
from checkrein.runtime.scope import is_offered
from checkrein.runtime.signature import ToolSignature

if TYPE_CHECKING:
    from checkrein.runtime.run import Run

_INSTEAD = (
    "Do not repeat this call as it is. Correct it, use another tool, or tell the user what you could not do."
)
_INTERRUPTED = "The call was interrupted, and may have taken effect. Check before repeating it."


def refusal_text(run: "Run", error: CheckreinError) -> str:
    return f"{hidden_again(run, run.render(error), 'result')} {_INSTEAD}"


class Toolbox:
    def __init__(
        self, run: "Run", tools: Tools, agent: str | None, waits: Blocking, label: Callable[[int], str]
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
        handler = self._handlers[call.tool]
        try:
            permit = await waits.permit(
                run.admission(call.tool, call.arguments, None, self._agent, handler=handler)
            )
        except ApprovalRequired:
            raise
        except Denied as denied:
            return await waits.do(self.refused, call, denied)
        # This stands if the chat is cancelled from here on, so that resuming does not run the call again.
        round_.results[call.id] = Result(call.id, _INTERRUPTED, call.tool, failed=True)
        try:
            value = await waits.handle(run, permit, handler)
        except Exception as error:  # noqa: BLE001 - the model is told, and may try another way
            return await waits.do(self._failed, call, permit, error)
        return await waits.do(self._returned, call, permit, value)

    def refused(self, call: Call, error: CheckreinError) -> Result:
        return Result(call.id, refusal_text(self._run, error), call.tool, failed=True)

    def refuse(self, call: Call, decision: Decision) -> Result:
        run = self._run
        return self.refused(call, run.pipeline.refusal(run.history, action(call.tool, self._agent), decision))

    def _returned(self, call: Call, permit: Permit, value: object) -> Result:
        event = self._event(permit)
        return Result(call.id, spill.shown(self._run, value, event, self._label(event)), call.tool)

    def _failed(self, call: Call, permit: Permit, error: Exception) -> Result:
        if isinstance(error, StoreError):
            raise error
        if isinstance(error, CheckreinError):
            return self.refused(call, error)
        try:
            text = self._run.error_text(error)
        except Denied as denied:
            return self.refused(call, denied)
        return Result(call.id, spill.shown(self._run, text, self._event(permit)), call.tool, failed=True)

    def _event(self, permit: Permit) -> int:
        history = self._run.history
        return history.endings.get(permit.id) or len(history.graph.events)

    def _answer_without_handler(self, call: Call) -> Result:
        if call.tool != spill.PAGING.name:
            return self.refuse(call, Decision.of([UNKNOWN_TOOL]))
        pipeline, history = self._run.pipeline, self._run.history
        agent = self._agent or history.caller.agent
        try:
            text = spill.page(self._run, call.arguments)
        except Unreadable as fault:
            return self.refuse(call, Decision.of([failure(fault)]))
        except UsageError as error:
            reason = Reason.deny("arguments.invalid", str(error), suggestion="Use the handle that was given.")
            return self.refuse(call, Decision.of([reason]))
        try:
            decision = Decision.of(halts(pipeline, history, call.tool, agent))
            record(pipeline, history, action(call.tool, agent), decision)
        except Denied as denied:
            return self.refused(call, denied)
        return Result(call.id, text, call.tool)

    def _definition(self, name: str) -> Definition | None:
        """None for a tool that this caller may not use."""
        pipeline, history = self._run.pipeline, self._run.history
        tool = history.setting.tools.get(name)
        if tool is None:
            if pipeline.enforce:
                raise UsageError(f"`{name}` has no manifest. Use `@guard.tool`, or add it under `tools`.")
            signature = ToolSignature(self._handlers[name])
            return Definition(name, signature.description, signature.schema)
        if pipeline.enforce and not is_offered(tool, history, self._agent):
            return None
        manifest = tool.manifest
        return Definition(name, manifest.description, manifest.args_schema or {"type": "object"})
