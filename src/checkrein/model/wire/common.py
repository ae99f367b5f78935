"""Reading and editing what the formats have in common: roles, content blocks, ids and tool definitions.

Whatever a format does not claim is read and edited as an attachment.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from checkrein.model.wire import strings
from checkrein.model.wire.items import (
    Attachment,
    Call,
    Definition,
    Edit,
    Item,
    Json,
    Message,
    Result,
    Role,
    WireError,
)

ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
    "developer": "system",
}
TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_TOOL_NAME = re.compile(r"[\w.:-]{1,64}", re.ASCII)


def json_of(message: object) -> Json:
    """A message as new JSON data, with any SDK objects inside it converted."""
    try:
        return dict(object_of(json.loads(json.dumps(message, default=dumped)), "A message"))
    except (ValueError, TypeError, RecursionError):
        raise WireError("A message must be JSON data or an object of the provider's SDK.") from None


def dumped(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if not hasattr(value, "model_dump"):
        raise WireError(f"A message cannot hold a {type(value).__name__}.")
    # Stainless SDKs (those with `to_dict`) alias the names that Python reserves. Google's aliases are camel case.
    return value.model_dump(
        mode="json", exclude_none=True, by_alias=hasattr(value, "to_dict"), warnings=False
    )


def role_of(message: Json) -> Role:
    role = message.get("role")
    if not isinstance(role, str) or role not in ROLES:
        raise WireError("`role` must be system, developer, user, assistant, tool or function.")
    return ROLES[role]


def content_of(message: Json) -> Any:
    """Only the model may leave `content` out. Elsewhere its absence points to some other format."""
    if "content" not in message and message.get("role") != "assistant":
        raise WireError("The message has no `content`.")
    return message.get("content")


def object_of(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise WireError(f"{what} must be a JSON object.")
    return value


def objects_of(value: object, name: str) -> list[Json]:
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise WireError(f"`{name}` must be a list of objects.")
    return value


def is_filled(value: object) -> bool:
    """Some servers send every field that a message could have, with empty values."""
    return any(value.values()) if isinstance(value, dict) else bool(value)


def manifest_name(tool: Json) -> str:
    """The name under which a tool that the provider defines has its manifest."""
    name = tool.get("name") or tool.get("type")
    if not (isinstance(name, str) and _TOOL_NAME.fullmatch(name)):
        raise WireError("A tool's `type` and `name` must be names.")
    return name


def name_of(holder: Json) -> str:
    name = holder.get("name")
    if not isinstance(name, str) or not name:
        raise WireError("A tool call or definition has no `name`.")
    return name


def id_of(holder: Json, key: str) -> str | None:
    return None if holder.get(key) in (None, "") else str(holder[key])


def type_of(block: object) -> str | None:
    kind = block.get("type") if isinstance(block, dict) else None
    return kind if isinstance(kind, str) else None


def blocks_of(content: object) -> list[Any]:
    if content is None:
        return []
    if isinstance(content, str | dict):
        return [content]
    if isinstance(content, list):
        return content
    raise WireError("`content` must be text or a list of blocks.")


def types_in(message: Json) -> list[str]:
    """The types of a message's blocks. A result's own data is not made of blocks."""
    blocks = [] if message.get("role") in ("tool", "function") else blocks_of(message.get("content"))
    return [*filter(None, map(type_of, blocks))]


def with_text(content: Any, more: str) -> Any:
    """The content of a system prompt, with a paragraph at its end."""
    if isinstance(content, str | None):
        return "\n\n".join(filter(None, (content, more)))
    blocks = blocks_of(content)
    kind = "input_text" if "input_text" in map(type_of, blocks) else "text"
    return [*blocks, {"type": kind, "text": more}] if more else content


def is_blocks(content: object) -> bool:
    return isinstance(content, list) and all(map(type_of, content))


def read_text(role: Role, content: object) -> Iterator[Item]:
    """The text of a message as one item, after whatever was attached to it."""
    texts, attachments = _split(blocks_of(content))
    yield from attachments
    if any(texts):
        yield Message(role, "\n".join(texts))


def read_result(
    id: str | None, content: Any, *, tool: str | None = None, failed: bool = False
) -> Iterator[Item]:
    """A result. Text blocks are unwrapped; data that an application saved as it was stays as it is."""
    texts, attachments = _split(content if is_blocks(content) else [])
    yield Result(id, "\n".join(texts) if texts else content, tool, failed)
    yield from attachments


def read_attachment(block: object) -> Attachment:
    return Attachment(type_of(block) or "untyped", "\n".join(strings.readable(block)))


def read_definition(holder: Json, schema_key: str) -> Definition:
    description, schema = holder.get("description"), holder.get(schema_key)
    if not isinstance(description, str | None):
        raise WireError("A tool's `description` must be text.")
    if not isinstance(schema, dict | None):
        raise WireError(f"A tool's `{schema_key}` must be a JSON object.")
    return Definition(name_of(holder), description, schema)


def _split(blocks: list[Any]) -> tuple[list[str], list[Attachment]]:
    texts, attachments = [], []
    for block in blocks:
        key = TEXT_KEYS.get(type_of(block) or "")
        text = block.get(key) if key else block
        if isinstance(text, str):
            texts.append(text)
        else:
            attachments.append(read_attachment(block))
    return texts, attachments


def text_of(blocks: list[Any]) -> str:
    """Text blocks joined as a stream would deliver them."""
    return "".join(map(_text, blocks))


def _text(block: Any) -> str:
    if isinstance(block, str):
        return block
    key = TEXT_KEYS.get(type_of(block) or "")
    return str(block.get(key) or "") if key else ""


def edit_text(role: Role, content: Any, edit: Edit) -> Any:
    return _edit_blocks(content, lambda text: Message(role, text), edit)


def edit_result(result: Result, content: Any, edit: Edit) -> Any:
    if is_blocks(content):
        return _edit_blocks(content, lambda text: replace(result, content=text), edit)
    return None if content is None else edit(replace(result, content=content), content)


def edit_call(call: Call, holder: Json, key: str, edit: Edit) -> Json:
    """A call whose arguments are under `key`."""
    edited = {} if holder.get(key) is None else {key: edit(call, holder[key])}
    return edit_named(holder, edited, edit)


def edit_named(holder: Json, edited: Json, edit: Edit) -> Json:
    """Like `edit_rest`, for a holder whose `name` is a tool's."""
    kept = {"name": holder["name"]} if strings.is_token(holder.get("name")) else {}
    return edit_rest(holder, kept | edited, edit)


def edit_rest(holder: Json, edited: Json, edit: Edit) -> Json:
    """A copy with the fields that are already `edited`, and all others edited as attachments."""
    others = {key: value for key, value in holder.items() if key not in edited}
    return {**holder, **_edit_attachment(others, edit), **edited}


def _edit_attachment(block: Any, edit: Edit) -> Any:
    kind = type_of(block) or "untyped"
    return strings.changed(block, lambda text: edit(Attachment(kind, text), text))


def _edit_blocks(content: Any, item: Callable[[str], Item], edit: Edit) -> Any:
    if isinstance(content, list):
        return [_edit_block(block, item, edit) for block in content]
    return _edit_block(content, item, edit)


def _edit_block(block: Any, item: Callable[[str], Item], edit: Edit) -> Any:
    if isinstance(block, str):
        return edit(item(block), block)
    key = TEXT_KEYS.get(type_of(block) or "")
    if key and isinstance(text := block.get(key), str):
        return edit_rest(block, {key: edit(item(text), text)}, edit)
    return _edit_attachment(block, edit)
