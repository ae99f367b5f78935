"""Google's `generateContent`, in the SDK's snake case. The REST API's camel case is read too."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.alias_generators import to_snake

from checkrein.model.wire import base, common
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
    Role,
    Turn,
    Usage,
    WireError,
)
from checkrein.model.wire.usage import from_google

_FINISHES: dict[str, Finish] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "MALFORMED_FUNCTION_CALL": "cut",
    "MALFORMED_RESPONSE": "cut",
}
_HOLDERS = ("function_call", "function_response", "inline_data", "file_data")
_WRAPPERS = ("output", "result", "error")


class Collector:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self._parts: list[Json] = []
        self._ids = base.CallIds()
        self._finish: Finish = "cut"

    def feed(self, event: Json) -> str:
        event = _snake(event)
        self.usage = from_google(_snake(event.get("usage_metadata") or {})) or self.usage
        candidate = _snake((event.get("candidates") or [{}])[0])
        if candidate.get("finish_reason"):
            self._finish = _FINISHES.get(candidate["finish_reason"], "filtered")
        if _snake(event.get("prompt_feedback") or {}).get("block_reason"):
            self._finish = "filtered"
        parts = _parts(candidate.get("content") or {})
        for part in parts:
            self._add(part)
        return "".join(map(_text, parts))

    def turn(self) -> Turn:
        message = _content("assistant", [dict(part) for part in self._parts])
        text = "".join(map(_text, self._parts))
        return base.make_turn(
            text, FORMAT.read(message), [message] if self._parts else [], self.usage, self._finish
        )

    def _add(self, part: Json) -> None:
        last = self._parts[-1] if self._parts else {}
        if "function_call" in part:
            call = {"args": {}, **self._ids.assign(part["function_call"], "id")}
            self._parts.append({**part, "function_call": call})
        elif _is_loose_text(part) and _is_loose_text(last) and part.get("thought") == last.get("thought"):
            last["text"] += part["text"]
        elif part != {"text": ""}:
            self._parts.append(part)


class Google(base.Format):
    name = "google"
    collector = Collector
    unseen = "cached_content candidate_count logprobs n previous_response_id response_logprobs"
    own = """automatic_continuation automatic_function_calling config contents extra_body http_options system
    system_instruction tools"""
    limit_keys = ("max_output_tokens",)

    def read(self, message: Json) -> list[Item]:
        role, parts = _role(message), _parts(message)
        items = [item for part in parts for item in _read_part(part)]
        text = "\n".join(filter(None, map(_text, parts)))
        before: list[Item] = [item for item in items if not isinstance(item, Call)]
        return [*before, *common.read_text(role, text), *(item for item in items if isinstance(item, Call))]

    def rewrite(self, message: Json, edit: Edit) -> Json:
        parts = [_rewrite_part(_role(message), part, edit) for part in _parts(message)]
        return common.edit_rest(message, {"parts": parts}, edit)

    def text_message(self, role: Role, text: str) -> Json:
        return _content(role, [{"text": text}])

    def results(self, results: Sequence[Result]) -> list[Json]:
        answers = [
            {
                "id": each.id,
                "name": each.tool,
                "response": {"error" if each.failed else "output": each.content},
            }
            for each in results
        ]
        return [_content("user", [{"function_response": answer} for answer in answers])] if answers else []

    def normalize(self, message: object, *, leading: bool) -> Json:
        if isinstance(message, str):
            return self.text_message("user", message)
        fields = common.json_of(message)
        if recognises(fields):
            parts = _parts(fields)
        elif "content" in fields and not fields.get("tool_calls") and fields.get("role") != "tool":
            parts = [_text_part(block) for block in common.blocks_of(fields["content"])]
        else:
            raise WireError("A message for Google needs `parts`, or `content` that is only text.")
        return _content(base.role_in_place(_role(fields), leading=leading), parts)

    def hosted_names(self, tool: Json) -> list[str]:
        names = [*_snake(tool)]
        return [] if "function_declarations" in names else names

    def body(self, request: Request) -> Json:
        if request.tools:  # many models refuse a response schema beside function declarations
            request = base.schema_in_words(request)
        system, conversation = self.split(request)
        # Left to itself, the SDK would make further requests that nobody checked or budgeted.
        config = self.checked_options(request)
        config |= {"automatic_function_calling": {"disable": True}, "automatic_continuation": False}
        if system:
            config["system_instruction"] = {
                "parts": [part for message in system for part in message["parts"]]
            }
        declarations = [base.write_definition(tool, "parameters_json_schema") for tool in request.tools]
        config |= base.with_hosted([{"function_declarations": declarations}] if declarations else [], request)
        if request.schema is not None:
            config |= {"response_mime_type": "application/json", "response_json_schema": request.schema}
        if limit := self.output_limit(request.options) or request.max_tokens:
            config["max_output_tokens"] = limit
        return {"model": request.model, "contents": conversation, "config": config}

    def turn(self, response: Json) -> Turn:
        """A whole response has the shape of one event of a stream."""
        whole = Collector()
        whole.feed(response)
        return whole.turn()


FORMAT = Google()


def recognises(message: Json) -> bool:
    return "parts" in message and "content" not in message


def is_tool(tool: Json) -> bool:
    """Whether an entry of `tools` is Google's: declarations, or the settings of a hosted tool."""
    return not {"type", "name", "function", "custom"} & tool.keys() and any(
        isinstance(value, dict | list)
        for key, value in tool.items()
        if key not in ("parameters", "input_schema")
    )


