"""The plugin opens the run behind an ADK session, and its manager puts the guard after every callback."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from checkrein import Guard, Unguardable
from checkrein.integrations.adapter import Adapter, AgentContext, Identity, Message, require_version
from checkrein.integrations.adk.model import GuardedModel, is_waiting
from checkrein.integrations.adk.tools import CALLER, ToolStep

_KNOWN_AGENTS = (BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent)


class GuardPlugin(BasePlugin):
    """List it first. `identify` is given ADK's `ReadonlyContext`.

    The session's user id is not the default principal, because ADK's own server takes it from the URL.
    """

    def __init__(
        self, guard: Guard, *, identify: Callable[[ReadonlyContext], Identity] | None = None
    ) -> None:
        require_version("google-adk", (2, 15, 1), (2, 18))
        super().__init__(name="checkrein")
        self._adapter = Adapter(guard, identify)

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        prompts = [Message("user", part.text) for part in user_message.parts or () if part.text]
        await self._open(invocation_context, prompts)

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if not isinstance(invocation_context.plugin_manager, GuardedManager):
            await self._open(invocation_context, [])

    async def before_model_callback(self, *, callback_context: Context, **_: Any) -> None:
        _require_open(callback_context)

    async def before_tool_callback(self, *, tool_context: Context, **_: Any) -> None:
        _require_open(tool_context)

    async def _open(self, invocation: InvocationContext, prompts: list[Message]) -> None:
        session, agent = invocation.session, invocation.agent
        thread = ":".join(
            quote(one, safe="") for one in ("adk", session.app_name, session.user_id, session.id)
        )

        def opened() -> AgentContext:
            context = self._adapter.open(thread, agent.name if agent else None, ReadonlyContext(invocation))
            if prompts:
                context.begin(prompts)
            return context

        context = await self._adapter.wait(opened)
        invocation.plugin_manager = GuardedManager(invocation.plugin_manager.plugins, self._adapter, context)


def _require_open(context: Context) -> None:
    if not isinstance(context.get_invocation_context().plugin_manager, GuardedManager):
        raise Unguardable("an agent that no `Runner` started", "Run it with `Runner.run_async`.")


class GuardedManager(PluginManager):
    def __init__(self, plugins: list[BasePlugin], adapter: Adapter, context: AgentContext) -> None:
        super().__init__()
        self.plugins, self._adapter, self._opened = plugins, adapter, context

    async def run_before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        for path, way_out in _unguardable(agent, callback_context.get_invocation_context()):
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


def _unguardable(agent: BaseAgent, invocation: InvocationContext) -> Iterator[tuple[str, str]]:
    """Each path on which ADK calls a model or runs code that no plugin can check, with its way out."""
    if invocation.live_request_queue is not None or (
        invocation.run_config and invocation.run_config.support_cfc
    ):
        yield (
            "live mode (`run_live` or `support_cfc`)",
            "Use `run_async`, with `StreamingMode.SSE` to stream.",
        )
    if invocation.events_compaction_config:
        yield "the summariser of `events_compaction_config`", "Limit the history with `ContextFilterPlugin`."
    kind = next(one for one in type(agent).__mro__ if one.__module__.startswith("google.adk."))
    if kind not in _KNOWN_AGENTS:
        yield f"the {kind.__name__} `{agent.name}`", "Call it from a function tool that has a manifest."
    if not isinstance(agent, LlmAgent):
        return
    if agent.code_executor and not isinstance(agent.code_executor, BuiltInCodeExecutor):
        yield f"the code executor of `{agent.name}`", "Run the code in a function tool that has a manifest."
    for one in (agent, *agent.sub_agents):
        if isinstance(one, LlmAgent) and one.mode == "task":
            yield f'`mode="task"` of `{one.name}`', 'Use `mode="single_turn"`, or a transfer.'
    for tool in agent.tools:
        if isinstance(tool, AgentTool) and not tool.include_plugins:
            yield (
                f"the AgentTool `{tool.name}`, which runs without plugins",
                "Remove `include_plugins=False`.",
            )
