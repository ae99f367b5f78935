"""One message, in a provider's format or in a framework's, which is first put into OpenAI's."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from checkrein.model.wire import formats
from checkrein.model.wire.items import Call, Item, Json, Result, WireError
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import genai_messages, langchain, pydantic_ai, unread
from checkrein.review.logs.model import LogItem

T = TypeVar("T")

_DIALECTS = (pydantic_ai, genai_messages, langchain)


def read_messages(messages: Iterable[JsonValue]) -> list[LogItem]:
    """Raises UsageError if a call or somebody's words in a message may have been missed."""
    return [LogItem(item, node) for node in messages for item in _items(node)]


def is_plainly_message(value: object) -> bool:
    """Whether a value is a message by more than having a `type`."""
    return isinstance(value, dict) and ("role" in value or any(each.recognises(value) for each in _DIALECTS))


def read_with(reader: Callable[[Any], T], node: JsonValue) -> T:
    try:
        return reader(node.value)
    except WireError as error:
        raise node.error(str(error)) from None


def _items(node: JsonValue) -> list[Item]:
    match node.value:
        case [str(role), str(content)]:  # LangChain's short form
            node = node.holding({"role": role, "content": content})
    dialects = (each for each in _DIALECTS if isinstance(node.value, dict) and each.recognises(node.value))
    if (dialect := next(dialects, None)) is None:
        items = _provider_items(node)
        unread.refuse_other_keys(node, unread.keys_read(node.value))
    else:
        translated: list[Json] = read_with(dialect.to_openai, node)
        items = [item for message in translated for item in _provider_items(node.holding(message))]
        unread.Read(item for item in items if isinstance(item, Call)).refuse_others(node)
    return items


def _provider_items(node: JsonValue) -> list[Item]:
    items = read_with(formats.read_message, node)
    if kind := unread.unknown_block(node.value, items):
        raise node.error(f"The block or item of type {kind!r:.60} is not understood. {unread.CONVERT}")
    if node.value.get("is_error") is True:
        return [replace(item, failed=True) if isinstance(item, Result) else item for item in items]
    return items
