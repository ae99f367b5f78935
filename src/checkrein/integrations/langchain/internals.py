"""All that is read of LangChain's and LangGraph's private parts. If they move, the agent stops."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.config import get_config
from langgraph.types import Overwrite

from checkrein import Unguardable

_INNERMOST = {
    "create_agent.<locals>._execute_model_sync",
    "create_agent.<locals>._execute_model_async",
    "ToolNode._run_one.<locals>.execute",
    "ToolNode._arun_one.<locals>.execute",
}


def invocation() -> Any:
    """The object that lives for one `invoke` or `stream` of the agent, and knows its input and its nodes."""
    try:
        return get_config()["configurable"]["__pregel_call"].keywords["schedule_task"].__self__
    except (AttributeError, KeyError):
        raise Unguardable("this release of langgraph", "Install `langgraph>=1.2,<1.4`.") from None


def input_messages() -> list[BaseMessage]:
    """What the application passed in, before any middleware could add to it."""
    given = invocation().input
    found = given.get("messages") if isinstance(given, Mapping) else getattr(given, "messages", None)
    found = (found.value if isinstance(found, Overwrite) else found) or []
    return convert_to_messages(found if isinstance(found, list) else [found])


def can_pause() -> bool:
    return invocation().checkpointer is not None


def node_middleware() -> list[object]:
    """The agent's middleware that has a node of its own."""
    functions = (getattr(node.bound, "func", None) for node in invocation().nodes.values())
    return [getattr(function, "__self__", None) for function in functions]


def is_fixed(system: BaseMessage | None) -> bool:
    """Whether this is the very `system_prompt` that the agent was created with."""
    node = invocation().nodes["model"].bound.func
    return system is node.__closure__[node.__code__.co_freevars.index("system_message")].cell_contents


def is_innermost(handler: Callable[..., Any]) -> bool:
    """Whether the handler is the model or the tool itself, with no middleware left in between."""
    return getattr(handler, "__qualname__", None) in _INNERMOST
