"""Reading messages whose format nobody stated."""

from checkrein.runtime.wire import anthropic, common, openai_chat, openai_responses
from checkrein.runtime.wire.items import Definition, Item


def read_message(value: object) -> list[Item]:
    message = common.object_of(value, "A message")
    if "role" not in message and common.type_of(message) not in (None, "message"):
        return list(openai_responses.read_item(message))
    if anthropic.recognises(message):
        # Proxies put Anthropic's blocks and OpenAI's `tool_calls` in one message.
        return [*anthropic.read_message(message), *openai_chat.read_calls(message)]
    return list(openai_chat.read_message(message))


def read_definition(value: object) -> Definition | None:
    tool = common.object_of(value, "A tool definition")
    if "input_schema" in tool:
        return anthropic.read_definition(tool)
    if "function" in tool or "custom" in tool:
        return openai_chat.read_definition(tool)
    return openai_responses.read_definition(tool)
