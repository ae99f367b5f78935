"""One call of `Runner`: its run, the agent whose turn it is, and the calls that are under way."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from agents import Agent, ItemHelpers, RunState, ToolApprovalItem
from agents.tool_context import ToolContext

from checkrein import ApprovalRequired, Unguardable
from checkrein.integrations.adapter import Adapter, AgentContext, Call, ToolCall
from checkrein.integrations.openai_agents import state
from checkrein.integrations.openai_agents.state import Wrapper
from checkrein.integrations.run_ids import RunIds
from checkrein.model.wire import openai_responses
from checkrein.model.wire.items import Json

# Without a thread, a reply names its run in `provider_data`, which providers are never sent.
_RUN_IDS = RunIds("openai-agents")
OUTERMOST = "Give `guarded` the agent that the request starts with, and run what it returns with `Runner`."


class NotRun(Exception):
    """The application has stopped a call that the guard would allow."""


@dataclass(slots=True, repr=False)
class Request:
    """`options` are the keywords that `Runner` was given."""

    adapter: Adapter
    agent: Agent[Any]
    input: Any
    options: dict[str, Any]
    context: AgentContext = field(init=False)
    is_open: bool = False
    carried_id: str | None = None
    calls: dict[str | None, ToolCall] = field(default_factory=dict)
    reasoning: dict[str, Json] = field(default_factory=dict)

    @property
    def chains_responses(self) -> bool:
        """Whether a later model call of this run may name a response in place of the history."""
        given = self.options.get
        is_asked = given("previous_response_id") or given("auto_previous_response_id")
        return bool(is_asked or (self.options["run_config"].group_id and given("session") is None))

    async def enter(self, agent: Agent[Any], wrapper: Wrapper) -> None:
        """It is this agent's turn. Not sooner, because some sessions have no id until they have been read."""
        self.agent = agent
        if self.is_open:
            self.context = self.context.of(agent.name)
            return
        await self.adapter.wait(self._open, wrapper)
        self.is_open = True
        if isinstance(self.input, RunState) and not self.context.mode.observes:
            for item in self.input.get_interruptions():
                if self.input._find_nested_approval_state(item) is None:
                    await self._resume(wrapper, item)

    def call(self, call: Call, function: Any = None) -> ToolCall:
        if call.id not in self.calls:
            self.calls[call.id] = self.context.tool_call(call, function)
        return self.calls[call.id]

    async def must_wait(self, wrapper: Wrapper, call: Call, function: Any) -> bool:
        """Admit or deny a call, or else note the question for `pause_of`."""
        pending = self.call(call, function)
        try:
            await pending.aadmit()
        except ApprovalRequired as waiting:
            state.keep(wrapper, "pause", call.id, await self.adapter.wait(pending.pause, waiting))
            return True
        return False

    async def decline(self, call: Call) -> None:
        """Put on record the end of a call that the SDK will not run."""
        self.call(call)
        with suppress(NotRun, ApprovalRequired):
            await self.calls.pop(call.id).arun(_not_run)

    def _open(self, wrapper: Wrapper) -> None:
        is_resumed = isinstance(self.input, RunState)
        entries: list[Any] = [] if is_resumed else ItemHelpers.input_to_new_input_list(self.input)
        session, saved = self.options.get("session"), is_resumed and state.recall(wrapper, "run", "id")
        named = self.options.get("conversation_id") if session is None else session.session_id
        thread = named or self.options["run_config"].group_id or saved
        thread = thread or _RUN_IDS.carried_or_new(entry.get("provider_data") or {} for entry in entries)
        self.context = self.adapter.open(thread, self.agent.name, wrapper)
        if isinstance(wrapper, ToolContext) and not self.context.parent:
            self.context.refuse("an agent that is the tool of an unguarded agent", OUTERMOST)
        if not self.context.mode.observes:
            state.keep(wrapper, "run", "id", thread)
            self.carried_id = thread if _RUN_IDS.is_generated(thread) else None
        if not is_resumed:
            self.context.begin([item for entry in entries for item in openai_responses.read_parts(entry)])

    async def _resume(self, wrapper: Wrapper, item: ToolApprovalItem) -> None:
        raw = dict(item.raw_item)
        if raw.get("type") != "function_call" or (decision := state.take_decision(wrapper, item)) is None:
            return
        call, id_ = openai_responses.call_of(raw), str(item.call_id)
        tools = (tool for tool in self.agent.tools if getattr(tool, "qualified_name", None) == call.tool)
        function = getattr(next(tools, None), "__wrapped__", None)
        pending, shown = self.call(call, function), state.recall(wrapper, "pause", id_)
        # A state that is resumed twice must not answer a question that came up after it was saved.
        if is_asked := shown and shown["approval_id"] in [one["approval_id"] for one in pending.pauses[-1:]]:
            given = state.recall(wrapper, "answer", shown["approval_id"])
            await self.adapter.wait(
                pending.resume, given if given and given["approved"] is decision else decision
            )
        if decision:
            if await self.must_wait(wrapper, call, function):
                state.withdraw_approval(wrapper, id_)
            return
        if is_asked:
            await self.decline(call)
        if text := wrapper.get_rejection_message(item.tool_name or "", id_, existing_pending=item):
            await self.adapter.wait(self.context.framework_said, text)


REQUEST: ContextVar[Request | None] = ContextVar("checkrein_openai_agents_request", default=None)


def current() -> Request:
    if (request := REQUEST.get()) is None:
        raise Unguardable("a guarded agent in a request that did not start with one", OUTERMOST)
    return request


async def _not_run(**_: Any) -> NoReturn:
    raise NotRun("The call was not run.")
