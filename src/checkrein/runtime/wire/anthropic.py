"""Anthropic Messages. Tool results travel in user messages, and are never the user's words."""

from collections.abc import Iterator

from checkrein.runtime.wire import common
from checkrein.runtime.wire.items import Call, Definition, Item, Message

_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def recognises(message: Message) -> bool:
    """Whether a message has a block that only this format has. Any other reads the same in every format."""
    return message.get("role") in ("user", "assistant") and any(
        common.type_of(block) in _OWN_BLOCKS for block in common.blocks_of(message.get("content"))
    )


def read_message(message: Message) -> Iterator[Item]:
    blocks = common.blocks_of(common.content_of(message))
    for block in blocks:
        if common.type_of(block) == "tool_result":
            id = common.id_of(block, "tool_use_id")
            yield from common.returned(id, block.get("content"), failed=bool(block.get("is_error")))
    rest = [block for block in blocks if common.type_of(block) not in _OWN_BLOCKS]
    yield from common.said(common.role_of(message), rest)
    for block in blocks:
        if common.type_of(block) == "tool_use":
            yield Call(common.id_of(block, "id"), common.name_of(block), block.get("input"))


def read_definition(tool: Message) -> Definition:
    return common.defined(tool, "input_schema")
