"""Guards tool calls and output functions, and lists an agent's tools."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import pydantic_ai
from pydantic_ai import (
    Agent,
    ModelRetry,
    RunContext,
    RunUsage,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai import messages as m
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import FunctionToolset, ToolsetTool, WrapperToolset

from checkrein import ApprovalRequired, UsageError
from checkrein.integrations.adapter import Call, Definition, Outcome, ToolCall
from checkrein.integrations.pydantic_ai.history import call_of, parsed, plain, split_files, with_files
from checkrein.integrations.pydantic_ai.invocation import Invocation

# Our key in the metadata of a pause and of its answer.
KEY = "checkrein"

Handler = Callable[[Any], Awaitable[Any]]


class Tools:
    """Calls are known by id: `written` has their JSON arguments, and `_expected` what validation made of them."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self.written: dict[str | None, Any] = {}
        self._expected: dict[str | None, Any] = {}

    def expect(self, id: str | None, validated: Any) -> None:
        self._expected[id] = plain(validated)

    def verify(self, id: str | None, name: str | None, validated: Any) -> None:
        if id not in self._expected or self._expected[id] != plain(validated):
            self._invocation.context.refuse(
                f"a capability or toolset that changes the validated arguments of `{name}`",
                "Change them in `before_tool_validate`, so that the new ones are checked.",
            )

    def record_invalid_arguments(self, part: m.ToolCallPart) -> None:
        """Arguments that are not JSON were put on record with the reply that held them."""
        invocation = self._invocation
        if invocation.context.mode.observes or not isinstance(parsed(part.args or {}), str):
            invocation.context.tool_call(call_of(part)).turned_away(
                has_tool=invocation.has_manifest(part.tool_name)
            )

    async def execute(self, ctx: RunContext[Any], part: m.ToolCallPart, args: Any, handler: Handler) -> Any:
        invocation = self._invocation
        self.verify(part.tool_call_id, part.tool_name, args)
        tool = _tool(ctx, part)
        written = self.written.get(part.tool_call_id) or {}
        call = invocation.context.tool_call(Call(part.tool_call_id, part.tool_name, written), _function(tool))
        if ctx.tool_call_approved:
            call = await invocation.adapter.wait(self._approved, ctx, part, call, written)
        returned = _Returned()

        async def run(**checked: Any) -> Any:
            final = args
            if self._is_changed(checked, written):
                final = tool.args_validator.validate_python(checked, context=ctx.validation_context)
                self.expect(part.tool_call_id, final)
            invocation.ran.add(part.tool_call_id)
            return returned.take(await handler(final))

        try:
            outcome = await call.arun(run)
        except ApprovalRequired as waiting:
            if invocation.context.parent:
                raise  # the call that started this agent pauses instead
            pause = await invocation.adapter.wait(call.pause, waiting)
            raise pydantic_ai.ApprovalRequired({KEY: pause}) from None
        return ToolDenied(outcome.text) if outcome.refused else returned.released(outcome.value)

    async def admit_external(self, part: m.ToolCallPart) -> None:
        """An external tool's call is admitted as it leaves. The result that comes back is untrusted."""
        written = self.written.get(part.tool_call_id) or {}

        async def run(**checked: Any) -> str:
            self._require_same(part, checked, written)
            return "Handed to the application."

        outcome = await self._without_pause(Call(part.tool_call_id, part.tool_name, written), run)
        if outcome.refused:
            raise ToolFailed(outcome.text)

    async def output(self, part: m.ToolCallPart, output: Any, handler: Handler) -> Any:
        returned = _Returned()

        async def run(**checked: Any) -> Any:
            self._require_same(part, checked, part.args or {})
            self._invocation.ran.add(part.tool_call_id)
            return returned.take(await handler(output))

        outcome = await self._without_pause(call_of(part), run)
        if outcome.refused:
            raise ModelRetry(outcome.text)
        return returned.released(outcome.value)

    async def _without_pause(self, written: Call, run: Callable[..., Any]) -> Outcome:
        """The framework cannot pause here, so the model is told that the call waits for approval."""
        call = self._invocation.context.tool_call(written)
        try:
            return await call.arun(run)
        except ApprovalRequired as waiting:
            return await self._invocation.adapter.wait(call.refused, waiting)

    def _is_changed(self, checked: dict[str, Any], written: Any) -> bool:
        original = parsed(written)
        return bool(self._invocation.context.mode.pick(checked, original) != original)

    def _require_same(self, part: m.ToolCallPart, checked: dict[str, Any], written: Any) -> None:
        if self._is_changed(checked, written):
            self._invocation.context.refuse(
                f"edited or restored arguments for `{part.tool_name}`", "Make it a function tool."
            )

    def _approved(self, ctx: RunContext[Any], part: m.ToolCallPart, call: ToolCall, written: Any) -> ToolCall:
        """Pass on a "yes". With `override_args`, `part` has the new arguments and the history the old."""
        if not (pauses := call.pauses):
            return call
        answer = {**(ctx.tool_call_metadata or {}).get(KEY, {}), "approved": True}
        # An application may hand the pause's own metadata back with its answer.
        if "approval_id" in answer:
            answer = {"approved": answer["approval_id"] == pauses[-1]["approval_id"] or None}
        paused = _as_first_written(ctx.messages, part)
        if parsed(paused.args or {}) != parsed(part.args or {}):
            if pauses[-1]["tool"] != part.tool_name:
                raise UsageError(f'Edit a sub-agent\'s call with the metadata {{"{KEY}": {{"args": ...}}}}.')
            answer["args"] = parsed(written)
            call = self._invocation.context.tool_call(call_of(paused), _function(_tool(ctx, part)))
        call.resume(answer)
        return call


