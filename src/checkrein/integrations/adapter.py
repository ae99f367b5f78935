"""All that an adapter for an agent framework is written against."""

from checkrein.model.context import AgentContext
from checkrein.model.tool_call import Outcome, ToolCall
from checkrein.model.turn import ModelTurn
from checkrein.model.wire.items import Attached, Call, Definition, Item, Result, Said, Usage, value_of
from checkrein.runtime.adapter import Adapter, Identify, Identity, require_version

__all__ = [
    "Adapter",
    "AgentContext",
    "Attached",
    "Call",
    "Definition",
    "Identify",
    "Identity",
    "Item",
    "ModelTurn",
    "Outcome",
    "Result",
    "Said",
    "ToolCall",
    "Usage",
    "require_version",
    "value_of",
]