def read_definitions(tool: Json) -> list[Definition]:
    declarations = _list(_snake(tool).get("function_declarations"), "function_declarations")
    return [
        common.read_definition(
            each, "parameters_json_schema" if "parameters_json_schema" in each else "parameters"
        )
        for each in map(_snake, declarations)
    ]


def _is_loose_text(part: Json) -> bool:
    """A part with a signature has to go back just as it came."""
    return part.keys() - {"thought"} == {"text"}


def _content(role: Role, parts: list[Json]) -> Json:
    return {"role": "model" if role == "assistant" else role, "parts": parts}


def _role(message: Json) -> Role:
    match message.get("role"):
        case "model":
            return "assistant"
        case None | "tool" | "function":
            return "user"
        case _:
            return common.role_of(message)


def _snake(value: object) -> Json:
    fields = common.object_of(value, "Each part, call and declaration")
    return {to_snake(key): each for key, each in fields.items() if each is not None}


def _list(value: object, key: str) -> list[Any]:
    if not isinstance(value, list | None):
        raise WireError(f"`{key}` must be a list.")
    return value or []


def _parts(message: Json) -> list[Json]:
    parts = _list(message.get("parts"), "parts")
    return [{"text": part} if isinstance(part, str) else _part(part) for part in parts]


def _part(value: object) -> Json:
    part = {key: _snake(each) if key in _HOLDERS else each for key, each in _snake(value).items()}
    if not isinstance(part.get("text", ""), str):
        raise WireError("A part's `text` must be text.")
    if "parts" in (response := part.get("function_response", {})):
        media = map(_snake, _list(response["parts"], "parts"))
        response["parts"] = [{key: _snake(each) for key, each in one.items()} for one in media]
    return part


def _text_part(block: object) -> Json:
    if not isinstance(block, str) and common.type_of(block) not in common.TEXT_KEYS:
        raise WireError("Give Google anything but text as `parts`.")
    return {"text": common.text_of([block])}


def _text(part: Json) -> str:
    return "" if part.get("thought") else str(part.get("text", ""))


def _read_part(part: Json) -> Iterator[Item]:
    if "function_call" in part:
        yield _call(part["function_call"])
    if "function_response" in part:
        yield _result(part["function_response"])
        yield from map(common.read_attachment, part["function_response"].get("parts", []))
    for key, value in part.items():
        if isinstance(value, dict | list) and key not in ("function_call", "function_response"):
            yield Attachment(key, common.read_attachment(value).text)


def _call(call: Json) -> Call:
    return Call(common.id_of(call, "id"), common.name_of(call), call.get("args", {}))


def _wrapper(response: object) -> str | None:
    """The one conventional key around a result, since the API takes only an object."""
    keys = list(response) if isinstance(response, dict) else []
    return keys[0] if len(keys) == 1 and keys[0] in _WRAPPERS else None


def _result(answer: Json) -> Result:
    key = _wrapper(answer.get("response"))
    content = answer["response"][key] if key else answer.get("response")
    return Result(common.id_of(answer, "id"), content, common.name_of(answer), failed=key == "error")


def _rewrite_part(role: Role, part: Json, edit: Edit) -> Json:
    edited: Json = {}
    if "text" in part:
        is_thought = role == "assistant" and part.get("thought")
        item = Attachment("thought", part["text"]) if is_thought else Message(role, part["text"])
        signed = is_thought and part.get("thought_signature")
        edited["text"] = part["text"] if signed else edit(item, part["text"])
    if call := part.get("function_call"):
        edited["function_call"] = common.edit_call(_call(call), call, "args", edit)
    if answer := part.get("function_response"):
        result, key = _result(answer), _wrapper(answer.get("response"))
        content = edit(result, result.content)
        response = content if key is None and isinstance(content, dict) else {key or "output": content}
        edited["function_response"] = common.edit_named(answer, {"response": response}, edit)
    return common.edit_rest(part, edited, edit)