@dataclass
class VerifyingToolset(WrapperToolset[Any]):
    """Lies inside other capabilities' toolsets, which run after the hooks."""

    tools: Tools
    invocation: Invocation

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        self.invocation.toolset = self.wrapped  # it may be another one at each step
        return await super().get_tools(ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        self.tools.verify(ctx.tool_call_id, name, tool_args)
        return await super().call_tool(name, tool_args, ctx, tool)


class _Returned:
    """A tool's result. The engine gets its text and data, and the object survives unless those change."""

    def __init__(self) -> None:
        self._result: Any = None
        self._data: Any = None
        self._files: list[Any] = []
        self._extra_files: list[Any] = []

    def take(self, result: Any) -> Any:
        self._result = result
        is_rich = isinstance(result, ToolReturn)
        self._data, self._files = split_files(result.return_value if is_rich else result)
        if is_rich and result.content:
            content = [result.content] if isinstance(result.content, str) else [*result.content]
            texts, self._extra_files = split_files([getattr(one, "content", one) for one in content])
            self._data = {"return_value": self._data, "content": texts}
        elif isinstance(result, ToolDenied):
            self._data = result.message
        return self._data

    def released(self, value: Any) -> Any:
        result = self._result
        if value == self._data:
            return result
        if not isinstance(result, ToolReturn):
            return with_files(value, self._files)
        content = None
        if result.content and isinstance(value, dict) and value.keys() == self._data.keys():
            value, content = value["return_value"], [*value["content"], *self._extra_files]
        return replace(result, return_value=with_files(value, self._files), content=content)


def _tool(ctx: RunContext[Any], part: m.ToolCallPart) -> ToolsetTool[Any]:
    return ((ctx.tool_manager and ctx.tool_manager.tools) or {})[part.tool_name]


def _function(tool: Any) -> Callable[..., Any] | None:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    if not isinstance(tool.toolset, FunctionToolset):
        return None
    found = tool.toolset.tools.get(getattr(tool, "original_name", None) or tool.tool_def.name)
    return found.function if found else None


def _as_first_written(messages: list[m.ModelMessage], part: m.ToolCallPart) -> m.ToolCallPart:
    calls = (
        call for one in reversed(messages) if isinstance(one, m.ModelResponse) for call in one.tool_calls
    )
    return next((call for call in calls if call.tool_call_id == part.tool_call_id), part)


def definition(tool: ToolDefinition) -> Definition:
    return Definition(tool.name, tool.description, tool.parameters_json_schema)


def definitions(agent: object) -> list[Definition]:
    """Its tools and output functions. MCP servers are started to list theirs.

    An agent that a tool's code delegates to cannot be found from here.
    """
    if not isinstance(agent, Agent):
        raise TypeError("Expected a Pydantic AI `Agent`.")
    return [*map(definition, asyncio.run(_tools(agent)))]


async def _tools(agent: Agent[Any, Any]) -> list[ToolDefinition]:
    ctx = RunContext(deps=None, model=TestModel(), usage=RunUsage(), agent=agent)
    found: list[ToolDefinition] = []
    for declared in agent.toolsets:
        async with await declared.for_run(ctx) as toolset:
            tools = await (await toolset.for_run_step(ctx)).get_tools(ctx)
            found += [tool.tool_def for tool in tools.values()]
    if outputs := agent._output_toolset:
        found += [tool for tool in outputs._tool_defs if outputs.processors[tool.name]._function_schema]
    return found
