"""OpenAI Responses: the items other than messages, which read as in Chat Completions."""

from collections.abc import Iterator

from checkrein.runtime.wire import common
from checkrein.runtime.wire.items import Call, Definition, Item, Message


def read_item(item: Message) -> Iterator[Item]:
    id = common.id_of(item, "call_id")
    match item["type"]:
        case "function_call":
            yield Call(id, common.name_of(item), item.get("arguments"))
        case "custom_tool_call":
            yield Call(id, common.name_of(item), {"input": item.get("input")})
        case "function_call_output" | "custom_tool_call_output":
            yield from common.returned(id, item.get("output"))
        case "reasoning":
            return
        case _:
            yield common.attached(item)


def read_definition(tool: Message) -> Definition | None:
    """None for a tool that the provider hosts, which has no name."""
    return None if "type" in tool and "name" not in tool else common.defined(tool, "parameters")
