"""Saved conversations, in the containers that people keep them in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from checkrein.core.errors import UsageError
from checkrein.model.wire import any_format, common
from checkrein.model.wire.items import Definition, Item, WireError
from checkrein.review.json_file import Node, read_values

T = TypeVar("T")

_EXPECTED = (
    "Expected a message, a list of messages, or an object with `messages` (or `input`, or `contents`)."
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One item of a conversation, and where the file has it."""

    item: Item
    node: Node


@dataclass(slots=True)
class Conversation:
    entries: list[Entry] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)


def read_conversations(path: Path) -> list[Conversation]:
    """Every conversation in a JSON or JSON Lines file. Raises UsageError with the file, line and cause."""
    conversations = list(_gather(read_values(path), nested=False))
    if not any(conversation.entries for conversation in conversations):
        raise UsageError(f"{path}: The file holds no messages. {_EXPECTED}")
    return conversations


def _gather(nodes: Iterable[Node], *, nested: bool) -> Iterator[Conversation]:
    """Messages that follow each other are one conversation. Every other value holds its own."""
    for are_messages, group in groupby(nodes, _is_message):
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


def _is_message(node: Node) -> bool:
    value = node.value
    return (
        isinstance(value, dict)
        and "messages" not in value
        and not value.keys().isdisjoint(("role", "type", "parts"))
    )


def _from_object(node: Node) -> Conversation:
    if node.value.keys().isdisjoint(("messages", "input", "contents")):
        raise node.error(_EXPECTED)
    conversation = Conversation()
    for key in ("system", "instructions"):
        if node.value.get(key):
            prompt = node.child(key)
            items = _read(prompt, lambda content: list(common.said("system", content)))
            conversation.entries += [Entry(item, prompt) for item in items]
    for key in ("systemInstruction", "system_instruction"):
        if node.value.get(key):
            prompt = node.child(key)
            conversation.entries += [Entry(item, prompt) for item in _read(prompt, _google_instruction)]
    if "messages" in node.value or "contents" in node.value:
        conversation.entries += _entries(
            _members(node, "messages" if "messages" in node.value else "contents")
        )
    else:
        conversation.entries += _responses_entries(node)
    for key in ("tools", "functions"):
        if node.value.get(key):
            for tool in _members(node, key):
                conversation.definitions += _read(tool, any_format.read_definitions)
    return conversation


def _google_instruction(value: object) -> list[Item]:
    content = value if isinstance(value, dict) else {"parts": [{"text": value}]}
    return any_format.read_message(content | {"role": "system"})


def _responses_entries(node: Node) -> list[Entry]:
    if isinstance(node.value["input"], str):
        entries = [Entry(item, node.child("input")) for item in common.said("user", node.value["input"])]
    else:
        entries = _entries(_members(node, "input"))
    return entries + (_entries(_members(node, "output")) if node.value.get("output") else [])


def _members(node: Node, key: str) -> list[Node]:
    member = node.child(key)
    if not isinstance(member.value, list):
        raise member.error("This must be a list.")
    return member.children()


def _entries(messages: Iterable[Node]) -> list[Entry]:
    return [Entry(item, node) for node in messages for item in _read(node, any_format.read_message)]


def _read(node: Node, reader: Callable[[object], T]) -> T:
    try:
        return reader(node.value)
    except WireError as error:
        raise node.error(str(error)) from None
