"""Pydantic AI's messages, from `all_messages_json` or `ModelMessagesTypeAdapter`."""

from collections.abc import Iterator
from typing import Any

from checkrein.model.wire import common
from checkrein.model.wire.items import Json

_SPEAKERS = {"system-prompt": "system", "instruction": "system", "user-prompt": "user", "text": "assistant"}
# The model's thoughts, and the library's notes on how it built the request.
_LEFT_OUT = (
    *("thinking", "instruction-delta", "instruction-digest", "instruction-baseline"),
    *("tool-availability-delta", "capability-load-delta", "model-settings-delta"),
)
_CONTEXT = ("retry-prompt", "retry-feedback", "capability", "speech")
_MEDIA = {"binary": "file", "uploaded-file": "file", "structured-content": "document"}


def recognises(message: Json) -> bool:
    return message.get("kind") in ("request", "response") and "parts" in message


def to_openai(message: Json) -> list[Json]:
    parts = common.objects_of(message["parts"], "parts")
    calls = [_call(part) for part in parts if part.get("part_kind") == "tool-call"]
    opening = [{"role": "system", "content": message["instructions"]}] if message.get("instructions") else []
    closing = [{"role": "assistant", "tool_calls": calls}] if calls else []
    return [*opening, *(one for part in parts for one in _messages(part)), *closing]


def _call(part: Json) -> Json:
    """The library runs a call that has no `args` with none."""
    function = {"name": part.get("tool_name"), "arguments": part.get("args") or {}}
    return {"id": part.get("tool_call_id"), "function": function}


def _messages(part: Json) -> Iterator[Json]:
    kind = str(part.get("part_kind"))
    if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
        yield {
            "role": "tool",
            "tool_call_id": part.get("tool_call_id"),
            "name": part.get("tool_name"),
            "content": part.get("content"),
            "is_error": kind == "retry-prompt" or part.get("outcome", "success") != "success",
        }
    elif kind in _SPEAKERS:
        blocks = [_block(block) for block in common.blocks_of(common.content_of(part))]
        yield {"role": _SPEAKERS[kind], "content": [*filter(None, blocks)]}
    elif kind not in ("tool-call", *_LEFT_OUT):
        yield {"role": "user", "content": [part | {"type": "document" if kind in _CONTEXT else kind}]}


def _block(block: Any) -> Any:
    kind = str(block.get("kind")) if isinstance(block, dict) else None
    if kind is None or kind == "cache-point":
        return None if kind else block
    if kind == "text-content":
        return block.get("content")
    return block | {"type": _MEDIA.get(kind, kind.replace("-", "_"))}
