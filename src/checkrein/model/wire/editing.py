"""Copying a message with its text edited. Whatever a format does not claim is edited as an attachment."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from checkrein.model.wire import common, strings
from checkrein.model.wire.items import Attachment, Call, Edit, Item, Json, Message, Result, Role


def said(role: Role, content: Any, edit: Edit) -> Any:
    return _blocks(content, lambda text: Message(role, text), edit)


def returned(result: Result, content: Any, edit: Edit) -> Any:
    if common.is_blocks(content):
        return _blocks(content, lambda text: replace(result, content=text), edit)
    return None if content is None else edit(replace(result, content=content), content)


def called(call: Call, holder: Json, key: str, edit: Edit) -> Json:
    """A call whose arguments are under `key`."""
    edited = {} if holder.get(key) is None else {key: edit(call, holder[key])}
    return named(holder, edited, edit)


def named(holder: Json, edited: Json, edit: Edit) -> Json:
    """Like `rest`, for a holder whose `name` is a tool's."""
    kept = {"name": holder["name"]} if strings.is_token(holder.get("name")) else {}
    return rest(holder, kept | edited, edit)


def rest(holder: Json, edited: Json, edit: Edit) -> Json:
    """A copy with the fields that are already `edited`, and all others edited as attachments."""
    others = {key: value for key, value in holder.items() if key not in edited}
    return {**holder, **_attached(others, edit), **edited}


def _attached(block: Any, edit: Edit) -> Any:
    kind = common.type_of(block) or "untyped"
    return strings.changed(block, lambda text: edit(Attachment(kind, text), text))


def _blocks(content: Any, item: Callable[[str], Item], edit: Edit) -> Any:
    if isinstance(content, list):
        return [_block(block, item, edit) for block in content]
    return _block(content, item, edit)


def _block(block: Any, item: Callable[[str], Item], edit: Edit) -> Any:
    if isinstance(block, str):
        return edit(item(block), block)
    key = common.TEXT_KEYS.get(common.type_of(block) or "")
    if key and isinstance(text := block.get(key), str):
        return rest(block, {key: edit(item(text), text)}, edit)
    return _attached(block, edit)
