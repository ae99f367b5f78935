"""Anthropic Messages. Tool results travel in user messages, and are never the user's words."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from checkrein.model.wire import common, editing, openai_chat, requests, turns
from checkrein.model.wire.items import (
    Call,
    Definition,
    Edit,
    Finish,
    Item,
    Json,
    Request,
    Result,
    Role,
    Turn,
    Usage,
    WireError,
)

name = "anthropic"
text_message = openai_chat.text_message

OPTIONS = """cache_control extra_headers inference_geo max_tokens metadata service_tier speed stop_sequences
temperature thinking timeout tool_choice top_k top_p"""
_DEFAULT_MAX_TOKENS = 4096  # the API requires a limit
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
}
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def recognises(message: Json) -> bool:
    """Whether a message has a block that only this format has. Any other reads the same in every format."""
    return message.get("role") in ("user", "assistant") and any(
        common.type_of(block) in _OWN_BLOCKS for block in common.blocks_of(message.get("content"))
    )


def read_message(message: Json) -> Iterator[Item]:
    blocks = common.blocks_of(common.content_of(message))
    for block in blocks:
        if common.type_of(block) == "tool_result":
            id = common.id_of(block, "tool_use_id")
            yield from common.returned(id, block.get("content"), failed=bool(block.get("is_error")))
    rest = [block for block in blocks if common.type_of(block) not in _OWN_BLOCKS]
    yield from common.said(common.role_of(message), rest)
    for block in blocks:
        if common.type_of(block) == "tool_use":
            yield Call(common.id_of(block, "id"), common.name_of(block), block.get("input"))


def read_definition(tool: Json) -> Definition:
    return common.defined(tool, "input_schema")


def read(message: Json) -> list[Item]:
    return list(read_message(message))


def rewrite(message: Json, edit: Edit) -> Json:
    role, content = common.role_of(message), common.content_of(message)
    if isinstance(content, str | None):
        return editing.rest(message, {"content": editing.said(role, content, edit)}, edit)
    blocks = [_rewrite_block(role, block, edit) for block in common.blocks_of(content)]
    return editing.rest(message, {"content": blocks}, edit)


def results(results: Sequence[Result]) -> list[Json]:
    blocks = [
        {"type": "tool_result", "tool_use_id": each.id, "content": each.content, "is_error": each.failed}
        for each in results
    ]
    return [{"role": "user", "content": blocks}] if blocks else []


def normalize(message: object, *, leading: bool) -> Json:
    fields = openai_chat.normalize(message, leading=leading)
    if fields.get("tool_calls") or fields.get("role") in ("tool", "function"):
        raise WireError("The message is in OpenAI's format, and the client is Anthropic's.")
    role = requests.placed(common.role_of(fields), leading=leading)
    return {"role": role, "content": common.content_of(fields)}


def output_limit(options: Mapping[str, Any]) -> int | None:
    return requests.limit(options, "max_tokens")


def body(request: Request) -> Json:
    # The API's own schema mode rejects common keywords, such as `minimum`, and any open object.
    system, conversation = requests.split(requests.schema_in_words(request), text_message)
    sent: Json = requests.options(request, OPTIONS) | {"model": request.model, "messages": conversation}
    sent["max_tokens"] = output_limit(request.options) or request.max_tokens or _DEFAULT_MAX_TOKENS
    if request.tools:
        sent["tools"] = [requests.declared(tool, "input_schema") for tool in request.tools]
    if blocks := [block for message in system for block in common.blocks_of(message["content"]) if block]:
        sent["system"] = [
            {"type": "text", "text": each} if isinstance(each, str) else each for each in blocks
        ]
    # Tools come before the system prompt in the cache, so one mark covers both.
    prefix: list[Json] = sent.get("system") or sent.get("tools", [])
    if prefix:
        prefix[-1] = {"cache_control": {"type": "ephemeral"}, **prefix[-1]}
    if request.stream:
        sent["stream"] = True
    return sent


def turn(response: Json) -> Turn:
    ids = turns.Ids()
    blocks = [
        ids.given(block, "id") if block.get("type") == "tool_use" else block
        for block in response.get("content") or []
        if block.get("type") != "text" or block.get("text")
    ]
    # The API can write a text block of only white space, but does not take one back.
    kept = [_sendable(block) for block in blocks if block.get("type") != "text" or block["text"].strip()]
    messages = [{"role": "assistant", "content": kept}] if kept else []
    items = read({"role": "assistant", "content": blocks})
    finish = _FINISHES.get(response.get("stop_reason", ""), "stop")
    return turns.made(turns.text_of(blocks), items, messages, _usage(response.get("usage")), finish)


class Collector:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}
        self._ending: Json = {}
        self._ended = False

    @property
    def usage(self) -> Usage | None:
        return _usage(self._counts)

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._counts |= event["message"].get("usage") or {}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return turns.text_of([event["content_block"]])
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "message_delta":
                self._counts |= event.get("usage") or {}
                self._ending |= event["delta"]
            case "message_stop":
                self._ended = True
        return ""

    def turn(self) -> Turn:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, key), pieces in self._pieces.items():
            if key == "partial_json":
                blocks[index]["input"] = _parsed("".join(pieces))
            else:
                blocks[index][key] = blocks[index].get(key, "") + "".join(pieces)
        whole = turn({**self._ending, "content": list(blocks.values()), "usage": self._counts})
        return whole if self._ended else replace(whole, usage=None, finish="cut")

    def _extend(self, index: int, delta: Json) -> str:
        for key in ("text", "thinking", "signature", "partial_json"):
            if delta.get(key):
                self._pieces[index, key].append(delta[key])
        if "citation" in delta:
            block = self._blocks[index]
            self._blocks[index] = {**block, "citations": [*block.get("citations", []), delta["citation"]]}
        return str(delta.get("text") or "")


collector = Collector


def _rewrite_block(role: Role, block: Any, edit: Edit) -> Any:
    match common.type_of(block):
        case "thinking" if role == "assistant" and block.get("signature"):
            return block
        case "redacted_thinking" if role == "assistant":
            return block
        case "tool_use":
            call = Call(common.id_of(block, "id"), common.name_of(block), block.get("input"))
            return editing.called(call, block, "input", edit)
        case "tool_result" if "content" in block:
            result = Result(common.id_of(block, "tool_use_id"), None, failed=bool(block.get("is_error")))
            return editing.rest(block, {"content": editing.returned(result, block["content"], edit)}, edit)
        case _:
            return editing.said(role, block, edit)


def _parsed(arguments: str) -> Any:
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    return value if isinstance(value, dict) else arguments


def _sendable(block: Json) -> Json:
    """The API takes back only an object as a call's input."""
    if block.get("type") == "tool_use" and not isinstance(block.get("input"), dict):
        return {**block, "input": {"INVALID_JSON": block.get("input")}}
    return block


def _usage(counts: Json | None) -> Usage | None:
    return turns.usage(counts, _INPUT_TOKENS, ["output_tokens"])
