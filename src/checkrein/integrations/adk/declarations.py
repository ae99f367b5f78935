"""Translates ADK's tool declarations."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.transfer_to_agent_tool import transfer_to_agent
from google.adk.workflow import BaseNode, Workflow
from google.genai import types

from checkrein.integrations.adapter import AgentContext, Definition


def definitions(agent: object) -> list[Definition]:
    """The tools of an agent, workflow or app, and of all below it. A toolset's server is asked for its own."""
    root = agent.root_agent if isinstance(agent, App) else agent
    if not isinstance(root, BaseNode):
        raise TypeError(f"Expected an ADK agent, workflow or app, not {type(agent).__name__}.")
    # This thread may be running an event loop already.
    with ThreadPoolExecutor(1) as pool:
        tools = pool.submit(asyncio.run, _tools(root)).result()
    request = LlmRequest()
    request.append_tools([*{tool.name: tool for tool in tools if not is_control(tool)}.values()])
    return [
        _definition(one) for group in _groups(request.config) for one in group.function_declarations or ()
    ]


def is_control(tool: BaseTool | None) -> bool:
    """Whether it is one of ADK's own tools that only steer the conversation, and so need no manifest."""
    function = getattr(tool, "func", None)
    return type(tool) is SetModelResponseTool or function is transfer_to_agent or function is exit_loop


def is_exempt(context: AgentContext, tool: BaseTool | None) -> bool:
    return tool is not None and is_control(tool) and context.manifest(tool.name) is None


def hosted(context: AgentContext, config: types.GenerateContentConfig) -> list[str]:
    """The provider's own tools in a request, such as `google_search`."""
    if not all(isinstance(group, types.Tool) for group in config.tools or ()):
        context.refuse("a tool that the model's client calls itself", "List it in the agent's `tools`.")
    return [
        name
        for group in _groups(config)
        for name, value in vars(group).items()
        if value is not None and name != "function_declarations"
    ]


def offered(
    context: AgentContext, config: types.GenerateContentConfig, tools: dict[str, BaseTool]
) -> list[types.Tool]:
    groups = []
    for group in _groups(config):
        declared = (
            one if is_exempt(context, tools.get(one.name or "")) else _offered(context, one)
            for one in group.function_declarations or ()
        )
        kept = group.model_copy(update={"function_declarations": [one for one in declared if one] or None})
        if any(value is not None for value in vars(kept).values()):
            groups.append(kept)
    return groups


def _groups(config: types.GenerateContentConfig) -> list[types.Tool]:
    return [group for group in config.tools or () if isinstance(group, types.Tool)]


def _offered(context: AgentContext, declared: types.FunctionDeclaration) -> types.FunctionDeclaration | None:
    own = _definition(declared)
    if (shown := context.offer(own)) is None:
        return None
    changes: dict[str, object] = {"description": shown.description}
    if shown.schema != own.schema:
        changes |= {"parameters": None, "parameters_json_schema": shown.schema}
    return declared.model_copy(update=changes)


def _definition(declared: types.FunctionDeclaration) -> Definition:
    schema = declared.parameters_json_schema
    if declared.parameters:
        schema = declared.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return Definition(
        declared.name or "", declared.description, schema or {"type": "object", "properties": {}}
    )


async def _tools(root: BaseNode) -> list[BaseTool]:
    nodes, found = [root], []
    for node in nodes:
        below = [*getattr(node, "sub_agents", ())]
        if isinstance(node, Workflow) and node.graph:
            below += node.graph.nodes
        if isinstance(tool := getattr(node, "tool", None), BaseTool):
            found.append(tool)
        for entry in node.tools if isinstance(node, LlmAgent) else ():
            found += await _resolved(entry)
        below += [tool.agent for tool in found if isinstance(tool, AgentTool)]
        nodes += [one for one in below if not any(one is seen for seen in nodes)]
    return found


async def _resolved(entry: object) -> list[BaseTool]:
    """Not `canonical_tools`, which passes over a toolset that fails to load."""
    if isinstance(entry, BaseToolset):
        try:
            return await entry.get_tools_with_prefix()
        finally:
            await entry.close()
    return [entry] if isinstance(entry, BaseTool) else [FunctionTool(entry)] if callable(entry) else []
