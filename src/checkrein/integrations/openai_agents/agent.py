"""Makes guarded copies of an agent and of every agent that it can reach."""

import logging
import weakref
from typing import Any, ClassVar

from agents import Agent, FunctionTool, Handoff, Tool, handoff
from agents.sandbox import SandboxAgent

from checkrein import Unguardable
from checkrein.integrations.adapter import Adapter
from checkrein.integrations.openai_agents import limits
from checkrein.integrations.openai_agents.model import guard_model
from checkrein.integrations.openai_agents.request import REQUEST, current
from checkrein.integrations.openai_agents.state import Wrapper
from checkrein.integrations.openai_agents.tools import MARK, altered, delegate_of, guard_tool, target_of

log = logging.getLogger("checkrein")


class Guarded(Agent[Any]):
    """Mixed into a copy's class, so that its clones are guarded too."""

    checkrein_adapter: ClassVar[Adapter]

    async def get_mcp_tools(self, run_context: Wrapper) -> list[Tool]:
        """The SDK calls this at the start of each turn and of a resume, and when it loads a `RunState`."""
        if (request := REQUEST.get()) is not None:
            await request.enter(self, run_context)
        return [*map(AgentCopier(self.checkrein_adapter).tool, await super().get_mcp_tools(run_context))]

    async def get_system_prompt(self, run_context: Wrapper) -> str | None:
        await current().enter(self, run_context)
        prompt = await super().get_system_prompt(run_context)
        self.model = guard_model(self.model)
        return prompt


class AgentCopier:
    """Makes guarded copies, and remembers them so that a cycle of hand-offs stays a cycle."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._mode = adapter, adapter.guard.mode
        self._copies: dict[int, Agent[Any]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        """A copy; or, if it is one already, the agent itself, with whatever it has gained since now guarded."""
        if id(agent) in self._copies:
            return self._copies[id(agent)]
        if isinstance(agent, SandboxAgent):
            self._refuse(f"the SandboxAgent `{agent.name}`", "Use an `Agent` with function tools.")
        copied = agent
        if not isinstance(agent, Guarded):
            copied = altered(agent, tools=[*agent.tools], handoffs=[*agent.handoffs])
            bases = (Guarded,) if type(agent) is Agent else (Guarded, type(agent))
            copied.__class__ = type(type(agent).__name__, bases, {"checkrein_adapter": self._adapter})
        elif agent.checkrein_adapter.guard is not self._adapter.guard:
            self._refuse(f"`{agent.name}`, which has another guard", "Use one guard for all the agents.")
        self._copies[id(agent)] = copied
        copied.model = guard_model(copied.model)
        copied.tools[:] = map(self.tool, copied.tools)
        copied.handoffs[:] = map(self._handoff, copied.handoffs)
        return copied

    def tool(self, tool: Tool) -> Tool:
        if limits.is_unguardable(tool):
            self._refuse(f"the {type(tool).__name__} `{tool.name}`", limits.AS_FUNCTION)
        if not isinstance(tool, FunctionTool) or hasattr(tool, MARK):
            return tool
        delegate = delegate_of(tool)
        return guard_tool(tool, self._mode, delegate=delegate and self.agent(delegate))

    def _handoff(self, given: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        original = given if isinstance(given, Handoff) else handoff(given)
        if hasattr(original, MARK):
            return original
        target, adapter = target_of(original), self._adapter
        known = target and self.agent(target)

        async def invoke(wrapper: Wrapper, arguments: str) -> Agent[Any]:
            chosen = await original.on_invoke_handoff(wrapper, arguments)
            copied = AgentCopier(adapter).agent(known if known and chosen is target else chosen)
            await adapter.wait(current().context.framework_said, original.get_transfer_message(copied))
            return copied

        return altered(
            original, on_invoke_handoff=invoke, _agent_ref=known and weakref.ref(known), **{MARK: True}
        )

    def _refuse(self, path: str, way_out: str) -> None:
        self._mode.stop(Unguardable(path, way_out))
        log.warning("%s", Unguardable(path, way_out))
