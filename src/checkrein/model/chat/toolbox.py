"""The tool rounds of one chat: it runs each call's handler, and keeps the results until the chat ends."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, Protocol

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import (
    ApprovalRequired,
    CheckreinError,
    Denied,
    StoreError,
    ToolTimeout,
    UsageError,
)
from checkrein.core.values import Unreadable
from checkrein.engine.admit import CallRequest
from checkrein.engine.authorize import authorize
from checkrein.engine.context import RunContext
from checkrein.engine.decide import action_of
from checkrein.engine.entry import note_key
from checkrein.engine.reasons import UNKNOWN_TOOL, failure
from checkrein.model.chat import spill
from checkrein.model.chat.waits import Awaiting, Blocking
from checkrein.model.history import History
from checkrein.model.signature import Tools, ToolSignature, by_name
from checkrein.model.text import redact
from checkrein.model.tool_call import Outcome, ToolCall, offer
from checkrein.model.wire.items import Call, Definition, Json, Result

_INTERRUPTED = "The call was interrupted, and may have taken effect. Check before repeating it."


class ServerTool(Protocol):
    """A tool of an MCP server's. `objections` are those to its definition."""

    definition: Definition
    sandboxed: bool

    def objections(self) -> Sequence[Reason]: ...

    def call(self, /, **args: Any) -> Any: ...

    async def acall(self, /, **args: Any) -> Any: ...


# Starts the servers of these names for an agent, and lists their tools.
ServerTools = Callable[[str | Iterable[str], str | None], Mapping[str, ServerTool]]


class _ServerCall(ToolCall):
    def __init__(self, history: History, call: Call, tool: ServerTool) -> None:
        super().__init__(history, call, tool.call)
        self._tool = tool

    def _request(self) -> CallRequest:
        request = super()._request()
        request.sandboxed, request.objections = self._tool.sandboxed, self._tool.objections
        return request

    def refused(self, error: CheckreinError) -> Outcome:
        # A server can word this one itself, so it is untrusted.
        return self.failed(error) if isinstance(error, ToolTimeout) else super().refused(error)


@dataclass(slots=True, repr=False)
class Round:
    """One turn of the model's, the calls in it, and their results so far."""

    messages: list[Json]
    calls: list[Call]
    results: dict[str | None, Result] = field(default_factory=dict)

    @property
    def unanswered(self) -> list[Call]:
        return [call for call in self.calls if call.id not in self.results]


class Progress:
    """The rounds of an unfinished chat. The same `chat` call goes on from them, and repeats no tool call."""

    def __init__(self, run: RunContext, *identity: object) -> None:
        self._run, self._key = run, note_key("chat", *identity)
        with run.lock:
            kept = run.state.notes
            self.rounds = [_decoded(*kept[f"{self._key}/{n}"]) for n in range(kept.get(self._key, 0))]

    def save(self) -> None:
        """Keep the newest round."""
        count, last = len(self.rounds), self.rounds[-1]
        encoded = [last.messages, [*map(astuple, last.calls)], [*map(astuple, last.results.values())]]
        self._run.keep({self._key: count, f"{self._key}/{count - 1}": encoded})

    def end(self, more: dict[str, Any]) -> None:
        self._run.keep(more | ({self._key: 0} if self.rounds else {}))


def _decoded(messages: list[Json], calls: list[Any], results: list[Any]) -> Round:
    return Round(
        messages, [Call(*call) for call in calls], {result[0]: Result(*result) for result in results}
    )


class Toolbox:
    def __init__(self, history: History, tools: Tools, waits: Blocking) -> None:
        self._history, self._run, self._waits = history, history.run, waits
        self._handlers = by_name(tools)
        self._served: Mapping[str, ServerTool] = {}
        # In one order whatever the caller's, so that the provider's cache hits.
        self._offered = [*filter(None, map(self._definition, sorted(self._handlers)))]

    def add(self, served: Mapping[str, ServerTool]) -> None:
        """Those that are blocked are not offered, and a call to one is told why."""
        run, self._served = self._run, served
        for name, tool in sorted(served.items()):
            if name in self._handlers:
                raise UsageError(f"`{name}` is both in `tools` and a tool of one of the `servers`.")
            self._handlers[name] = tool.acall if isinstance(self._waits, Awaiting) else tool.call
            if run.mode.observes or not tool.objections():
                self._offered += filter(None, [offer(run, self._history.agent, tool.definition)])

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

    def refuse(self, call: Call, reason: Reason) -> Result:
        return self._result_of(call, ToolCall(self._history, call, None).deny(Denied(Decision.of([reason]))))

    async def _result(self, round_: Round, call: Call) -> Result:
        waits = self._waits
        if (handler := self._handlers.get(call.tool)) is None:
            return await waits.do(self._answer_without_handler, call)
        history, served = self._history, self._served.get(call.tool)
        guarded = _ServerCall(history, call, served) if served else ToolCall(history, call, handler)
        if await waits.drive(guarded.admitting(), lambda _: guarded.cancel()):
            # This stands if the chat is cancelled from here on, so that resuming does not run the call again.
            round_.results[call.id] = Result(call.id, _INTERRUPTED, call.tool, failed=True)
        try:
            outcome = await waits.drive(guarded.running(handler))
        except StoreError:
            raise
        except CheckreinError as error:
            outcome = await waits.do(guarded.refused, error)
        except Exception as error:  # noqa: BLE001 - the model is told, and may try another way
            outcome = await waits.do(guarded.failed, error)
        return await waits.do(self._result_of, call, outcome)

    def _result_of(self, call: Call, outcome: Outcome) -> Result:
        run, text = self._run, outcome.text
        if outcome.event is not None:
            text = spill.shown(run, text if outcome.refused else redact(run, text, "result"), outcome.event)
        return Result(call.id, text, call.tool, failed=outcome.refused)

    def _answer_without_handler(self, call: Call) -> Result:
        if call.tool != spill.PAGING.name:
            return self.refuse(call, UNKNOWN_TOOL)
        try:
            text = spill.page(self._run, call.arguments)
        except Unreadable as fault:
            return self.refuse(call, failure(fault))
        except UsageError as error:
            reason = Reason.deny("arguments.invalid", str(error), suggestion="Use the handle that was given.")
            return self.refuse(call, reason)
        try:
            authorize(self._run, action_of(self._run, "other", call.tool, self._history.agent))
        except Denied as denied:
            return self._result_of(call, ToolCall(self._history, call, None).refused(denied))
        return Result(call.id, text, call.tool)

    def _definition(self, name: str) -> Definition | None:
        """None for a tool that this caller may not use."""
        run = self._run
        if tool := run.tools.get(name):
            description, schema = tool.manifest.description, tool.manifest.args_schema or {"type": "object"}
            return offer(run, self._history.agent, Definition(name, description, schema))
        run.mode.stop(UsageError(f"`{name}` has no manifest. Use `@guard.tool`, or add it under `tools`."))
        signature = ToolSignature(self._handlers[name])
        return Definition(name, signature.description, signature.schema)
