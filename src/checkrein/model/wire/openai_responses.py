"""OpenAI Responses. Its messages read as in Chat Completions; calls and results are items of their own."""

import secrets
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import orjson

from checkrein.model.wire import base, common, openai_chat
from checkrein.model.wire.items import (
    Attachment,
    Call,
    Definition,
    Edit,
    Finish,
    Item,
    Json,
    Message,
    Request,
    Result,
    Turn,
    Usage,
)
from checkrein.model.wire.usage import from_openai

_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_MEDIA = {"input_image", "input_file", "input_audio", "image_generation_call", "compaction"}
# The client's own settings, which a response repeats.
_ECHOED: Json = {
    "instructions": None,
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": None,
}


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
                self._whole, self.usage = FORMAT.turn(event["response"]), from_openai(event["response"])
                return "" if any(self._pieces) else self._whole.text
            case "response.failed":
                self.usage = from_openai(event["response"])
        return ""

    def turn(self) -> Turn:
        text = "".join(self._pieces)
        return self._whole or base.make_turn(
            text, [], [FORMAT.text_message("assistant", text)] if text else [], None, "cut"
        )


class Writer(base.Writer):
    COPIED = ("id", "created_at", "model", "status", "incomplete_details", "service_tier", "usage")

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._sequence = count()
        self._reasoning: dict[str, Json] = {}
        self._output: list[Json] = []
        self._pieces: list[str] = []

    def error(self, body: Json) -> Json:
        fault = body["error"]
        return self._event("error", **{key: fault[key] for key in ("code", "message", "param")}, error=fault)

    def observe(self, event: Json) -> None:
        answer = event if "output" in event else event.get("response") or {}
        self.copy(answer)
        for item in [event["item"]] if "item" in event else answer.get("output") or ():
            if item["type"] == "reasoning":
                self._reasoning[item["id"]] = item
            else:  # the provider takes reasoning back only beside the item that followed it
                self.metadata.setdefault("ids", {}).setdefault(
                    item.get("call_id") or item["type"], item.get("id")
                )

    def find_reasoning(self, messages: list[Json]) -> list[tuple[Json, str]]:
        found = []
        for item in self._reasoning.values():
            texts = [part["text"] for part in item.get("summary") or ()]
            kept = {key: item[key] for key in ("type", "id", "encrypted_content") if item.get(key)}
            summary = [{"type": "summary_text", "text": text} for text in texts]
            found.append((kept | {"summary": summary}, "\n".join(texts)))
        return found

    def start(self) -> Iterator[Json]:
        response = self.whole() | {"status": "in_progress", "usage": None, "incomplete_details": None}
        yield self._event("response.created", response=response)
        yield self._event("response.in_progress", response=response)

    def reasoning(self, block: Json) -> Iterator[Json]:
        yield from self._added(block, {})
        yield self._done()

    def text(self, piece: str) -> Iterator[Json]:
        if not self._pieces:
            item = {
                "type": "message",
                "id": self._id("message", "msg"),
                "role": "assistant",
                "status": "completed",
            }
            yield from self._added(item, {"content": [], "status": "in_progress"})
            yield self._within("content_part.added", content_index=0, part=_part(""))
        self._pieces.append(piece)
        yield self._within("output_text.delta", content_index=0, delta=piece, logprobs=[])

    def call(self, call: Call) -> Iterator[Json]:
        customs = (tool["name"] for tool in self.request.get("tools", ()) if tool.get("type") == "custom")
        is_custom = isinstance(call.arguments, dict) and call.tool in customs
        kind, key = ("custom_tool_call", "input") if is_custom else ("function_call", "arguments")
        item = {"type": kind, "id": self._id(str(call.id), "fc"), "call_id": call.id, "status": "completed"}
        item |= openai_chat.write_call(call, is_custom=is_custom)
        yield from self._added(item, {key: "", "status": "in_progress"})
        yield self._within(f"{kind}_{key}.delta", delta=item[key])
        yield self._within(f"{kind}_{key}.done", name=call.tool, **{key: item[key]})
        yield self._done()

    def end(self, extra: Json) -> Iterator[Json]:
        self._extra = extra
        yield from self._close_text()
        response = self.whole()
        ending = "incomplete" if response["status"] == "incomplete" else "completed"
        yield self._event(f"response.{ending}", response=response)

    def whole(self) -> Json:
        echoed = {key: self.request.get(key, default) for key, default in _ECHOED.items()}
        metadata = {key: value for key, value in self.metadata.items() if key != "ids"}
        return {
            "object": "response",
            "status": "completed",
            **echoed,
            **metadata,
            "output": [*self._output],
        } | self._extra

    def _added(self, item: Json, emptied: Json) -> Iterator[Json]:
        yield from self._close_text()
        self._output.append(item)
        yield self._event(
            "response.output_item.added", output_index=len(self._output) - 1, item=item | emptied
        )

    def _close_text(self) -> Iterator[Json]:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            self._output[-1]["content"] = [_part(text)]
            yield self._within("output_text.done", content_index=0, text=text, logprobs=[])
            yield self._within("content_part.done", content_index=0, part=_part(text))
            yield self._done()

    def _done(self) -> Json:
        return self._event(
            "response.output_item.done", output_index=len(self._output) - 1, item=self._output[-1]
        )

    def _within(self, kind: str, **fields: object) -> Json:
        at = {"output_index": len(self._output) - 1, "item_id": self._output[-1]["id"]}
        return self._event(f"response.{kind}", **at, **fields)

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": kind, "sequence_number": next(self._sequence), **fields}

    def _id(self, of: str, prefix: str) -> str:
        return self.metadata.get("ids", {}).get(of) or f"{prefix}_{secrets.token_hex(12)}"


