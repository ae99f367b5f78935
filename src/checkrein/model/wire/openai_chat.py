"""OpenAI Chat Completions, with the `function_call` form that came before `tool_calls`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from checkrein.model.wire import common, editing, requests, turns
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

name = "openai_chat"

OPTIONS = """extra_headers frequency_penalty logit_bias max_completion_tokens max_tokens metadata
parallel_tool_calls presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention
reasoning_effort safety_identifier seed service_tier stop store temperature timeout tool_choice top_p user
verbosity"""
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "filtered"}
# Some compatible servers want their reasoning back with the results of its calls.
_TEXTS = ("content", "refusal", "reasoning_content")


def read(message: Json) -> list[Item]:
    return list(read_message(message))


def read_message(message: Json) -> Iterator[Item]:
    if message.get("role") in ("tool", "function"):
        id, tool = common.id_of(message, "tool_call_id"), common.id_of(message, "name")
        yield from common.returned(id, common.content_of(message), tool=tool)
    else:
        yield from common.said(common.role_of(message), common.content_of(message))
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
    return common.defined(common.object_of(tool.get(key), f"A tool's `{key}`"), "parameters")


def rewrite(message: Json, edit: Edit) -> Json:
    edited: Json = {}
    if message.get("role") in ("tool", "function"):
        result = Result(common.id_of(message, "tool_call_id"), None, common.id_of(message, "name"))
        edited["content"] = editing.returned(result, common.content_of(message), edit)
    elif "content" in message:
        edited["content"] = editing.said(common.role_of(message), message["content"], edit)
    if message.get("tool_calls"):
        calls = zip(read_calls(message), message["tool_calls"], strict=False)
        edited["tool_calls"] = [_rewrite_call(call, holder, edit) for call, holder in calls]
    if (legacy := message.get("function_call")) is not None:
        edited["function_call"] = editing.called(_call({"function": legacy}), legacy, "arguments", edit)
    return editing.rest(message, edited, edit)


def text_message(role: Role, text: str) -> Json:
    return {"role": role, "content": text}


def results(results: Sequence[Result]) -> list[Json]:
    return [{"role": "tool", "tool_call_id": result.id, "content": result.content} for result in results]


def normalize(message: object, *, leading: bool) -> Json:
    return text_message("user", message) if isinstance(message, str) else requests.json_of(message)


def output_limit(options: Mapping[str, Any]) -> int | None:
    return requests.limit(options, "max_completion_tokens", "max_tokens")


def framed(request: Request) -> list[Json]:
    """The conversation between the static instruction and the volatile text."""
    system, conversation = requests.split(request, text_message)
    return system + conversation


def body(request: Request) -> Json:
    sent = requests.options(request, OPTIONS) | {"model": request.model, "messages": framed(request)}
    if request.tools:
        sent["tools"] = [
            {"type": "function", "function": requests.declared(tool, "parameters")} for tool in request.tools
        ]
    if request.schema is not None:
        named = {"name": "reply", "schema": request.schema}
        sent["response_format"] = {"type": "json_schema", "json_schema": named}
    if request.max_tokens and output_limit(request.options) is None:
        sent["max_completion_tokens"] = request.max_tokens
    if request.stream:
        sent |= {"stream": True, "stream_options": {"include_usage": True}}
    return sent


def turn(response: Json) -> Turn:
    choice = (response.get("choices") or [{}])[0]
    answer = choice.get("message") or {}
    finish = _FINISHES.get(choice.get("finish_reason", ""), "stop") if choice else "cut"
    return _turn(answer, _usage(response), finish)


class Collector:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._texts: dict[str, list[str]] = {key: [] for key in _TEXTS}
        self._calls: list[Json] = []
        self._open: dict[int | None, Json] = {}
        self._finish: Finish = "cut"

    def feed(self, event: Json) -> str:
        self.usage = _usage(event) or self.usage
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


collector = Collector


def _turn(answer: Json, usage: Usage | None, finish: Finish) -> Turn:
    text, ids = _text(answer), turns.Ids()
    message: Json = {"role": "assistant", "content": text}
    if answer.get("reasoning_content"):
        message["reasoning_content"] = answer["reasoning_content"]
    if calls := answer.get("tool_calls"):
        message["content"] = text or None
        message["tool_calls"] = [{"type": "function", **ids.given(call, "id")} for call in calls]
    messages = [message] if text or calls else []
    return turns.made(text, read(message), messages, usage, "filtered" if answer.get("refusal") else finish)


def _text(answer: Json) -> str:
    return turns.text_of(common.blocks_of(answer.get("content"))) + (answer.get("refusal") or "")


def _usage(response: Json) -> Usage | None:
    return turns.usage(response.get("usage"), ["prompt_tokens"], ["completion_tokens"])


def _rewrite_call(call: Call, holder: Json, edit: Edit) -> Json:
    kind, key = ("custom", "input") if holder.get("type") == "custom" else ("function", "arguments")
    return editing.rest(holder, {kind: editing.called(call, holder[kind], key, edit)}, edit)


def _call(call: Json) -> Call:
    id = common.id_of(call, "id")
    if call.get("type") == "custom":
        custom = common.object_of(call.get("custom"), "A tool call's `custom`")
        return Call(id, common.name_of(custom), {"input": custom.get("input")})
    function = common.object_of(call.get("function"), "A tool call's `function`")
    return Call(id, common.name_of(function), function.get("arguments"))
