"""The capability: which of the framework's hooks leads where."""

from copy import copy
from typing import Any, Self

from pydantic_ai import (
    AgentRunResult,
    CallDeferred,
    ModelRetry,
    RunContext,
    ToolDefinition,
    UserPromptNode,
)
from pydantic_ai import messages as m
from pydantic_ai.capabilities import AbstractCapability, BatchModelRequests, CapabilityOrdering
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from checkrein import Guard
from checkrein.integrations.adapter import Adapter, Identify, Item, Message
from checkrein.integrations.pydantic_ai.history import prompt_items
from checkrein.integrations.pydantic_ai.invocation import Invocation
from checkrein.integrations.pydantic_ai.model import GuardedModel
from checkrein.integrations.pydantic_ai.tools import Handler, Tools, VerifyingToolset


class GuardCapability(AbstractCapability[Any]):
    """Guards an agent. Its `conversation_id` is the run's id, and `identify` is given the `RunContext`."""

    def __init__(self, guard: Guard, *, identify: Identify | None = None) -> None:
        self._adapter = Adapter(guard, identify)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Inside every other capability, wherever it is listed, so that what is checked is what is used."""
        return CapabilityOrdering(position="innermost", wrapped_by=[AbstractCapability])

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        adapter, bound = self._adapter, copy(self)
        context = await adapter.wait(adapter.open, ctx.conversation_id, ctx.agent and ctx.agent.name, ctx)
        bound._start(Invocation(adapter, context, ctx.run_id))
        return bound

    def _start(self, invocation: Invocation) -> None:
        self._invocation, self._tools = invocation, Tools(invocation)
        self._is_fresh = self._has_reply = False

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedModel(model, self._invocation)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return VerifyingToolset(toolset, self._tools, self._invocation)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        refuse = self._invocation.context.refuse
        if ctx.realtime:
            refuse("a realtime session", "Use `agent.run` or `agent.run_stream`.")
        if ctx.in_durable_context:
            refuse("Pydantic AI's durable execution", "Use `checkrein.workflows`.")
        if any(isinstance(one, BatchModelRequests) for one in ctx.capabilities.values()):
            refuse("`BatchModelRequests`", "Send the requests one by one.")
        self._is_fresh = not ctx.messages
        self._invocation.opening = _prompt(ctx)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, UserPromptNode) and node.deferred_tool_results:
            self._has_reply = True
        return node

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Handler
    ) -> Any:
        """No history processor has run yet. Only a run's first request can come from the history."""
        if self._has_reply:
            self._invocation.recent = [*ctx.messages]
        elif self._is_fresh:
            parts = [part for part in ctx.messages[0].parts if isinstance(part, m.SystemPromptPart)]
            self._invocation.opening[:0] = [Message("system", part.content) for part in parts]
        self._has_reply = True
        return await handler(request_context)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        messages = result.all_messages()
        if messages and isinstance(messages[-1], m.ModelRequest):
            self._invocation.recent = messages
            await self._adapter.wait(self._invocation.record_pending)
        return result

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: m.ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        self._tools.written[call.tool_call_id] = args
        return args

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        error: Exception,
    ) -> Any:
        await self._adapter.wait(self._tools.record_invalid_arguments, call)
        raise error

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: m.ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        self._tools.expect(call.tool_call_id, args)
        return args

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Handler,
    ) -> Any:
        if tool_def.kind != "external":
            return await handler(args)
        try:
            validated = await handler(args)
        except CallDeferred:
            await self._tools.admit_external(call)
            raise
        await self._tools.admit_external(call)
        return validated

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Handler,
    ) -> Any:
        return await self._tools.execute(ctx, call, args, handler)

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: m.ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        self._tools.verify(call.tool_call_id, call.tool_name, args)
        return args

    async def after_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if call := self._output_call(output_context):
            self._tools.expect(call.tool_call_id, output)
        return output

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        if call := self._output_call(output_context):
            if not ctx.partial_output:
                return await self._tools.output(call, output, handler)
            # The stream then skips it.
            self._invocation.context.mode.stop(ModelRetry("The output is not complete."))
        elif output_context.has_function:
            name = output_context.tool_call.tool_name if output_context.tool_call else "its_name"
            self._invocation.context.refuse(
                f"the output function `{output_context.function_name}`",
                f'Declare it as `ToolOutput(function, name="{name}")`, and give `{name}` a manifest.',
            )
        return await handler(output)

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if call := self._output_call(output_context):
            self._tools.verify(call.tool_call_id, call.tool_name, output)
        return output

    def _output_call(self, output_context: OutputContext) -> m.ToolCallPart | None:
        """An output tool that has a manifest is a tool like any other."""
        call = output_context.tool_call
        return call if call and self._invocation.has_manifest(call.tool_name) else None


def _prompt(ctx: RunContext[Any]) -> list[Item]:
    """The UI adapters give the prompt as the history's last request, which no run has stamped."""
    if ctx.prompt is not None:
        return prompt_items(ctx.prompt)
    last = ctx.messages[-1] if ctx.messages else None
    if not isinstance(last, m.ModelRequest) or last.run_id:
        return []
    if any(isinstance(part, m.ToolReturnPart) for part in last.parts):
        return []
    prompts = [part for part in last.parts if isinstance(part, m.UserPromptPart)]
    return prompt_items(prompts[-1].content) if prompts else []
