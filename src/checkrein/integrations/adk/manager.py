"""One invocation's plugin manager. Unlike a plugin, it can act last, and its errors keep their types."""

from typing import Any

from google.adk.agents import BaseAgent
from google.adk.agents.context import Context
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from checkrein.integrations.adapter import Adapter, AgentContext
from checkrein.integrations.adk.model import GuardedModel, is_waiting
from checkrein.integrations.adk.refusals import unguardable
from checkrein.integrations.adk.tools import CALLER, ToolStep


class GuardedManager(PluginManager):
    def __init__(self, plugins: list[BasePlugin], adapter: Adapter, context: AgentContext) -> None:
        super().__init__()
        self.plugins, self._adapter, self._opened = plugins, adapter, context

    async def run_before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        for path, way_out in unguardable(agent, callback_context.get_invocation_context()):
            self._opened.refuse(path, way_out)
        return await super().run_before_agent_callback(agent=agent, callback_context=callback_context)

    async def run_before_model_callback(
        self, *, callback_context: Context, llm_request: LlmRequest
    ) -> LlmResponse | None:
        invocation = callback_context._invocation_context  # the public method gives a copy
        model = GuardedModel(self._adapter, self._context(callback_context), invocation, llm_request)
        response = await super().run_before_model_callback(
            callback_context=callback_context, llm_request=llm_request
        )
        if not response and invocation.live_request_queue is None:
            model.install()
        return response

    async def run_after_model_callback(
        self, *, callback_context: Context, llm_response: LlmResponse
    ) -> LlmResponse | None:
        if is_waiting(callback_context.get_invocation_context().agent):
            self._opened.refuse("a model that is not the agent's own", "Set it as the agent's `model`.")
        return await super().run_after_model_callback(
            callback_context=callback_context, llm_response=llm_response
        )

    async def run_before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        response = await super().run_before_tool_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context
        )
        if response is None:
            step = ToolStep(self._adapter, self._context(tool_context), tool, tool_args, tool_context)
            response = await step.run()
        return response

    def _context(self, hook: Context) -> AgentContext:
        """An agent that a tool runs as a node shares this invocation, yet is that call's sub-agent."""
        if CALLER.get() is self:
            return self._adapter.open(None, hook.agent_name, ReadonlyContext(hook.get_invocation_context()))
        return self._opened.of(hook.agent_name)
