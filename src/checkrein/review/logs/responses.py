"""What a model answered: a provider's response, whole or streamed, or a framework's account of it."""

import re

from checkrein.model.wire import common, formats
from checkrein.model.wire.items import Call, Item, Message, WireError
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import unread
from checkrein.review.logs.messages import read_messages
from checkrein.review.logs.model import LogItem, canonical

_EVENT = re.compile(r"^data: ?(\{.*)$", re.MULTILINE)
_LISTS = ("choices", "candidates", "generations")
_WRAPPERS = ("message", "messages", "output", "outputs", "body", "response")
_FINISH_KEYS = ("finish_reason", "stop_reason", "response_metadata.finish_reason")
_CALLED = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call")
_MAX_DEPTH = 12


def is_response(node: JsonValue) -> bool:
    """Whether this can be nothing but a provider's answer."""
    value = node.parsed().value
    if not isinstance(value, dict):
        return _stream_format(_events(node)) is not None
    return (
        any(isinstance(value.get(key), list) for key in _LISTS)
        or (value.get("role") == "assistant" and "stop_reason" in value)
        or (isinstance(value.get("output"), list) and "input" not in value)
    )


def read_response(node: JsonValue, depth: int = 0) -> list[LogItem]:
    if depth > _MAX_DEPTH:
        raise node.error("The response is nested too deeply.")
    entries = _read(node.parsed(), depth + 1)
    if stopped_to_call(node) and not any(isinstance(entry.item, Call) for entry in entries):
        raise node.error("The model stopped to call a tool, and the log does not hold the call.")
    return entries


def stopped_to_call(node: JsonValue) -> bool:
    return node.label(*_FINISH_KEYS) in _CALLED


def _read(node: JsonValue, depth: int) -> list[LogItem]:
    value = node.value
    if not value or value == {"role": "model"}:
        return []
    if name := _stream_format(events := _events(node)):
        return [LogItem(item, node) for item in _collect(name, events, node)]
    if isinstance(value, list):
        return [entry for child in node.children() for entry in read_response(child, depth)]
    if not isinstance(value, dict):
        unread.refuse_printed_calls(str(value), node)
        return [LogItem(Message("assistant", str(value)), node)]
    if key := next((key for key in _LISTS if key in value), None):
        before = node.members("automatic_function_calling_history")  # the turns that Google's SDK ran itself
        return [*read_messages(before), *read_response(node.child(key), depth)]
    if _is_message(node):
        return read_messages([node if "type" in value else node.holding(_as_assistant(node))])
    keys = [key for key in (*_WRAPPERS, "content", "text") if value.get(key) is not None]
    if keys or value.get("error"):
        return read_response(node.child(keys[0]), depth) if keys else []
    return [LogItem(Message("assistant", canonical(value)), node)]


def _is_message(node: JsonValue) -> bool:
    """An answer in JSON may have a `type` of its own, and so has a LangChain generation."""
    keys = node.value.keys()
    if "type" in keys and keys.isdisjoint(("message", "messages")):
        has_body = not keys.isdisjoint(("content", "kwargs", "data", "call_id", "summary", "role"))
        return has_body or unread.is_context(common.type_of(node.value) or "")
    has_blocks = bool(node.value.get("content")) and common.is_blocks(node.value["content"])
    return has_blocks or not keys.isdisjoint(("role", "parts", "tool_calls", "function_call"))


def _as_assistant(node: JsonValue) -> object:
    role = node.value.get("role")
    return node.value if role or "kind" in node.value else node.value | {"role": "assistant"}


def _events(node: JsonValue) -> list[object]:
    value = node.parsed().value
    if isinstance(value, str):
        return [node.holding(data).parsed().value for data in _EVENT.findall(value)]
    return value if isinstance(value, list) else []


def _stream_format(events: list[object]) -> str | None:
    for event in events[:3]:
        match event:
            case {"choices": [{"delta": dict()}, *_]}:
                return "openai_chat"
            case {"type": "message_start"}:
                return "anthropic"
            case {"type": str(kind)} if kind.startswith("response."):
                return "openai_responses"
            case {"candidates": list()}:
                return "google"
    return None


def _collect(name: str, events: list[object], node: JsonValue) -> list[Item]:
    collector = formats.FORMATS[name].collector()
    try:
        for event in events:
            collector.feed(common.object_of(event, "Each event"))
        turn = collector.turn()
    except (WireError, LookupError, TypeError, AttributeError, ValueError):
        raise node.error("An event of this stream does not fit the provider's format.") from None
    return [*turn.attached, *common.read_text("assistant", turn.text), *turn.calls]
