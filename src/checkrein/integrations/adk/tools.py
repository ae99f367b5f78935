"""Runs a tool inside the engine, after every callback that could change its arguments."""

import json
from contextvars import ContextVar
from functools import partial
from typing import Any, cast

from google.adk.agents import LlmAgent
from google.adk.agents._callback_metadata import CallbackType
from google.adk.agents.context import Context
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.flows.llm_flows.tools._error_handler import run_on_tool_error_callbacks
from google.adk.tools._confirmation_utils import apply_confirmation_gate
from google.adk.tools.agent_tool import _SingleTurnAgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.utils._sync_runner import _use_sync_callable_context
from pydantic_core import to_jsonable_python

from checkrein import ApprovalRequired
from checkrein.integrations.adapter import Adapter, AgentContext, Call, Message, Outcome, ToolCall
from checkrein.integrations.adk import confirmations
from checkrein.integrations.adk.declarations import is_exempt

# The plugin manager of the invocation whose tool this code is in.
CALLER: ContextVar[object] = ContextVar("checkrein_adk_caller", default=None)


class ToolStep:
    """ADK skips what follows a plugin that gives a result, so this does those steps in its place."""

    def __init__(
        self, adapter: Adapter, context: AgentContext, tool: BaseTool, args: dict[str, Any], hook: Context
    ) -> None:
        self._adapter, self._context, self._tool, self._args, self._hook = adapter, context, tool, args, hook
        self._invocation = hook._invocation_context
        agent = self._invocation.agent
        # No agent's model calls a tool that is a node of a workflow.
        self._agent = agent if isinstance(agent, LlmAgent) and hook.node is None else None
        self._is_missing = type(tool) is BaseTool
        self._is_resumed = hook.tool_confirmation is not None

    async def run(self) -> dict[str, Any] | None:
        tool, hook, agent = self._tool, self._hook, self._agent
        if self._is_missing and self._context.mode.observes:
            return None
        result: Any = agent and await _run_callbacks(
            agent.canonical_before_tool_callbacks,
            _stop_on_non_none,
            tool=tool,
            args=self._args,
            tool_context=hook,
            callback_type=CallbackType.BEFORE_TOOL,
        )
        if result is None:
            try:
                with _use_sync_callable_context(hook):
                    result = await self._result()
            except Exception as error:
                if (result := await self._on_error(error)) is None:
                    raise
        if result is None:  # ADK would take None for no answer, and run the tool itself
            result = {} if tool.is_long_running or tool._defers_response else {"result": None}
        return cast(dict[str, Any], result)

    async def _result(self) -> Any:
        tool, hook, context = self._tool, self._hook, self._context
        if is_exempt(context, tool):
            return await self._framework_result(await tool.run_async(args=self._args, tool_context=hook))
        call = context.tool_call(
            Call(hook.function_call_id, tool.name, self._args), getattr(tool, "func", None)
        )
        if fault := context.mode.pick(self._fault(), None):
            await self._adapter.wait(partial(call.turned_away, has_tool=not self._is_missing))
            return await self._framework_result(fault)
        if self._is_resumed and self._agent:
            await self._resume(call)
        if gated := await apply_confirmation_gate(tool, self._args, hook):
            result = await self._framework_result(gated)
        else:
            result = await self._guarded(call)
        if hook.actions.requested_tool_confirmations and self._agent:
            if gated:
                hook.actions.skip_summarization = True
            if self._is_resumed and self._invocation._event_queue and not context.mode.observes:
                await confirmations.ask_again(hook)
        return result

    async def _guarded(self, call: ToolCall) -> Any:
        outcome: Outcome
        try:
            outcome = await call.arun(self._handle)
        except ApprovalRequired as waiting:
            if not self._agent:
                raise
            outcome = await self._adapter.wait(self._pause, call, waiting)
        return {"error": outcome.value} if outcome.refused else outcome.value

    async def _handle(self, /, **args: Any) -> Any:
        tool = self._tool
        if isinstance(tool, _SingleTurnAgentTool) and isinstance(task := args.get("request"), str):
            below = self._adapter.open(None, tool.name, ReadonlyContext(self._invocation))
            await self._adapter.wait(below.begin, [Message("user", task)])
        token = CALLER.set(self._invocation.plugin_manager)
        try:
            return await tool.run_async(args=args, tool_context=self._hook)
        finally:
            CALLER.reset(token)

    def _pause(self, call: ToolCall, waiting: ApprovalRequired) -> Outcome:
        """An AgentTool's session is thrown away, and without an event queue a call can pause only once."""
        invocation = self._invocation
        if not (invocation._parent_invocation_id or (self._is_resumed and not invocation._event_queue)):
            self._hook.request_confirmation(hint=confirmations.HINT, payload=call.pause(waiting))
            self._hook.actions.skip_summarization = True
        return call.refused(waiting)

    async def _resume(self, call: ToolCall) -> None:
        """An answer counts only for the request that was shown, and never as the tool's own confirmation."""
        answers = [*confirmations.answered(self._hook)]
        self._hook.tool_confirmation = next((one.given for one in answers if not one.is_ours), None)
        ours = next((one for one in answers if one.is_ours), None)
        shown = ours and ours.asked.payload
        if ours and shown and call.pauses and shown["approval_id"] == call.pauses[-1]["approval_id"]:
            await self._adapter.wait(call.resume, ours.answer)

    def _fault(self) -> dict[str, Any] | None:
        """Why ADK could not run a call that the spec has no word against. As a result it would be untrusted."""
        tool, listed = self._tool, self._context.manifest(self._tool.name)
        if not listed:
            return None
        if self._is_missing:
            return {"error": f"This agent has no tool `{tool.name}`."}
        if type(tool) is not FunctionTool or listed.args_schema:
            return None
        if errors := tool._preprocess_args_with_validation(self._args)[1]:
            return tool._build_validation_error_response(errors)
        if missing := [name for name in tool._get_mandatory_args() if name not in self._args]:
            return {"error": f"`{tool.name}` also needs: {', '.join(missing)}."}
        return None

    async def _framework_result(self, result: Any) -> Any:
        """Of a structured reply, ADK also makes a message."""
        said = [] if result is None else [result]
        if (reply := self._hook.actions.set_model_response) is not None:
            said.append(json.dumps(to_jsonable_python(reply), ensure_ascii=False))
        for content in said:
            await self._adapter.wait(self._context.framework_said, content)
        return result

    async def _on_error(self, error: Exception) -> dict[str, Any] | None:
        failure: dict[str, Any] = {"tool": self._tool, "tool_args": self._args, "tool_context": self._hook}
        if not self._agent:
            return await self._invocation.plugin_manager.run_on_tool_error_callback(**failure, error=error)
        return await run_on_tool_error_callbacks(
            invocation_context=self._invocation, agent=self._agent, **failure, error=error
        )
