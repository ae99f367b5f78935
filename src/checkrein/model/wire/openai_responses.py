"""OpenAI Responses. Its messages read as in Chat Completions; calls and results are items of their own."""

from collections.abc import Iterator, Mapping, Sequence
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
    Turn,
    Usage,
)

name = "openai_responses"
text_message = openai_chat.text_message
normalize = openai_chat.normalize

OPTIONS = """extra_headers include max_output_tokens metadata parallel_tool_calls prompt_cache_key
prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier store temperature
timeout tool_choice top_p truncation user"""
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}


def recognises(item: Json) -> bool:
    """Whether this is an item other than a message."""
    return "role" not in item and common.type_of(item) not in (None, "message")


def read(message: Json) -> list[Item]:
    return list(read_item(message)) if recognises(message) else openai_chat.read(message)


def read_item(item: Json) -> Iterator[Item]:
    id = common.id_of(item, "call_id")
    match item["type"]:
        case "function_call":
            yield Call(id, common.name_of(item), item.get("arguments"))
        case "custom_tool_call":
            yield Call(id, common.name_of(item), {"input": item.get("input")})
        case "function_call_output" | "custom_tool_call_output":
            yield from common.returned(id, item.get("output"))
        case "reasoning":
            return
        case _:
            yield common.attached(item)


def read_definition(tool: Json) -> Definition | None:
    """None for a tool that the provider hosts, which has no name."""
    return None if "type" in tool and "name" not in tool else common.defined(tool, "parameters")


def rewrite(message: Json, edit: Edit) -> Json:
    if not recognises(message):
        return openai_chat.rewrite(message, edit)
    if message["type"] == "reasoning" and message.get("encrypted_content"):
        return dict(message)
    match next(read_item(message), None):
        case Call() as call:
            return editing.called(call, message, _ARGUMENTS[message["type"]], edit)
        case Result() as result:
            return editing.rest(
                message, {"output": editing.returned(result, message.get("output"), edit)}, edit
            )
        case _:
            return editing.rest(message, {}, edit)


def results(results: Sequence[Result]) -> list[Json]:
    return [{"type": "function_call_output", "call_id": each.id, "output": each.content} for each in results]


def output_limit(options: Mapping[str, Any]) -> int | None:
    return requests.limit(options, "max_output_tokens")


def body(request: Request) -> Json:
    sent = requests.options(request, OPTIONS) | {
        "model": request.model,
        "input": openai_chat.framed(request),
    }
    # Strict mode, the default here, would make every optional argument required.
    if request.tools:
        sent["tools"] = [
            {"type": "function", "strict": False, **requests.declared(tool, "parameters")}
            for tool in request.tools
        ]
    if request.schema is not None:
        sent["text"] = {
            "format": {"type": "json_schema", "name": "reply", "schema": request.schema, "strict": False}
        }
    if limit := output_limit(request.options) or request.max_tokens:
        sent["max_output_tokens"] = limit
    if request.stream:
        sent["stream"] = True
    return sent


def turn(response: Json) -> Turn:
    ids = turns.Ids()
    output = [
        ids.given(item, "call_id") if item.get("type") in _ARGUMENTS else item
        for item in response.get("output") or []
    ]
    blocks = [
        block for item in output if item.get("type") == "message" for block in item.get("content") or []
    ]
    finish = "filtered" if "refusal" in map(common.type_of, blocks) else _finish(response)
    items = [each for item in output for each in read(item)]
    return turns.made(turns.text_of(blocks), items, output, _usage(response), finish)


class Collector:
    """The last event holds the whole response. The pieces matter only if it never comes."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._pieces: list[str] = []
        self._whole: Turn | None = None

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._pieces.append(event.get("delta") or "")
                return self._pieces[-1]
            case "response.completed" | "response.incomplete":
                self._whole, self.usage = turn(event["response"]), _usage(event["response"])
                return "" if any(self._pieces) else self._whole.text
            case "response.failed":
                self.usage = _usage(event["response"])
        return ""

    def turn(self) -> Turn:
        text = "".join(self._pieces)
        return self._whole or turns.made(
            text, [], [text_message("assistant", text)] if text else [], None, "cut"
        )


collector = Collector


def _finish(response: Json) -> Finish:
    if response.get("status") == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        return "filtered" if reason == "content_filter" else "length"
    return "stop" if response.get("status", "completed") == "completed" else "cut"


def _usage(response: Json) -> Usage | None:
    return turns.usage(response.get("usage"), ["input_tokens"], ["output_tokens"])
