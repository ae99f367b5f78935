"""OpenAI Chat Completions, with the `function_call` form that came before `tool_calls`."""

from collections.abc import Iterator

from checkrein.runtime.wire import common
from checkrein.runtime.wire.items import Call, Definition, Item, Message, WireError


def read_message(message: Message) -> Iterator[Item]:
    if message.get("role") in ("tool", "function"):
        id, tool = common.id_of(message, "tool_call_id"), common.id_of(message, "name")
        yield from common.returned(id, common.content_of(message), tool=tool)
    else:
        yield from common.said(common.role_of(message), common.content_of(message))
    yield from read_calls(message)


def read_calls(message: Message) -> Iterator[Call]:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise WireError("`tool_calls` must be a list.")
    for call in calls:
        yield _call(common.object_of(call, "Each of `tool_calls`"))
    if message.get("function_call") is not None:
        yield _call({"function": message["function_call"]})


def read_definition(tool: Message) -> Definition:
    key = "custom" if tool.get("type") == "custom" else "function"
    return common.defined(common.object_of(tool.get(key), f"A tool's `{key}`"), "parameters")


def _call(call: Message) -> Call:
    id = common.id_of(call, "id")
    if call.get("type") == "custom":
        custom = common.object_of(call.get("custom"), "A tool call's `custom`")
        return Call(id, common.name_of(custom), {"input": custom.get("input")})
    function = common.object_of(call.get("function"), "A tool call's `function`")
    return Call(id, common.name_of(function), function.get("arguments"))
