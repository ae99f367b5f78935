"""OpenAI Responses. Its messages read as in Chat Completions; calls and results are items of their own."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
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
from checkrein.model.wire.openai_responses_editor import (
    ARGUMENTS,
    Editor,
    is_call,
    is_known,
    qualified,
    read_call,
    reasoning_of,
)
from checkrein.model.wire.usage import from_openai

_BLOCKS = (*common.TEXT_KEYS, "input_audio", "input_file", "input_image")
_MEDIA = {"input_image", "input_file", "input_audio", "image_generation_call", "compaction"}


class Collector:
    """The last event holds the whole response. Some servers leave out the items that they have sent."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._pieces: list[str] = []
        self._items: list[Json] = []
        self._whole: Turn | None = None

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._pieces.append(event.get("delta") or "")
                return self._pieces[-1]
            case "response.output_item.done":
                self._items.append(deepcopy(event["item"]))
            case "response.completed" | "response.incomplete":
                output = deepcopy(event["response"].get("output")) or self._items
                response = event["response"] | {"output": output}
                self._whole, self.usage = FORMAT.turn(response), from_openai(response)
                return "" if any(self._pieces) else self._whole.text
            case "response.failed":
                self.usage = from_openai(event["response"])
        return ""

    def turn(self) -> Turn:
        text = "".join(self._pieces)
        return self._whole or base.make_turn(
            text, [], [FORMAT.text_message("assistant", text)] if text else [], None, "cut"
        )


class OpenAIResponses(base.ServedFormat):
    name, api, path = "openai_responses", "openai", "/responses"
    collector, editor = Collector, Editor
    unseen = "background conversation logprobs models n preset previous_response_id prompt top_logprobs"
    hosted = "mcp_servers plugins search_parameters"
    own = "input instructions model stream system tools"
    own_tools = (None, "function", "custom", "namespace", "apply_patch", "local_shell")
    limit_keys = ("max_output_tokens",)
    messages_key, system_key = "input", "instructions"

    def read(self, message: Json) -> list[Item]:
        return list(read_item(message)) if recognises(message) else openai_chat.FORMAT.read(message)

    def rewrite(self, message: Json, edit: Edit) -> Json:
        if not recognises(message):
            return openai_chat.FORMAT.rewrite(message, edit)
        if message["type"] == "additional_tools" or (
            message["type"] == "reasoning" and message.get("encrypted_content")
        ):
            return dict(message)
        match next(read_item(message), None):
            case Call() as call:
                return common.edit_call(call, message, ARGUMENTS[message["type"]], edit)
            case Result() as result if "output" in message:
                return common.edit_rest(
                    message, {"output": common.edit_result(result, message.get("output"), edit)}, edit
                )
            case _:
                return common.edit_rest(message, {}, edit)

    def instructed(self, system: list[Json], instruction: str) -> list[Json]:
        return openai_chat.FORMAT.instructed(system, instruction)

    def unknown(self, message: Json) -> list[str]:
        if recognises(message):
            return [] if is_known(message["type"]) else [message["type"]]
        return [kind for kind in common.types_in(message) if kind not in _BLOCKS]

    def reasoning(self, message: Json) -> list[str]:
        return reasoning_of(message)

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": each.id, "output": each.content} for each in results
        ]

    def body(self, request: Request) -> Json:
        system, conversation = self.split(request)
        sent = self.checked_options(request) | {"model": request.model, "input": system + conversation}
        # Strict mode, the default here, would make every optional argument required.
        functions = (base.write_definition(tool, "parameters") for tool in request.tools)
        sent |= base.with_hosted(
            [{"type": "function", "strict": False, **each} for each in functions], request
        )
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
            ids.assign(item, "call_id") if is_call(item) else item for item in response.get("output") or []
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
    kind = common.type_of(item)
    return kind == "additional_tools" or ("role" not in item and kind not in (None, "message"))


def read_item(item: Json) -> Iterator[Item]:
    id = common.id_of(item, "call_id")
    match item["type"]:
        case _ if is_call(item):
            yield read_call(item)
        case kind if kind.endswith("_output") and is_known(kind) and item.get("execution") != "server":
            failed = item.get("status") == "failed"
            yield from common.read_result(id or common.id_of(item, "id"), item.get("output"), failed=failed)
        case "reasoning" | "additional_tools":
            return
        case _:
            yield common.read_attachment(item)


def read_definition(tool: Json) -> Definition | None:
    """None for a tool that the provider hosts, which has no name."""
    return None if "type" in tool and "name" not in tool else common.read_definition(tool, "parameters")


def call_of(entry: Json) -> Call:
    tool = qualified(entry.get("namespace"), entry.get("name", ""))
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
    return "stop" if response.get("status", "completed") in ("completed", "complete") else "cut"