class OpenAIResponses(base.ServedFormat):
    name, api, path = "openai_responses", "openai", "/responses"
    collector, writer = Collector, Writer
    options = """extra_headers include max_output_tokens metadata parallel_tool_calls prompt_cache_key
    prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier
    store temperature timeout tool_choice top_p truncation user"""
    gateway_options = "text stream_options"
    limit_keys = ("max_output_tokens",)
    messages_key, system_key = "input", "instructions"

    def read(self, message: Json) -> list[Item]:
        return list(read_item(message)) if recognises(message) else openai_chat.FORMAT.read(message)

    def rewrite(self, message: Json, edit: Edit) -> Json:
        if not recognises(message):
            return openai_chat.FORMAT.rewrite(message, edit)
        if message["type"] == "reasoning" and message.get("encrypted_content"):
            return dict(message)
        match next(read_item(message), None):
            case Call() as call:
                return common.edit_call(call, message, _ARGUMENTS[message["type"]], edit)
            case Result() as result:
                return common.edit_rest(
                    message, {"output": common.edit_result(result, message.get("output"), edit)}, edit
                )
            case _:
                return common.edit_rest(message, {}, edit)

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": each.id, "output": each.content} for each in results
        ]

    def body(self, request: Request) -> Json:
        system, conversation = self.split(request)
        sent = self.checked_options(request) | {"model": request.model, "input": system + conversation}
        # Strict mode, the default here, would make every optional argument required.
        if request.tools:
            sent["tools"] = [
                {"type": "function", "strict": False, **base.write_definition(tool, "parameters")}
                for tool in request.tools
            ]
        if request.schema is not None:
            sent["text"] = {
                "format": {"type": "json_schema", "name": "reply", "schema": request.schema, "strict": False}
            }
        if limit := self.output_limit(request.options) or request.max_tokens:
            sent["max_output_tokens"] = limit
        if request.stream:
            sent["stream"] = True
        return sent

    def turn(self, response: Json) -> Turn:
        ids = base.CallIds()
        output = [
            ids.assign(item, "call_id") if item.get("type") in _ARGUMENTS else item
            for item in response.get("output") or []
        ]
        blocks = [
            block for item in output if item.get("type") == "message" for block in item.get("content") or []
        ]
        finish = "filtered" if "refusal" in map(common.type_of, blocks) else _finish(response)
        items = [each for item in output for each in self.read(item)]
        return base.make_turn(common.text_of(blocks), items, output, from_openai(response), finish)

    def messages(self, body: Json) -> object:
        given = body.get("input")
        return [self.text_message("user", given)] if isinstance(given, str) else given


