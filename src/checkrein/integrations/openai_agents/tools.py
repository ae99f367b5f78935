"""Guards and lists function tools. MCP tools and agents as tools are function tools too."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    ItemHelpers,
    RunContextWrapper,
    Tool,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.agent_tool_state import consume_agent_tool_run_result, get_agent_tool_state_scope
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    _FUNCTION_TOOL_WRAPPED_CALLABLE_MARKER,
    _SYNC_FUNCTION_TOOL_MARKER,
    _FailureHandlingFunctionToolInvoker,
    _get_function_tool_invoke_context,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import ResponseFunctionToolCall

from checkrein import ApprovalRequired
from checkrein.core.mode import Mode
from checkrein.integrations.adapter import Call, Definition, Outcome
from checkrein.integrations.openai_agents import state
from checkrein.integrations.openai_agents.request import REQUEST, current
from checkrein.integrations.openai_agents.state import Wrapper
from checkrein.model.wire import openai_responses
from checkrein.model.wire.items import Json

T = TypeVar("T")

MARK = "_checkrein_guarded"
# The SDK tells text and media parts from other results only as it makes the output item of a call.
_ANY_CALL = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
# The agent that a tool from `as_tool` is about to run, and the guarded copy to run in its place.
DELEGATE: ContextVar[tuple[Agent[Any] | None, Agent[Any] | None]] = ContextVar(
    "checkrein_openai_agents_delegate", default=(None, None)
)


def altered(original: T, **changes: Any) -> T:
    """A shallow copy. The SDK's own would rebuild a tool's schema each time."""
    copied = object.__new__(type(original))
    vars(copied).update(vars(original), **changes)
    return copied


def guard_tool(tool: FunctionTool, mode: Mode, *, delegate: Agent[Any] | None = None) -> FunctionTool:
    hooks = _Hooks(tool, delegate)
    copied = altered(tool, on_invoke_tool=hooks.invoke, _agent_instance=delegate, **{MARK: True})
    if isinstance(invoker := tool.on_invoke_tool, _FailureHandlingFunctionToolInvoker):
        # The SDK turns an exception into a result. That moves outside, so that the engine sees the failure.
        hooks.run = invoker._invoke_tool_impl
        outer = _FailureHandlingFunctionToolInvoker(hooks, invoker._on_handled_error, function_tool=copied)
        setattr(outer, _SYNC_FUNCTION_TOOL_MARKER, getattr(invoker, _SYNC_FUNCTION_TOOL_MARKER, False))
        copied.on_invoke_tool = outer
    # The SDK evaluates a callable against the tool that holds it, which has to be the original.
    own = hooks.needs_approval if callable(tool.needs_approval) else tool.needs_approval
    copied.needs_approval = mode.pick(hooks.needs_approval, own)
    if tool.tool_input_guardrails:
        copied.tool_input_guardrails = [*map(hooks.watched, tool.tool_input_guardrails)]
    return copied


class _Hooks:
    def __init__(self, tool: FunctionTool, delegate: Agent[Any] | None) -> None:
        self._tool, self._delegate = tool, delegate
        self._function = getattr(tool, "__wrapped__", None)
        if self._function:
            setattr(self, _FUNCTION_TOOL_WRAPPED_CALLABLE_MARKER, self._function)
        self.run: Callable[[Any, str], Awaitable[Any]] = tool.on_invoke_tool

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        return await self.invoke(context, arguments)

    async def needs_approval(self, wrapper: Wrapper, args: dict[str, Any], call_id: str) -> bool:
        """The tool's own question comes first, so that no permit is held while a person thinks."""
        request, tool = current(), self._tool
        call = Call(call_id, tool.qualified_name, openai_responses.as_json(args))
        if tool.needs_approval and not state.recall(wrapper, "always", (request.agent.name, call.tool)):
            own = await evaluate_function_tool_approval(tool, wrapper, call.arguments, call_id)
            if own.outcome != "invoke" and call_id not in request.calls:
                return True
        return await request.must_wait(wrapper, call, self._function)

    def watched(self, guardrail: ToolInputGuardrail[Any]) -> ToolInputGuardrail[Any]:
        """The SDK runs these after approval, so one that objects has to end the admitted call."""

        async def check(data: ToolInputGuardrailData) -> Any:
            request, behavior = current(), {"type": "raise_exception"}
            try:
                output = await guardrail.run(data)
                behavior = dict(output.behavior)  # type: ignore[arg-type]
                return output
            finally:
                if behavior["type"] != "allow" and data.context.tool_call_id in request.calls:
                    await request.decline(self._call(data.context, data.context.tool_arguments))
                if "message" in behavior:
                    await request.adapter.wait(request.context.framework_said, behavior["message"])

        return replace(guardrail, guardrail_function=check, name=guardrail.get_name())

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        request, outputs = current(), []
        media: list[Json] = []
        pending = request.call(self._call(context, arguments), self._function)
        del request.calls[context.tool_call_id]
        mode = request.context.mode

        async def handler(**args: Any) -> Any:
            context.tool_arguments = mode.pick(openai_responses.as_json(args), context.tool_arguments)
            outputs.append(output := await self._run(context))
            parts = ItemHelpers.tool_call_output_item(_ANY_CALL, output)["output"]
            if isinstance(parts, str):
                return output
            text, media[:] = openai_responses.split_text(parts)
            return text

        try:
            outcome = await pending.arun(handler)
        except ApprovalRequired as waiting:  # the SDK cannot pause from here
            outcome = await request.adapter.wait(pending.refused, waiting)
        if outcome.refused:
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # it need not fit an output schema
            if self._delegate and context.tool_call and not outputs:  # end a paused sub-agent too
                consume_agent_tool_run_result(context.tool_call, scope_id=get_agent_tool_state_scope(context))
            return outcome.text
        returned = _returned(request.agent, outcome, media)
        return mode.pick(returned, outputs[0]) if outputs else returned

    async def _run(self, context: ToolContext[Any]) -> Any:
        delegate, request = DELEGATE.set((self._tool._agent_instance, self._delegate)), REQUEST.set(None)
        try:
            is_custom = self.run is self._tool.on_invoke_tool
            given = _get_function_tool_invoke_context(self._tool, context) if is_custom else context
            return await self.run(given, context.tool_arguments)
        finally:
            DELEGATE.reset(delegate)
            REQUEST.reset(request)

    def _call(self, context: ToolContext[Any], arguments: str) -> Call:
        return Call(context.tool_call_id, self._tool.qualified_name, arguments or "{}")


