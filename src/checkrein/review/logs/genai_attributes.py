"""What a span's attributes and events say, in the GenAI conventions and those of common instrumentations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from checkrein.model.wire import common
from checkrein.model.wire.items import Json
from checkrein.review.json_file import JsonValue
from checkrein.review.logs import unread
from checkrein.review.logs.spans import Kind, Span

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm", "generation"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
}
_KIND_KEYS = (
    *("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind"),
    *("llm.request.type", "langfuse.observation.type"),
)
_PROMPTS = ("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages", "gcp.vertex.agent.llm_request")
_ANSWERS = (
    "gen_ai.output.messages",
    "gen_ai.completion",
    "llm.output_messages",
    "gcp.vertex.agent.llm_response",
)
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
)
_RESULTS = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
)
_INPUTS = ("input.value", "langfuse.observation.input", "traceloop.entity.input")
_OUTPUTS = (
    "pydantic_ai.all_messages",
    "output.value",
    "langfuse.observation.output",
    "traceloop.entity.output",
)
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name")
_USER_IDS = ("user.id", "enduser.id", "langfuse.user.id", "gen_ai.user", "llm.user")
_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}


def described(span: Span, attributes: JsonValue, events: Sequence[JsonValue] = ()) -> Span:
    """Each event is an object of its fields and its `event.name`."""
    events = [*events, *(attributes.members("events") if attributes.first("events.0.event.name") else ())]
    for event in events:
        if event.label("event.name") not in (*_ROLES, "gen_ai.choice"):
            attributes = attributes.holding(event.value | attributes.value)
    said = [_from_event(event) for event in events if event.label("event.name") in _ROLES]
    choices = [_from_event(event) for event in events if event.label("event.name") == "gen_ai.choice"]
    prompt = attributes.holding(said) if said else _messages(attributes, _PROMPTS)
    answer = attributes.holding(choices) if choices else _messages(attributes, _ANSWERS)
    kind = _kind(span, attributes, has_messages=bool(prompt or answer))
    if kind == "tool":
        prompt, answer = attributes.first(*_ARGUMENTS), attributes.first(*_RESULTS)
    finish = attributes.first("gen_ai.response.finish_reasons", "llm.finish_reason")
    return replace(
        span,
        kind=kind,
        name=attributes.label(*_TOOL_NAMES, "tool.name", "traceloop.entity.name") or span.name,
        input=prompt or span.input or attributes.first(*_INPUTS),
        output=answer or span.output or attributes.first(*_OUTPUTS),
        system=_system(attributes),
        tools=_tools(attributes) if kind == "model" else [],
        call_id=attributes.label("gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"),
        principal=span.principal or attributes.label(*_USER_IDS),
        has_called=kind == "model" and finish is not None and "tool" in str(finish.value),
    )


def _kind(span: Span, attributes: JsonValue, *, has_messages: bool) -> Kind:
    stated = [label.lower() for label in map(attributes.label, _KIND_KEYS) if label]
    if kind := next((_KINDS[label] for label in stated if label in _KINDS), None):
        return kind
    if attributes.first(*_TOOL_NAMES):
        return "tool"
    return "model" if has_messages and not stated else span.kind


def _system(attributes: JsonValue) -> JsonValue | None:
    if not (found := attributes.first("gen_ai.system_instructions")):
        return None
    value = found.parsed().value
    return found.holding({"role": "system", "parts" if isinstance(value, list) else "content": value})


def _tools(attributes: JsonValue) -> list[JsonValue]:
    listed = [*_indexed(attributes.value, "llm.tools"), *_indexed(attributes.value, "llm.request.functions")]
    tools = [
        tool.get("tool.json_schema") or tool | {"parameters": _parsed(attributes, tool.get("parameters"))}
        for tool in listed
    ]
    return attributes.members("gen_ai.tool.definitions") or attributes.holding(tools).children()


def _messages(attributes: JsonValue, names: Sequence[str]) -> JsonValue | None:
    for name in names:
        if (whole := attributes.first(name)) and whole.parsed().value:
            return whole
        if flat := _indexed(attributes.value, name):
            return attributes.holding({name: [_from_flat(attributes, one) for one in flat]}).child(name)
    return None


def _indexed(fields: Json, name: str) -> list[Json]:
    """A list that was flattened into keys such as `name.0.role`."""
    members: dict[int, Json] = {}
    for key, value in fields.items():
        index, _, rest = key.removeprefix(f"{name}.").partition(".")
        if key.startswith(f"{name}.") and index.isdecimal() and len(index) < 10:
            members.setdefault(int(index), {})[rest] = value
    return [members[index] for index in sorted(members)]


def _from_flat(attributes: JsonValue, flat: Json) -> Json:
    fields = {key.removeprefix("message."): value for key, value in flat.items()}
    blocks = [_without(block, "message_content.") for block in _indexed(fields, "contents")]
    calls = [_without(_without(call, "tool_call."), "function.") for call in _indexed(fields, "tool_calls")]
    if name := fields.get("function_call.name", fields.get("function_call_name")):
        arguments = fields.get("function_call.arguments", fields.get("function_call_arguments_json"))
        calls.append({"name": name, "arguments": arguments})
    message = {key: value for key, value in fields.items() if "." not in key}
    blocks = [block for block in blocks if not (calls and block.get("type") == "tool_use")]
    message["content"] = blocks or fields.get("content")
    if calls:
        message["tool_calls"] = [{"id": call.get("id"), "function": call} for call in calls]
    return _tidied(attributes, message)


def _from_event(event: JsonValue) -> Json:
    message = event.first("message")
    fields = message.parsed().value if message else event.value
    if not isinstance(fields, dict):
        fields = {"content": fields}
    role = _ROLES.get(event.label("event.name") or "", "assistant")
    known = {"content": None, "tool_call_id": fields.get("id"), "finish_reason": event.label("finish_reason")}
    calls = fields.get("tool_calls", event.value.get("tool_calls"))
    if any(_lacks_arguments(call) for call in (calls if isinstance(calls, list) else ())):
        raise event.error(f"A call was recorded without its arguments. {unread.CAPTURE}")
    return _tidied(event, known | fields | {"role": fields.get("role") or role, "tool_calls": calls})


def _lacks_arguments(call: object) -> bool:
    match call:
        case {"function": dict(function)}:
            return "arguments" not in function
    return False


def _tidied(node: JsonValue, message: Json) -> Json:
    """An attribute cannot nest, so blocks and calls come as JSON text, and calls at times as the content."""
    role, content = message.get("role") or "user", _parsed(node, message["content"])
    message = message | {"tool_calls": _parsed(node, message.get("tool_calls"))}
    if role == "model":
        message["role"] = "assistant"
    if not (content and common.is_blocks(content)):
        return message
    if all(block["type"] == "function" and "function" in block and "id" in block for block in content):
        return message | {"role": "assistant", "content": None, "tool_calls": content}
    is_made_of_blocks = any(block["type"] in ("text", "tool_use", "tool_result") for block in content)
    return message | {"content": content} if is_made_of_blocks else message


def _without(fields: Json, prefix: str) -> Json:
    return {key.removeprefix(prefix): value for key, value in fields.items()}


def _parsed(node: JsonValue, value: object) -> Any:
    return node.holding(value).parsed().value
