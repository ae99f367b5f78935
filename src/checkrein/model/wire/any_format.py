"""Reading messages whose format nobody stated."""

from checkrein.model.wire import anthropic, common, google, openai_chat, openai_responses
from checkrein.model.wire.items import Definition, Item


def read_message(value: object) -> list[Item]:
    message = common.object_of(value, "A message")
    if google.recognises(message):
        return google.read(dict(message))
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