def _returned(agent: Agent[Any], outcome: Outcome, media: list[Json]) -> Any:
    """The SDK would show the model an object's `str`, which is not the form that was checked."""
    if media:
        others = (part | {"type": part["type"].removeprefix("input_")} for part in media)
        return [{"type": "text", "text": outcome.text}, *others]
    may_be_final_object = agent.tool_use_behavior != "run_llm_again" and agent.output_type not in (None, str)
    return outcome.value if may_be_final_object else outcome.text


def definitions(agent: object) -> list[Definition]:
    """Every function tool that the agent can reach. Its MCP servers are started to list theirs."""
    if not isinstance(agent, Agent):
        raise TypeError(f"{type(agent).__name__} is not an agent of the OpenAI Agents SDK.")
    agents, found = [agent], {}
    for one in agents:
        for tool in (*one.tools, *(asyncio.run(_served(one)) if one.mcp_servers else ())):
            if isinstance(tool, FunctionTool):
                found[tool.qualified_name] = definition(tool)
        for other in (*map(target_of, one.handoffs), *map(delegate_of, one.tools)):
            if other and not any(other is known for known in agents):
                agents.append(other)
    return [*found.values()]


def definition(tool: FunctionTool) -> Definition:
    return Definition(tool.qualified_name, tool.description, tool.params_json_schema)


def target_of(handoff: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | None:
    """None for a hand-off that chooses its agent when it is called."""
    target = handoff._agent_ref and handoff._agent_ref() if isinstance(handoff, Handoff) else handoff
    return target if isinstance(target, Agent) else None


def delegate_of(tool: Tool) -> Agent[Any] | None:
    """The agent behind a tool from `as_tool`."""
    return getattr(tool, "_agent_instance", None)


async def _served(agent: Agent[Any]) -> list[Tool]:
    async with AsyncExitStack() as stack:
        for server in agent.mcp_servers:
            stack.push_async_callback(server.cleanup)
            await server.connect()  # type: ignore[no-untyped-call]
        return await agent.get_mcp_tools(RunContextWrapper(None))
