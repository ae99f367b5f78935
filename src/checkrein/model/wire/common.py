"""The parts that the formats have in common: roles, content blocks, ids and tool definitions."""

from collections.abc import Iterator
from typing import Any

from checkrein.model.wire import strings
from checkrein.model.wire.items import Attachment, Definition, Item, Json, Message, Result, Role, WireError

_ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
    "developer": "system",
}
TEXT_KEYS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}


def role_of(message: Json) -> Role:
    role = message.get("role")
    if not isinstance(role, str) or role not in _ROLES:
        raise WireError("`role` must be system, developer, user, assistant, tool or function.")
    return _ROLES[role]


def content_of(message: Json) -> Any:
    """Only the model may leave `content` out. Elsewhere its absence points to some other format."""
    if "content" not in message and message.get("role") != "assistant":
        raise WireError("The message has no `content`.")
    return message.get("content")


def object_of(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise WireError(f"{what} must be a JSON object.")
    return value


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


def is_blocks(content: object) -> bool:
    return isinstance(content, list) and all(map(type_of, content))


def said(role: Role, content: object) -> Iterator[Item]:
    """The text of a message as one turn, after whatever was attached to it."""
    texts, attachments = _split(blocks_of(content))
    yield from attachments
    if any(texts):
        yield Message(role, "\n".join(texts))


def returned(
    id: str | None, content: Any, *, tool: str | None = None, failed: bool = False
) -> Iterator[Item]:
    """A result. Text blocks are unwrapped; data that an application saved as it was stays as it is."""
    texts, attachments = _split(content if is_blocks(content) else [])
    yield Result(id, "\n".join(texts) if texts else content, tool, failed)
    yield from attachments


def attached(block: object) -> Attachment:
    return Attachment(type_of(block) or "untyped", "\n".join(strings.readable(block)))


def defined(holder: Json, schema_key: str) -> Definition:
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
            attachments.append(attached(block))
    return texts, attachments
