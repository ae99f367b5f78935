"""Translates the SDK's input items, and writes checked values back into copies of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from uuid import uuid4

import orjson

from checkrein.integrations.adapter import Attachment, Call, Item, Message, Result

Json = dict[str, Any]

# Where a reply carries the id of a run that has no thread. Providers are never sent `provider_data`.
STAMP = "checkrein_run"
_MADE_ID = re.compile("openai-agents-[0-9a-f]{32}")
_ROLES: dict[str, Any] = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_TEXT_KEYS = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}
_MEDIA = {"input_image", "input_file", "input_audio", "image_generation_call", "compaction"}


def new_id() -> str:
    return f"openai-agents-{uuid4().hex}"


def is_made(id_: object) -> bool:
    return isinstance(id_, str) and bool(_MADE_ID.fullmatch(id_))


def stamped_id(entries: Iterable[Json]) -> str | None:
    """A client may have sent this history, so it can name only an id that `new_id` made."""
    for entry in entries:
        if is_made(found := (entry.get("provider_data") or {}).get(STAMP)):
            return str(found)
    return None


def call_of(entry: Mapping[str, Any]) -> Call:
    name, space = entry.get("name", ""), entry.get("namespace")
    tool = f"{space}.{name}" if space and space != name else name
    return Call(entry.get("call_id"), tool, entry.get("arguments") or "{}")


def read(entry: Json) -> list[Item]:
    kind = entry.get("type") or "message"
    if kind == "function_call":
        return [call_of(entry)]
    if kind == "function_call_output":
        text, others = split(entry.get("output"))
        return [Result(entry.get("call_id"), text), *map(_attached, others)]
    if kind == "message" and entry.get("role") in _ROLES:
        text, others = split(entry.get("content"))
        return [Message(_ROLES[entry["role"]], text), *map(_attached, others)]
    if kind == "reasoning" and not (entry.get("summary") or entry.get("content")):
        return []
    return [_attached(entry)]


def write(entry: Json, items: list[Item], values: Iterator[Any]) -> Json | None:
    """The entry as the model gets it. Only text can be rewritten, so any other part that must change is left out."""
    if STAMP in (data := entry.get("provider_data") or {}):
        entry = {key: value for key, value in entry.items() if key != "provider_data"}
        if rest := {key: value for key, value in data.items() if key != STAMP}:
            entry["provider_data"] = rest
    if not items:
        return entry
    first, value = items[0], next(values)
    if isinstance(first, Call):
        return entry if value == first.arguments else entry | {"arguments": as_json(value)}
    if isinstance(first, Attachment):
        return entry if value == first.text else None
    key, text = ("output", first.content) if isinstance(first, Result) else ("content", first.text)
    is_kept = [next(values) == getattr(item, "text", None) for item in items[1:]]
    if value == text and all(is_kept):
        return entry
    if not isinstance(entry[key], list):
        return entry | {key: value}
    part: Json = {"type": "input_text", "text": value}
    if entry.get("role") == "assistant":
        part |= {"type": "output_text", "annotations": []}
    others = [other for other, kept in zip(split(entry[key])[1], is_kept, strict=True) if kept]
    return entry | {key: [part, *others]}


def split(content: Any) -> tuple[str, list[Json]]:
    """All the text of a message or a result, and its other parts."""
    if not isinstance(content, list):
        return as_json(content or ""), []
    texts = [part.get(_TEXT_KEYS[part["type"]]) or "" for part in content if part.get("type") in _TEXT_KEYS]
    return "\n".join(texts), [part for part in content if part.get("type") not in _TEXT_KEYS]


def as_json(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def _attached(part: Json) -> Attachment:
    kind = str(part.get("type"))
    if kind in _MEDIA:
        return Attachment(kind, "")
    return Attachment(kind, as_json({key: part[key] for key in part if not key.endswith(("id", "_data"))}))
