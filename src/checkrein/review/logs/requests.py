"""What was sent to a model."""

from functools import partial

from checkrein.model.wire import formats
from checkrein.model.wire.items import Definition
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import unread
from checkrein.review.logs.messages import is_plainly_message, read_messages, read_with
from checkrein.review.logs.model import Exchange, LogItem

# Where SDKs and loggers keep the rest of a request.
_SETTINGS = ("", "config.", "model_parameters.", "optional_params.")


def read_request(node: JsonValue, message_keys: list[str]) -> Exchange:
    follows = _settings("previous_response_id", "conversation.id", "conversation")
    exchange = Exchange(follows=node.label(*follows) if "input" in message_keys else None)
    for key in formats.SYSTEM_KEYS:
        if (member := node.first(*_settings(key))) and member.value:
            exchange.request += _read_field(key, member)
    for key in message_keys:
        exchange.request += _read_field(key, node.child(key))
    for key in formats.TOOL_KEYS:
        exchange.definitions += read_tools(node.members(*_settings(key)))
    return exchange


def read_tools(tools: list[JsonValue]) -> list[Definition]:
    return [one for tool in tools for one in read_with(formats.read_definitions, tool.parsed())]


def _settings(*keys: str) -> list[str]:
    return [prefix + key for prefix in _SETTINGS for key in keys]


def _read_field(key: str, member: JsonValue) -> list[LogItem]:
    if key == "contents" and isinstance(member.value, str):
        key = "input"
    if key == "input" and isinstance(member.value, str):
        member = _decoded(member)
    if (items := read_with(partial(formats.read_prompt, key), member)) is not None:
        return [LogItem(item, member) for item in items]
    if not isinstance((member := member.parsed()).value, list):
        raise member.error("This must be a list.")
    match member.value:
        case [[dict(), *_]]:  # LangChain logs a batch of one
            member = member.child(0)
        case [str(), *_] if key == "contents":  # Google's SDK takes one message's parts
            member = member.holding([{"parts": member.value}])
    return read_messages(member.children())


def _decoded(text: JsonValue) -> JsonValue:
    """Text in place of messages is the user's, unless it is those messages written out."""
    if (first := text.first("0")) and is_plainly_message(first.value):
        return text.parsed()
    if text.value.lstrip().startswith(("[", "{")):
        unread.refuse_printed_calls(text.value, text)
    return text