FORMAT = OpenAIResponses()


def recognises(item: Json) -> bool:
    """Whether this is an item other than a message."""
    return "role" not in item and common.type_of(item) not in (None, "message")


def read_item(item: Json) -> Iterator[Item]:
    id = common.id_of(item, "call_id")
    match item["type"]:
        case "function_call":
            yield Call(id, common.name_of(item), item.get("arguments"))
        case "custom_tool_call":
            yield Call(id, common.name_of(item), {"input": item.get("input")})
        case "function_call_output" | "custom_tool_call_output":
            yield from common.read_result(id, item.get("output"))
        case "reasoning":
            return
        case _:
            yield common.read_attachment(item)


def read_definition(tool: Json) -> Definition | None:
    """None for a tool that the provider hosts, which has no name."""
    return None if "type" in tool and "name" not in tool else common.read_definition(tool, "parameters")


def call_of(entry: Json) -> Call:
    name, space = entry.get("name", ""), entry.get("namespace")
    tool = f"{space}.{name}" if space and space != name else name
    return Call(entry.get("call_id"), tool, entry.get("arguments") or "{}")


def read_parts(entry: Json) -> list[Item]:
    """For `write_parts`: the entry's text or call, even if empty, and then one item for each other part."""
    kind = entry.get("type") or "message"
    if kind == "function_call":
        return [call_of(entry)]
    if kind == "function_call_output":
        text, others = split_text(entry.get("output"))
        return [Result(entry.get("call_id"), text), *map(_attachment, others)]
    if kind == "message" and entry.get("role") in common.ROLES:
        text, others = split_text(entry.get("content"))
        return [Message(common.ROLES[entry["role"]], text), *map(_attachment, others)]
    if kind == "reasoning" and not (entry.get("summary") or entry.get("content")):
        return []
    return [_attachment(entry)]


def write_parts(entry: Json, items: list[Item], values: Iterator[Any]) -> Json | None:
    """The entry as the model gets it. Only text can be rewritten, so any other part that must change is left out."""
    if not items:
        return entry
    first, value = items[0], next(values)
    if isinstance(first, Call):
        return entry if value == first.arguments else entry | {"arguments": as_json(value)}
    if isinstance(first, Attachment):
        return entry if value == first.text else None
    key, text = ("output", first.content) if isinstance(first, Result) else ("content", first.text)
    is_kept = [next(values) == getattr(item, "text", None) for item in items[1:]]
    if value == text and all(is_kept):
        return entry
    if not isinstance(entry[key], list):
        return entry | {key: value}
    part: Json = {"type": "input_text", "text": value}
    if entry.get("role") == "assistant":
        part |= {"type": "output_text", "annotations": []}
    others = [other for other, kept in zip(split_text(entry[key])[1], is_kept, strict=True) if kept]
    return entry | {key: [part, *others]}


def split_text(content: Any) -> tuple[str, list[Json]]:
    """All the text of a message or a result, and its other parts."""
    if not isinstance(content, list):
        return as_json(content or ""), []
    texts = [
        part.get(common.TEXT_KEYS[part["type"]]) or ""
        for part in content
        if part.get("type") in common.TEXT_KEYS
    ]
    return "\n".join(texts), [part for part in content if part.get("type") not in common.TEXT_KEYS]


def as_json(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def _attachment(part: Json) -> Attachment:
    kind = str(part.get("type"))
    if kind in _MEDIA:
        return Attachment(kind, "")
    return Attachment(kind, as_json({key: part[key] for key in part if not key.endswith(("id", "_data"))}))


def _finish(response: Json) -> Finish:
    if response.get("status") == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        return "filtered" if reason == "content_filter" else "length"
    return "stop" if response.get("status", "completed") == "completed" else "cut"


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
