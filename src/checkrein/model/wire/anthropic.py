"""Anthropic Messages. Tool results travel in user messages, and are never the user's words."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from checkrein.core.values import as_text
from checkrein.model.wire import base, common
from checkrein.model.wire.anthropic_editor import Editor, is_known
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
from checkrein.model.wire.usage import from_anthropic

_DEFAULT_MAX_TOKENS = 4096  # the API requires a limit
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
}
_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")


class Collector:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}
        self._ending: Json = {}
        self._ended = False

    @property
    def usage(self) -> Usage | None:
        return from_anthropic(self._counts)

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._counts |= event["message"].get("usage") or {}
                blocks = deepcopy(event["message"].get("content") or [])
                self._blocks |= dict(enumerate(blocks, -len(blocks)))
                self._ending["stop_reason"] = event["message"].get("stop_reason")
                return common.text_of(blocks)
            case "content_block_start":
                self._blocks[event["index"]] = deepcopy(event["content_block"])
                return common.text_of([event["content_block"]])
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "message_delta":
                self._counts |= {
                    key: count for key, count in (event.get("usage") or {}).items() if count is not None
                }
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
                blocks[index][key] = (blocks[index].get(key) or "") + "".join(pieces)
        whole = FORMAT.turn({**self._ending, "content": list(blocks.values()), "usage": self._counts})
        return whole if self._ended else replace(whole, usage=None, finish="cut")

    def _extend(self, index: int, delta: Json) -> str:
        for key in ("text", "thinking", "signature", "partial_json", "content"):
            if delta.get(key):
                self._pieces[index, key].append(delta[key])
        if "citation" in delta:
            block = self._blocks[index]
            self._blocks[index] = {**block, "citations": [*(block.get("citations") or ()), delta["citation"]]}
        return str(delta.get("text") or "")


class Anthropic(base.ServedFormat):
    name, api, path = "anthropic", "anthropic", "/v1/messages"
    collector, editor = Collector, Editor
    unseen = "fallbacks logprobs n previous_response_id thread"
    hosted = "mcp_servers"
    own = "messages model stream system tools"
    limit_keys = ("max_tokens",)
    system_key, schema_key, key_header = "system", "input_schema", "X-Api-Key"

    def read(self, message: Json) -> list[Item]:
        return list(read_message(message))

    def rewrite(self, message: Json, edit: Edit) -> Json:
        role, content = common.role_of(message), common.content_of(message)
        if isinstance(content, str | None):
            return common.edit_rest(message, {"content": common.edit_text(role, content, edit)}, edit)
        blocks = [_rewrite_block(role, block, edit) for block in common.blocks_of(content)]
        return common.edit_rest(message, {"content": blocks}, edit)

    def tools_in(self, message: Json) -> list[Json]:
        blocks = [one for one in common.blocks_of(message.get("content")) if isinstance(one, dict)]
        blocks += [change for one in blocks for change in common.blocks_of(one.get("tool_changes"))]
        added = [
            common.object_of(one.get("tool"), "`tool`")
            for one in blocks
            if common.type_of(one) == "tool_addition"
        ]
        return [common.object_of(one["definition"], "`definition`") for one in added if "definition" in one]

    def unknown(self, message: Json) -> list[str]:
        return [kind for kind in common.types_in(message) if not is_known(kind)]

    def reasoning(self, message: Json) -> list[str]:
        blocks = common.blocks_of(message.get("content"))
        return [as_text(one.get("thinking") or "") for one in blocks if common.type_of(one) == "thinking"]

    def results(self, results: Sequence[Result]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": each.id, "content": each.content, "is_error": each.failed}
            for each in results
        ]
        return [{"role": "user", "content": blocks}] if blocks else []

    def normalize(self, message: object, *, leading: bool) -> Json:
        fields = super().normalize(message, leading=leading)
        if fields.get("tool_calls") or fields.get("role") in ("tool", "function"):
            raise WireError("The message is in OpenAI's format, and the client is Anthropic's.")
        role = base.role_in_place(common.role_of(fields), leading=leading)
        return {"role": role, "content": common.content_of(fields)}

    def body(self, request: Request) -> Json:
        # The API's own schema mode rejects common keywords, such as `minimum`, and any open object.
        system, conversation = self.split(base.schema_in_words(request))
        sent: Json = self.checked_options(request) | {"model": request.model, "messages": conversation}
        sent["max_tokens"] = self.output_limit(request.options) or request.max_tokens or _DEFAULT_MAX_TOKENS
        sent |= base.with_hosted(
            [base.write_definition(tool, "input_schema") for tool in request.tools], request
        )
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

    def turn(self, response: Json) -> Turn:
        ids = base.CallIds()
        blocks = [
            ids.assign(block, "id") if block.get("type") == "tool_use" else block
            for block in response.get("content") or []
            if block.get("type") != "text" or block.get("text")
        ]
        # The API can write a text block of only white space, but does not take one back.
        kept = [_sendable(block) for block in blocks if block.get("type") != "text" or block["text"].strip()]
        messages = [{"role": "assistant", "content": kept}] if kept else []
        items = self.read({"role": "assistant", "content": blocks})
        finish = _FINISHES.get(response.get("stop_reason", ""), "stop")
        usage = from_anthropic(response.get("usage"))
        turn = base.make_turn(common.text_of(blocks), items, messages, usage, finish)
        return replace(turn, is_paused=response.get("stop_reason") == "pause_turn")

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        names = [name for name in ("anthropic-version", "anthropic-beta") if name in given]
        passed = {name: given[name] for name in names if given[name].isascii()}
        return super().headers(given) | {"anthropic-version": "2023-06-01"} | passed


FORMAT = Anthropic()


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
            yield from common.read_result(id, block.get("content"), failed=bool(block.get("is_error")))
    rest = [block for block in blocks if common.type_of(block) not in _OWN_BLOCKS]
    yield from common.read_text(common.role_of(message), rest)
    for block in blocks:
        if common.type_of(block) == "tool_use":
            yield Call(common.id_of(block, "id"), common.name_of(block), block.get("input"))


def read_definition(tool: Json) -> Definition:
    return common.read_definition(tool, "input_schema")


def _rewrite_block(role: Role, block: Any, edit: Edit) -> Any:
    match common.type_of(block):
        case "thinking" if role == "assistant" and block.get("signature"):
            return block
        case "redacted_thinking" if role == "assistant":
            return block
        case "tool_use":
            call = Call(common.id_of(block, "id"), common.name_of(block), block.get("input"))
            return common.edit_call(call, block, "input", edit)
        case "tool_result" if "content" in block:
            result = Result(common.id_of(block, "tool_use_id"), None, failed=bool(block.get("is_error")))
            return common.edit_rest(
                block, {"content": common.edit_result(result, block["content"], edit)}, edit
            )
        case _:
            return common.edit_text(role, block, edit)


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
