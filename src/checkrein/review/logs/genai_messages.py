"""Messages in OpenTelemetry's GenAI conventions: a role and typed parts."""

from collections.abc import Iterator

from checkrein.model.wire import common
from checkrein.model.wire.items import Json, WireError
from checkrein.review.logs import unread

_MEDIA = ("blob", "uri", "binary", "image-url", "audio-url", "video-url", "document-url")
_CALL = ("tool_call", "tool_call_response")


def recognises(message: Json) -> bool:
    parts = message.get("parts")
    return "content" not in message and isinstance(parts, list) and any(map(common.type_of, parts))


def to_openai(message: Json) -> list[Json]:
    parts = common.objects_of(message["parts"], "parts")
    own = [part for part in parts if not part.get("builtin")]
    results = [_result(part) for part in own if part.get("type") == "tool_call_response"]
    calls = [
        {"id": part.get("id"), "function": {"name": part.get("name"), "arguments": part.get("arguments")}}
        for part in own
        if part.get("type") == "tool_call"
    ]
    blocks = [block for part in parts for block in _blocks(part)]
    if not (blocks or calls):
        return results
    role = "assistant" if message.get("role") == "model" else message.get("role")
    return [*results, {"role": role, "content": blocks, "tool_calls": calls}]


def _result(part: Json) -> Json:
    content = part.get("response", part.get("result"))
    return {"role": "tool", "tool_call_id": part.get("id"), "name": part.get("name"), "content": content}


def _blocks(part: Json) -> Iterator[Json]:
    kind = part.get("type")
    if kind == "text":
        if part.keys().isdisjoint(("content", "text")):
            raise WireError(f"The message was recorded without its content. {unread.CAPTURE}")
        yield {"type": "text", "text": part.get("content", part.get("text"))}
    elif kind in _MEDIA:
        yield part | {"type": "file"}
    elif kind == "server_tool_call_response" or (kind in _CALL and part.get("builtin")):
        yield part | {"type": "server_tool_call" if kind == "tool_call" else "server_tool_result"}
    elif kind not in (*_CALL, "reasoning", "thinking"):
        yield part
