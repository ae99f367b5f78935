"""LangChain's messages, from `dumpd`, `messages_to_dict`, `model_dump` or a tracer's callback."""

from typing import Any

from checkrein.model.wire import common
from checkrein.model.wire.items import Json

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}
_CALL_BLOCKS = ("tool_call", "invalid_tool_call", "tool_call_chunk", "tool_use", "function_call")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking", "reasoning_content")


def recognises(message: Json) -> bool:
    if "role" not in message:
        has_fields = not message.keys().isdisjoint(("content", "kwargs", "data"))
        return has_fields and _kind(message) in (*_ROLES, "chat", "remove")
    calls = message.get("tool_calls")
    return (
        message["role"] in ("human", "ai")
        or not message.keys().isdisjoint(("additional_kwargs", "invalid_tool_calls"))
        or (isinstance(calls, list) and any(isinstance(call, dict) and "args" in call for call in calls))
    )


def to_openai(message: Json) -> list[Json]:
    kind = _kind(message)
    fields = common.object_of(message.get("kwargs", message.get("data", message)), "A message")
    if kind == "remove":
        return []
    role = str(fields.get("role") or kind)
    role, content = _ROLES.get(role, role), common.content_of({"role": _ROLES.get(role), **fields})
    if role in ("tool", "function"):
        answer = {key: fields.get(key) for key in ("tool_call_id", "name")}
        return [{"role": role, "content": content, "is_error": fields.get("status") == "error", **answer}]
    blocks = common.blocks_of(content)
    said = [block for block in blocks if common.type_of(block) not in (*_CALL_BLOCKS, *_THOUGHTS)]
    return [{"role": role, "content": said, "tool_calls": _calls(fields, blocks)}]


def _kind(message: Json) -> str:
    """`dumpd` names the class, and a chunk's `type` is its class too."""
    path = message.get("id") if message.get("type") == "constructor" else None
    name = path[-1] if isinstance(path, list) and path else message.get("type")
    return str(name).removesuffix("Chunk").removesuffix("Message").lower()


def _calls(fields: Json, blocks: list[Any]) -> list[Json]:
    """A message may hold each call three times: parsed, among its blocks, and as the provider sent it."""
    sent = common.object_of(fields.get("additional_kwargs") or {}, "`additional_kwargs`")
    calls = (
        [*_listed(fields, "tool_calls"), *_listed(fields, "invalid_tool_calls")]
        or [block for block in blocks if common.type_of(block) in _CALL_BLOCKS]
        or _listed(sent, "tool_calls")
        or common.objects_of([*filter(None, [sent.get("function_call")])], "function_call")
    )
    return [call if "function" in call else _call(call) for call in calls]


def _listed(holder: Json, key: str) -> list[Json]:
    return common.objects_of(holder.get(key) or [], key)


def _call(call: Json) -> Json:
    arguments = next((call[key] for key in ("args", "input", "arguments") if key in call), None)
    function = {"name": call.get("name"), "arguments": arguments}
    return {"id": call.get("call_id") or call.get("id"), "function": function}
