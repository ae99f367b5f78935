"""The formats by name, and readers for data whose format nobody stated."""

from checkrein.model.wire import anthropic, common, google, openai_chat, openai_responses
from checkrein.model.wire.base import Format as Format
from checkrein.model.wire.items import Definition, Item, Json

FORMATS: dict[str, Format] = {
    each.name: each for each in (openai_chat.FORMAT, openai_responses.FORMAT, anthropic.FORMAT, google.FORMAT)
}
TOOL_KEYS = ("tools", "functions")
SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")


def is_message(value: object) -> bool:
    return (
        isinstance(value, dict)
        and "messages" not in value
        and not value.keys().isdisjoint(("role", "type", "parts"))
    )


def message_keys(request: Json) -> list[str]:
    """The fields of a saved request that hold its conversation, in order."""
    for key in ("messages", "contents"):
        if key in request:
            return [key]
    if "input" not in request:
        return []
    return ["input", "output"] if request.get("output") else ["input"]


def read_prompt(key: str, value: object) -> list[Item] | None:
    """What a request's field holds, if that is a system prompt or the user's bare text."""
    if key in ("system", "instructions"):
        return list(common.read_text("system", value))
    if key in SYSTEM_KEYS:
        content = value if isinstance(value, dict) else {"parts": [{"text": value}]}
        return read_message(content | {"role": "system"})
    return list(common.read_text("user", value)) if key == "input" and isinstance(value, str) else None


def read_message(value: object) -> list[Item]:
    message = common.object_of(value, "A message")
    if google.recognises(message):
        return google.FORMAT.read(message)
    if openai_responses.recognises(message):
        return list(openai_responses.read_item(message))
    if anthropic.recognises(message):
        # Proxies put Anthropic's blocks and OpenAI's `tool_calls` in one message.
        return [*anthropic.read_message(message), *openai_chat.read_calls(message)]
    return list(openai_chat.read_message(message))


def read_definitions(value: object) -> list[Definition]:
    """What one entry of `tools` defines. Google's hold several functions, and a hosted tool holds none."""
    tool = common.object_of(value, "A tool definition")
    if google.is_tool(tool):
        return google.read_definitions(tool)
    return list(filter(None, [read_definition(tool)]))


def read_definition(value: object) -> Definition | None:
    tool = common.object_of(value, "A tool definition")
    if "input_schema" in tool:
        return anthropic.read_definition(tool)
    if "function" in tool or "custom" in tool:
        return openai_chat.read_definition(tool)
    return openai_responses.read_definition(tool)
