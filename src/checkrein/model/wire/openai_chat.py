"""OpenAI Chat Completions, with the `function_call` form that came before `tool_calls`."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any

from checkrein.core.values import as_text
from checkrein.model.wire import base, common
from checkrein.model.wire.editor import DONE
from checkrein.model.wire.items import (
    Call,
    Definition,
    Edit,
    Finish,
    Item,
    Json,
    Request,
    Result,
    Turn,
    Usage,
    WireError,
)
from checkrein.model.wire.openai_chat_editor import Editor, grouped, joined, reasoning_in
from checkrein.model.wire.usage import from_openai

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
_BLOCKS = (
    *common.TEXT_KEYS,
    *["audio_url", "document_url", "file", "image_url", "input_audio", "reference", "thinking", "video_url"],
)
# A stream sends these in pieces. It sends any other text whole, and may repeat it.
_GROWING = ("content", "refusal", "reasoning", "reasoning_content", "text", "summary")


class Collector:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._deltas: list[Json] = []
        self._finish: Finish = "cut"
        self._is_closed = False

    def feed(self, event: Json) -> str:
        self.usage = from_openai(event) or self.usage
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        self._deltas.append(deepcopy(delta) if any(map(_is_nested, delta.values())) else delta.copy())
        if choice.get("finish_reason"):
            self._finish = _FINISHES.get(choice["finish_reason"], "stop")
        # Some servers give no reason. An SDK hides the end marker, but usage on its own comes just before it.
        is_last = event == DONE or bool(event.get("usage"))
        self._is_closed = not event.get("choices") and (self._is_closed or is_last)
        return _text(delta)

    def turn(self) -> Turn:
        answer = _merged(self._deltas)
        answer["tool_calls"] = [*map(joined, grouped(answer.get("tool_calls") or []))]
        return _turn(
            answer, self.usage, "stop" if self._finish == "cut" and self._is_closed else self._finish
        )


class OpenAIChat(base.ServedFormat):
    name, api, path = "openai_chat", "openai", "/chat/completions"
    collector, editor = Collector, Editor
    unseen = """audio cached_content chat_template echo function_call functions logprobs modalities models n
    preset prompt prompt_logprobs return_token_ids top_logprobs previous_response_id conversation"""
    hosted = """compound_custom data_sources documents enable_search mcp_servers plugins search_parameters
    search_settings web_search_options"""
    own = "messages model stream system tools"
    limit_keys = ("max_completion_tokens", "max_tokens")

    def read(self, message: Json) -> list[Item]:
        return list(read_message(message))

    def rewrite(self, message: Json, edit: Edit) -> Json:
        edited: Json = {}
        if message.get("role") in ("tool", "function"):
            result = Result(common.id_of(message, "tool_call_id"), None, common.id_of(message, "name"))
            edited["content"] = common.edit_result(result, common.content_of(message), edit)
        elif "content" in message:
            edited["content"] = common.edit_text(common.role_of(message), message["content"], edit)
        if message.get("role") == "assistant" and "reasoning_details" in message:
            edited["reasoning_details"] = [
                each if _is_signed(each) else common.edit_rest(common.object_of(each, "Reasoning"), {}, edit)
                for each in common.blocks_of(message["reasoning_details"])
            ]
        if message.get("tool_calls"):
            calls = zip(read_calls(message), message["tool_calls"], strict=False)
            edited["tool_calls"] = [_rewrite_call(call, holder, edit) for call, holder in calls]
        if common.is_filled(legacy := message.get("function_call", {})):
            edited["function_call"] = common.edit_call(_call({"function": legacy}), legacy, "arguments", edit)
        return common.edit_rest(message, edited, edit)

    def instructed(self, system: list[Json], instruction: str) -> list[Json]:
        """Some servers refuse a second system message."""
        if not system:
            return super().instructed(system, instruction)
        return [*system[:-1], system[-1] | {"content": common.with_text(system[-1]["content"], instruction)}]

    def unknown(self, message: Json) -> list[str]:
        return [kind for kind in common.types_in(message) if kind not in _BLOCKS]

    def reasoning(self, message: Json) -> list[str]:
        texts: dict[object, str] = {}
        for slot in reasoning_in(message):
            texts[slot.part] = texts.get(slot.part, "") + slot.value
        return [*texts.values()]

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": result.id, "content": result.content} for result in results]

    def body(self, request: Request) -> Json:
        system, conversation = self.split(request)
        sent = self.checked_options(request) | {"model": request.model, "messages": system + conversation}
        functions = (base.write_definition(tool, "parameters") for tool in request.tools)
        sent |= base.with_hosted([{"type": "function", "function": each} for each in functions], request)
        if request.schema is not None:
            named = {"name": "reply", "schema": request.schema}
            sent["response_format"] = {"type": "json_schema", "json_schema": named}
        if request.max_tokens and self.output_limit(request.options) is None:
            sent["max_completion_tokens"] = request.max_tokens
        if request.stream:
            sent |= {"stream": True}
        return self.with_usage(sent)

    def turn(self, response: Json) -> Turn:
        choice = (response.get("choices") or [{}])[0]
        answer = choice.get("message") or {}
        finish = _FINISHES.get(choice.get("finish_reason", ""), "stop") if choice else "cut"
        return _turn(answer, from_openai(response), finish)

    def definition_key(self, tool: Json) -> str:
        return tool.get("type") or "function"

    def with_usage(self, body: Json) -> Json:
        if not body.get("stream"):
            return body
        return body | {"stream_options": {**body.get("stream_options", {}), "include_usage": True}}


FORMAT = OpenAIChat()


def read_message(message: Json) -> Iterator[Item]:
    if message.get("role") in ("tool", "function"):
        id, tool = common.id_of(message, "tool_call_id"), common.id_of(message, "name")
        yield from common.read_result(id, common.content_of(message), tool=tool)
    else:
        role, blocks = common.role_of(message), common.blocks_of(common.content_of(message))
        is_said = role == "assistant"
        yield from common.read_text(
            role, [one for one in blocks if not (is_said and common.type_of(one) == "thinking")]
        )
    yield from read_calls(message)


def read_calls(message: Json) -> Iterator[Call]:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise WireError("`tool_calls` must be a list.")
    for call in calls:
        yield _call(common.object_of(call, "Each of `tool_calls`"))
    if common.is_filled(message.get("function_call")):
        yield _call({"function": message["function_call"]})


def read_definition(tool: Json) -> Definition:
    key = "custom" if tool.get("type") == "custom" else "function"
    return common.read_definition(common.object_of(tool.get(key), f"A tool's `{key}`"), "parameters")


def _turn(answer: Json, usage: Usage | None, finish: Finish) -> Turn:
    text, ids = _text(answer), base.CallIds()
    message: Json = {key: value for key, value in answer.items() if value} | {"role": "assistant"}
    message.setdefault("content", text)
    if calls := answer.get("tool_calls"):
        message["content"] = message["content"] or None
        message["tool_calls"] = [ids.assign(call | joined([call]), "id") for call in calls]
        for call in message["tool_calls"]:
            if call["type"] == "function":
                call["function"]["arguments"] = as_text(call["function"]["arguments"] or "{}")
    messages = [message] if text or calls else []
    # Citations show that the provider has searched, which a model's name alone can turn on.
    items = [
        *FORMAT.read(message),
        *map(common.read_attachment, common.blocks_of(message.get("annotations"))),
    ]
    return base.make_turn(text, items, messages, usage, "filtered" if answer.get("refusal") else finish)


def _merged(deltas: list[Json]) -> Json:
    """What the pieces of a message, or of one of its details, add up to."""
    whole: Json = {}
    for key in dict.fromkeys(key for delta in deltas for key, value in delta.items() if value is not None):
        values = [delta[key] for delta in deltas if delta.get(key) is not None]
        values = [*filter(None, values)] or values
        if any(isinstance(value, list) for value in values):
            blocks = [each for value in values for each in common.blocks_of(value)]
            whole[key] = _merged_blocks(blocks) if key in ("content", "reasoning_details") else blocks
        elif all(isinstance(value, dict) for value in values):
            whole[key] = _merged(values)
        else:
            whole[key] = "".join(values) if key in _GROWING else values[-1]
    return whole


def _merged_blocks(blocks: list[Any]) -> list[Json]:
    pieces = ({"type": "text", "text": each} if isinstance(each, str) else each for each in blocks)
    runs = groupby(pieces, lambda each: (each.get("type"), each.get("index"), each.get("data")))
    return [_merged([*run]) for _, run in runs]


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def _is_signed(detail: object) -> bool:
    return isinstance(detail, dict) and bool(
        detail.get("signature") or common.type_of(detail) == "reasoning.encrypted"
    )


def _text(answer: Json) -> str:
    return common.text_of(common.blocks_of(answer.get("content"))) + (answer.get("refusal") or "")


def _rewrite_call(call: Call, holder: Json, edit: Edit) -> Json:
    kind, key = ("custom", "input") if holder.get("type") == "custom" else ("function", "arguments")
    return common.edit_rest(holder, {kind: common.edit_call(call, holder[kind], key, edit)}, edit)


def _call(call: Json) -> Call:
    id = common.id_of(call, "id")
    if call.get("type") == "custom":
        custom = common.object_of(call.get("custom"), "A tool call's `custom`")
        return Call(id, common.name_of(custom), {"input": custom.get("input")})
    function = common.object_of(call.get("function"), "A tool call's `function`")
    return Call(id, common.name_of(function), function.get("arguments"))
