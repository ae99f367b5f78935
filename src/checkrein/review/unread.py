"""Finds the calls and messages of a log that its reader would pass over, so that a replay cannot miss them."""

import re
from collections.abc import Collection, Iterable

from checkrein.model.wire import common
from checkrein.model.wire.items import Attachment, Item, Json

_CALLS_KEY = re.compile(
    r"(?:invalid_?)?(?:tool|function)_?(?:calls?|uses?|invocations?)|calls", re.IGNORECASE
)
# Media, and the work of tools that the provider hosts. Neither is a call to one of the application's tools.
_CONTEXT = re.compile(
    r"(?:input_|output_)?(?:image|audio|video|file|document)(?:_url|_data)?|inline_data|\w+_metadata"
    r"|search_result|container_upload|compaction|thought|thinking|reasoning|media_resolution"
    r"|(?:server|mcp)_tool_use|\w+_tool_result|executable_code|code_execution_result"
    r"|(?:web_search|file_search|code_interpreter|image_generation|mcp|tool_search)_call|tool_search_output"
    r"|mcp_list_tools|mcp_approval_(?:request|response)"
)


def unknown_block(message: Json, items: Iterable[Item]) -> str | None:
    """The type of a block that was not understood. Inside a tool's result, any block is just data."""
    unknown = [one.type for one in items if isinstance(one, Attachment) and not _CONTEXT.fullmatch(one.type)]
    return next((kind for kind in unknown if kind in _own_types(message)), None)


def _own_types(message: Json) -> set[str]:
    if message.get("role") in ("tool", "function"):
        return set()
    if _is_item(message):
        return {str(message.get("type"))}
    if _has_parts(message):
        keys = [key for part in message["parts"] or () if isinstance(part, dict) for key in part]
        return {*keys, *(re.sub("(?=[A-Z])", "_", key).lower() for key in keys)}
    blocks = common.blocks_of(message.get("content"))
    return {common.type_of(block) or "untyped" for block in blocks if not isinstance(block, str)}


def keys_read(message: Json) -> Collection[str]:
    """The keys of a message whose contents are accounted for."""
    if _has_parts(message):
        return ("parts",)
    return message.keys() if _is_item(message) else ("content", "tool_calls", "function_call")


def _is_item(message: Json) -> bool:
    return "role" not in message and common.type_of(message) not in (None, "message")


def _has_parts(message: Json) -> bool:
    return "parts" in message and "content" not in message


def holds_calls_or_messages(value: object) -> bool:
    pending = [value]
    for item in pending:
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            is_message = "role" in item and not item.keys().isdisjoint(("content", "parts"))
            has_calls = any(
                _CALLS_KEY.fullmatch(key) and isinstance(inner, dict | list) and inner
                for key, inner in item.items()
            )
            if is_message or has_calls or common.type_of(item) in ("tool_use", "function_call"):
                return True
            pending += item.values()
    return False
