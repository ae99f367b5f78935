"""An agent's tools: what the model is offered, and what only the provider runs."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from checkrein.integrations.adapter import AgentContext, Definition

Tool = BaseTool | dict[str, Any]

_HOSTED_OPTIONS = ("mcp_servers", "web_search_options")


def definitions(agent: object) -> list[Definition]:
    """The tools of a compiled graph, of its subgraphs, and of the agents that its tools name."""
    if not isinstance(agent, Pregel):
        raise TypeError(f"Expected a compiled LangGraph agent, not {type(agent).__name__}.")
    return [*{tool.name: _definition(tool) for tool in _tools(agent, set())}.values()]


def offered(context: AgentContext, tools: Sequence[Tool]) -> list[Tool]:
    shown = (tool if _is_hosted(tool) else _offer(context, tool) for tool in tools)
    return [tool for tool in shown if tool is not None]


def hosted(model: Any, tools: Sequence[Tool], settings: dict[str, Any]) -> list[str]:
    """The provider's own tools, whether given to the agent or set on the model."""
    own = vars(model)
    options = {**own, **(own.get("model_kwargs") or {}), **own.get("kwargs", {}), **settings}
    return [
        *(
            str(tool.get("name") or tool.get("type") or next(iter(tool), ""))
            for tool in (*tools, *(options.get("tools") or ()))
            if isinstance(tool, dict) and _is_hosted(tool)
        ),
        *filter(options.get, _HOSTED_OPTIONS),
        *(hosted(own["bound"], (), {}) if "bound" in own else ()),
    ]


def _is_hosted(tool: Tool) -> bool:
    """A dict that declares a function is the application's to run, so its calls do reach the middleware."""
    return isinstance(tool, dict) and not (
        tool.get("type") == "function" or ("type" not in tool and "name" in tool)
    )


def _offer(context: AgentContext, tool: Tool) -> Tool | None:
    own = _definition(tool)
    if (given := context.offer(own)) is None:
        return None
    if given == own:
        return tool
    if isinstance(tool, BaseTool):
        schema = {} if given.schema == own.schema else {"args_schema": given.schema}
        return tool.model_copy(update={"description": given.description or tool.description, **schema})
    function = {"name": own.name, "description": given.description, "parameters": given.schema}
    return {"type": "function", "function": function}


def _definition(tool: Tool) -> Definition:
    function = convert_to_openai_function(tool.get("function", tool) if isinstance(tool, dict) else tool)
    return Definition(function["name"], function.get("description"), function.get("parameters"))


def _tools(graph: Pregel[Any, Any, Any, Any], seen: set[int]) -> Iterator[BaseTool]:
    if id(graph) in seen:
        return
    seen.add(id(graph))
    for node in graph.nodes.values():
        tools = [*node.bound.tools_by_name.values()] if isinstance(node.bound, ToolNode) else []
        yield from tools
        for inner in (*node.subgraphs, *(value for tool in tools for value in _named_by(tool))):
            if isinstance(inner, Pregel):
                yield from _tools(inner, seen)


def _named_by(tool: BaseTool) -> Iterator[object]:
    for function in (getattr(tool, "func", None), getattr(tool, "coroutine", None)):
        with suppress(TypeError):  # it is not a Python function
            named = inspect.getclosurevars(inspect.unwrap(function))  # type: ignore[arg-type]
            for value in (*named.nonlocals.values(), *named.globals.values()):
                yield from value.values() if isinstance(value, dict) else [value]
