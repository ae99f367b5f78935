"""What differs between the three APIs in a request."""

from dataclasses import dataclass

from checkrein.model.wire import anthropic, openai_chat, openai_responses
from checkrein.model.wire.formats import Format
from checkrein.server.models.anthropic_writer import AnthropicWriter
from checkrein.server.models.chat_writer import ChatWriter
from checkrein.server.models.responses_writer import ResponsesWriter
from checkrein.server.models.writer import Writer


@dataclass(frozen=True, kw_only=True)
class Api:
    """`path` follows a provider's base URL. `options` pass unread; the other texts name fields of a request."""

    api: str
    path: str
    dialect: Format
    writer: type[Writer]
    options: frozenset[str]
    messages: str
    system: str | None
    limit: str
    schema: str


def _options(shared: str, *more: str) -> frozenset[str]:
    return frozenset((*shared.split(), *more)) - {"extra_headers", "timeout"}  # those are the SDK's own


CHAT = Api(
    api="openai",
    path="/chat/completions",
    dialect=openai_chat,
    writer=ChatWriter,
    options=_options(openai_chat.OPTIONS, "response_format", "stream_options"),
    messages="messages",
    system=None,
    limit="max_completion_tokens",
    schema="parameters",
)
RESPONSES = Api(
    api="openai",
    path="/responses",
    dialect=openai_responses,
    writer=ResponsesWriter,
    options=_options(openai_responses.OPTIONS, "text", "stream_options"),
    messages="input",
    system="instructions",
    limit="max_output_tokens",
    schema="parameters",
)
MESSAGES = Api(
    api="anthropic",
    path="/v1/messages",
    dialect=anthropic,
    writer=AnthropicWriter,
    options=_options(anthropic.OPTIONS, "output_config"),
    messages="messages",
    system="system",
    limit="max_tokens",
    schema="input_schema",
)
