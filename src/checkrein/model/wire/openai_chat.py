"""OpenAI Chat Completions, with the `function_call` form that came before `tool_calls`."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from checkrein.core.values import as_text
from checkrein.model.wire import base, common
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
from checkrein.model.wire.usage import from_openai

_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
# Some compatible servers want their reasoning back with the results of its calls.
_TEXTS = ("content", "refusal", "reasoning_content")
_DONE: Json = {}


class Collector:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._texts: dict[str, list[str]] = {key: [] for key in _TEXTS}
        self._calls: list[Json] = []
        self._open: dict[int | None, Json] = {}
        self._finish: Finish = "cut"

    def feed(self, event: Json) -> str:
        self.usage = from_openai(event) or self.usage
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        for key, pieces in self._texts.items():
            pieces.append(delta.get(key) or "")
        for piece in delta.get("tool_calls") or []:
            self._extend_call(piece)
        if choice.get("finish_reason"):
            self._finish = _FINISHES.get(choice["finish_reason"], "stop")
        return _text(delta)

    def turn(self) -> Turn:
        answer = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return _turn({**answer, "tool_calls": self._calls}, self.usage, self._finish)

    def _extend_call(self, piece: Json) -> None:
        kind, text = ("custom", "input") if piece.get("custom") else ("function", "arguments")
        index, part = piece.get("index"), piece.get(kind) or {}
        call = self._open.get(index)
        # Some compatible servers give every call the same index, or none.
        if call is None or (part.get("name") and piece.get("id") not in (None, "", call.get("id"))):
            call = {key: value for key, value in piece.items() if key != "index"}
            call[kind] = {"name": "", text: ""}
            self._open[index] = call
            self._calls.append(call)
        if part or kind in call:
            call[kind]["name"] = call[kind]["name"] or part.get("name")
            call[kind][text] += part.get(text) or ""


class Writer(base.Writer):
    COPIED = ("id", "created", "model", "service_tier", "system_fingerprint", "usage", "finish_reason")

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._message: Json = {"role": "assistant", "content": None, "refusal": None}
        self._pieces: list[str] = []

    @classmethod
    def of(cls, usage: Usage | None, *, has_calls: bool) -> "Writer":
        """For a reply that no provider wrote."""
        writer = cls({"stream_options": {"include_usage": True}})
        counts = usage and {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
        writer.copy({"usage": counts, "finish_reason": "tool_calls" if has_calls else "stop"})
        return writer

    def encode(self, event: Json) -> bytes:
        return b"data: %s\n\n" % (base.END_OF_STREAM.encode() if event is _DONE else orjson.dumps(event))

    def observe(self, event: Json) -> None:
        self.copy(event)
        self.copy({"finish_reason": (event.get("choices") or [{}])[0].get("finish_reason")})

    def find_reasoning(self, messages: list[Json]) -> list[tuple[Json, str]]:
        texts = filter(None, (message.get("reasoning_content") for message in messages))
        return [({"reasoning_content": text}, text) for text in texts]

    def start(self) -> Iterator[Json]:
        yield self._chunk({"role": "assistant", "content": ""})

    def reasoning(self, block: Json) -> Iterator[Json]:
        self._message |= block
        yield self._chunk(block)

    def text(self, piece: str) -> Iterator[Json]:
        self._pieces.append(piece)
        yield self._chunk({"content": piece})

    def call(self, call: Call) -> Iterator[Json]:
        customs = (
            tool["custom"]["name"] for tool in self.request.get("tools", ()) if tool.get("type") == "custom"
        )
        kind = "custom" if isinstance(call.arguments, dict) and call.tool in customs else "function"
        calls = self._message.setdefault("tool_calls", [])
        calls.append({"id": call.id, "type": kind, kind: write_call(call, is_custom=kind == "custom")})
        yield self._chunk({"tool_calls": [{"index": len(calls) - 1, **calls[-1]}]})

    def arguments(self, index: int, piece: str) -> Json:
        """An event that continues the arguments of a call."""
        return self._chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})

    def end(self, extra: Json) -> Iterator[Json]:
        self._extra = extra
        if self.metadata.get("finish_reason") == "tool_calls" and "tool_calls" not in self._message:
            self.metadata["finish_reason"] = "stop"  # every call was withheld
        yield self._chunk({}, self.metadata.get("finish_reason", "stop")) | extra
        if self.request.get("stream_options", {}).get("include_usage"):
            yield self._chunk({}) | {"choices": [], "usage": self.metadata.get("usage")}
        yield _DONE

    def whole(self) -> Json:
        message = self._message | {"content": "".join(self._pieces) or None}
        choice = {"index": 0, "message": message, "finish_reason": self.metadata.get("finish_reason", "stop")}
        usage = self.metadata.get("usage")
        return self._head("chat.completion") | {"choices": [choice], "usage": usage, **self._extra}

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return self._head("chat.completion.chunk") | {"choices": [choice]}

    def _head(self, kind: str) -> Json:
        head = {key: value for key, value in self.metadata.items() if key not in ("usage", "finish_reason")}
        return head | {"object": kind}


class OpenAIChat(base.ServedFormat):
    name, api, path = "openai_chat", "openai", "/chat/completions"
    collector, writer = Collector, Writer
    options = """extra_headers frequency_penalty logit_bias max_completion_tokens max_tokens metadata
    parallel_tool_calls presence_penalty prompt_cache_key prompt_cache_options
    prompt_cache_retention reasoning_effort safety_identifier seed service_tier stop store
    temperature timeout tool_choice top_p user verbosity"""
    gateway_options = "response_format stream_options"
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
        if message.get("tool_calls"):
            calls = zip(read_calls(message), message["tool_calls"], strict=False)
            edited["tool_calls"] = [_rewrite_call(call, holder, edit) for call, holder in calls]
        if (legacy := message.get("function_call")) is not None:
            edited["function_call"] = common.edit_call(_call({"function": legacy}), legacy, "arguments", edit)
        return common.edit_rest(message, edited, edit)

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": result.id, "content": result.content} for result in results]

    def body(self, request: Request) -> Json:
        system, conversation = self.split(request)
        sent = self.checked_options(request) | {"model": request.model, "messages": system + conversation}
        if request.tools:
            sent["tools"] = [
                {"type": "function", "function": base.write_definition(tool, "parameters")}
                for tool in request.tools
            ]
        if request.schema is not None:
            named = {"name": "reply", "schema": request.schema}
            sent["response_format"] = {"type": "json_schema", "json_schema": named}
        if request.max_tokens and self.output_limit(request.options) is None:
            sent["max_completion_tokens"] = request.max_tokens
        if request.stream:
            sent |= {"stream": True, "stream_options": {"include_usage": True}}
        return sent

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


def write_call(call: Call, *, is_custom: bool) -> dict[str, Any]:
    """A call's name and arguments, as both of OpenAI's formats have them."""
    if is_custom:
        return {"name": call.tool, "input": call.arguments.get("input")}
    return {"name": call.tool, "arguments": as_text(call.arguments)}


def read_message(message: Json) -> Iterator[Item]:
    if message.get("role") in ("tool", "function"):
        id, tool = common.id_of(message, "tool_call_id"), common.id_of(message, "name")
        yield from common.read_result(id, common.content_of(message), tool=tool)
    else:
        yield from common.read_text(common.role_of(message), common.content_of(message))
    yield from read_calls(message)


def read_calls(message: Json) -> Iterator[Call]:
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list):
        raise WireError("`tool_calls` must be a list.")
    for call in calls:
        yield _call(common.object_of(call, "Each of `tool_calls`"))
    if message.get("function_call") is not None:
        yield _call({"function": message["function_call"]})


def read_definition(tool: Json) -> Definition:
    key = "custom" if tool.get("type") == "custom" else "function"
    return common.read_definition(common.object_of(tool.get(key), f"A tool's `{key}`"), "parameters")


def _turn(answer: Json, usage: Usage | None, finish: Finish) -> Turn:
    text, ids = _text(answer), base.CallIds()
    message: Json = {"role": "assistant", "content": text}
    if answer.get("reasoning_content"):
        message["reasoning_content"] = answer["reasoning_content"]
    if calls := answer.get("tool_calls"):
        message["content"] = text or None
        message["tool_calls"] = [{"type": "function", **ids.assign(call, "id")} for call in calls]
    messages = [message] if text or calls else []
    return base.make_turn(
        text, FORMAT.read(message), messages, usage, "filtered" if answer.get("refusal") else finish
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
