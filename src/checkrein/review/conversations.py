"""Saved conversations, in the containers that people keep them in."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from checkrein.core.errors import UsageError
from checkrein.model.wire import formats
from checkrein.model.wire.items import Definition, Item, WireError
from checkrein.review import unread
from checkrein.review.json_file import JsonValue, read_values

T = TypeVar("T")

_EXPECTED = (
    "Expected a message, a list of messages, or an object with `messages` (or `input`, or `contents`)."
)
_USER_IDS = ("user_id", "userId", "user", "safety_identifier", "metadata.user_id")
_CONVERT = "Save the log in OpenAI's, Anthropic's or Google's format."


@dataclass(frozen=True, slots=True)
class LogItem:
    """One item of a conversation, and where the file has it."""

    item: Item
    node: JsonValue


@dataclass(slots=True)
class Conversation:
    """One run. `principal` is the user that it was for, and `record` the object that the log keeps it in."""

    entries: list[LogItem] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    principal: str | None = None
    record: JsonValue | None = None


def read_conversations(path: Path, *, principal: str | None = None) -> list[Conversation]:
    """Every conversation in a JSON or JSON Lines file. Raises UsageError with the file, line and cause.

    `principal` is the dotted path to the user's id in each record, such as `metadata.customer`.
    """
    conversations = list(_gather(read_values(path), nested=False))
    if not any(conversation.entries for conversation in conversations):
        raise UsageError(f"{path}: The file holds no messages. {_EXPECTED}")
    if principal is not None:
        read_principals(conversations, principal)
    return conversations


def is_field(conversations: Iterable[Conversation], path: str) -> bool:
    """Whether a dotted path starts at a key that some record has."""
    return any(one.record and one.record.find(path.partition(".")[0]) for one in conversations)


def read_principals(conversations: Iterable[Conversation], path: str) -> None:
    for conversation in filter(lambda one: one.entries, conversations):
        record = conversation.record or conversation.entries[0].node
        if (principal := _user_id(record, path)) is None:
            raise record.error(f"The conversation has no user id, as text or a number, at `{path}`.")
        conversation.principal = principal


def _user_id(record: JsonValue, *paths: str) -> str | None:
    values = (found.value for path in paths if (found := record.find(path)))
    return next((str(value) for value in values if type(value) in (str, int) and value != ""), None)


def _gather(nodes: Iterable[JsonValue], *, nested: bool) -> Iterator[Conversation]:
    """Messages that follow each other are one conversation. Every other value holds its own."""
    for are_messages, group in groupby(nodes, lambda node: formats.is_message(node.value)):
        if are_messages:
            yield Conversation(_entries(group))
            continue
        for node in group:
            if isinstance(node.value, dict):
                yield _from_object(node)
            elif not isinstance(node.value, list):
                raise node.error(_EXPECTED)
            elif nested:
                yield Conversation(_entries(node.children()))
            else:
                yield from _gather(node.children(), nested=True)


def _from_object(node: JsonValue) -> Conversation:
    if not (message_keys := formats.message_keys(node.value) or _only_message_list(node)):
        raise node.error(_EXPECTED)
    _refuse_unread(node, (*message_keys, *formats.SYSTEM_KEYS, *formats.TOOL_KEYS))
    conversation = Conversation(principal=_user_id(node, *_USER_IDS), record=node)
    for key in (*filter(node.value.get, formats.SYSTEM_KEYS), *message_keys):
        member = node.child(key)
        if (items := _read(member, partial(formats.read_prompt, key))) is None:
            conversation.entries += _entries(_members(node, key))
        else:
            conversation.entries += [LogItem(item, member) for item in items]
    for key in filter(node.value.get, formats.TOOL_KEYS):
        for tool in _members(node, key):
            conversation.definitions += _read(tool, formats.read_definitions)
    return conversation


def _only_message_list(node: JsonValue) -> list[str]:
    keys = [key for key, value in node.value.items() if _is_message_list(value)]
    return keys if len(keys) == 1 else []


def _is_message_list(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(one, dict) and "role" in one for one in value)


def _members(node: JsonValue, key: str) -> list[JsonValue]:
    member = node.child(key)
    if not isinstance(member.value, list):
        raise member.error("This must be a list.")
    return member.children()


def _entries(messages: Iterable[JsonValue]) -> list[LogItem]:
    return [LogItem(item, node) for node in messages for item in _items(node)]


def _items(message: JsonValue) -> list[Item]:
    """What a message holds. Raises UsageError if a call or somebody's words in it may have been missed."""
    items = _read(message, formats.read_message)
    if kind := unread.unknown_block(message.value, items):
        raise message.error(f"The block or item of type {kind!r:.60} is not understood. {_CONVERT}")
    _refuse_unread(message, unread.keys_read(message.value))
    return items


def _refuse_unread(node: JsonValue, read: Collection[str]) -> None:
    for key, value in node.value.items():
        if key not in read and unread.holds_calls_or_messages({key: value}):
            raise node.child(key).error(f"This holds calls or messages that would not be read. {_CONVERT}")


def _read(node: JsonValue, reader: Callable[[object], T]) -> T:
    try:
        return reader(node.value)
    except WireError as error:
        raise node.error(str(error)) from None
