"""Opens the run behind an ADK session, and puts the guard behind every other callback."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.plugins.base_plugin import BasePlugin
from google.genai import types

from checkrein import Guard, Unguardable
from checkrein.integrations.adapter import Adapter, AgentContext, Identity, Message, require_version
from checkrein.integrations.adk.manager import GuardedManager


class GuardPlugin(BasePlugin):
    """List it first. `identify` is given ADK's `ReadonlyContext`.

    The session's user id is not the default principal, because ADK's own server takes it from the URL.
    """

    def __init__(
        self, guard: Guard, *, identify: Callable[[ReadonlyContext], Identity] | None = None
    ) -> None:
        require_version("google-adk", (2, 15), (2, 18))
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
