"""All that an adapter for an agent framework is written against."""

from checkrein.model.context import AgentContext, Identity
from checkrein.model.tool_call import Outcome, ToolCall
from checkrein.model.turn import ModelTurn
from checkrein.model.wire.items import Attachment, Call, Definition, Item, Message, Result, Usage, value_of
from checkrein.model.wire.usage import counted, from_google, from_openai
from checkrein.runtime.adapter import Adapter, Identify, require_version

__all__ = [
    "Adapter",
    "AgentContext",
    "Attachment",
    "Call",
    "Definition",
    "Identify",
    "Identity",
    "Item",
    "Message",
    "ModelTurn",
    "Outcome",
    "Result",
    "ToolCall",
    "Usage",
    "counted",
    "from_google",
    "from_openai",
    "require_version",
    "value_of",
]

# The names that the manual first gave them.
Said, Attached = Message, Attachment
