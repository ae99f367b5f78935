"""Stored runs, such as those of `mode: observe`, as conversations."""

from collections.abc import Iterator
from typing import cast

from checkrein.core.errors import UsageError
from checkrein.model.wire.items import Attachment, Call, Item, Message, Result, Role
from checkrein.review.conversations import Conversation, LogItem
from checkrein.review.evals.recorded import stored_runs
from checkrein.review.json_file import JsonValue
from checkrein.review.scratch import scratch_guard
from checkrein.runtime.guard import Guard
from checkrein.runtime.replay import Entry, Replay, text_of
from checkrein.spec.load import load_spec
from checkrein.store import Store


def stored_conversations(store: Store, agent: str | None) -> tuple[list[Conversation], int]:
    """The agent's runs that are stored whole, and the number of the others."""
    conversations, left_out = [], 0
    with scratch_guard(load_spec({})) as guard:
        for row, entries in stored_runs(store):
            if row.start or not entries:
                left_out += 1
            elif agent is None or all(entry.agent in (None, agent) for entry in entries):
                node = JsonValue(None, f"run {row.id}", "", 0)
                items = [LogItem(item, node) for item in _items(guard, entries)]
                conversations.append(Conversation(items, principal=row.principal))
    if not conversations:
        raise UsageError(
            "No stored run has content to learn from. Name a log, or start runs with `id=` "
            "and set `retention.keep_content`."
        )
    return conversations, left_out


def _items(guard: Guard, entries: list[Entry]) -> Iterator[Item]:
    last = None
    for entry, event in Replay(guard, entries).events:
        if entry is last:
            continue
        last = entry
        if entry.type == "call":
            yield Call(str(event.id), entry.name, entry.args or {})
        elif entry.type in ("result", "error"):
            yield Result(str(entry.call), entry.content, failed=entry.type == "error")
        elif entry.type == "message":
            text, attached = text_of(entry.content)
            if entry.name == "context" or entry.relayed:
                yield Attachment("context", text)
            else:
                yield Message(cast(Role, entry.name), text)
            yield from (Attachment("attachment", one) for one in attached)
