"""What each provider's format implements, and the steps that they share."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar, Protocol

import orjson

from checkrein.model.wire import common
from checkrein.model.wire.items import (
    Attachment,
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

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
END_OF_STREAM = "[DONE]"


class Collector(Protocol):
    """Builds a turn from the events of a stream."""

    @property
    def usage(self) -> Usage | None:
        """What the provider has reported so far."""

    def feed(self, event: Json) -> str:
        """Take one event, and return the reply text that it adds."""

    def turn(self) -> Turn: ...


class Format(ABC):
    """A provider's API, as its client speaks it. `options` are the settings that a caller may pass."""

    name: str
    options: str
    limit_keys: tuple[str, ...]
    collector: type[Collector]

    @abstractmethod
    def read(self, message: Json) -> list[Item]: ...

    @abstractmethod
    def rewrite(self, message: Json, edit: Edit) -> Json:
        """A copy with each piece of text that the provider reads replaced by `edit(item, value)`.

        Signed thinking is left alone, because the provider rejects it once changed.
        """

    @abstractmethod
    def results(self, results: Sequence[Result]) -> list[Json]:
        """The messages that answer one turn's calls."""

    @abstractmethod
    def body(self, request: Request) -> Json:
        """Keyword arguments for the SDK's method. It does no work for each message of the conversation."""

    @abstractmethod
    def turn(self, response: Json) -> Turn: ...

    def text_message(self, role: Role, text: str) -> Json:
        return {"role": role, "content": text}

    def normalize(self, message: object, *, leading: bool) -> Json:
        """An SDK object, a dict or a string as JSON. `leading`: only system messages came before it."""
        return self.text_message("user", message) if isinstance(message, str) else common.json_of(message)

    def output_limit(self, options: Mapping[str, Any]) -> int | None:
        """The caller's own limit on output tokens, which wins over the request's."""
        limits = [options[key] for key in self.limit_keys if options.get(key) is not None]
        if not all(type(value) is int and value > 0 for value in limits):
            raise WireError(f"`{'` or `'.join(self.limit_keys)}` must be a whole number above zero.")
        return max(limits, default=None)

    def checked_options(self, request: Request) -> Json:
        """The caller's options. Any other might put unchecked content or tools before the model."""
        names = self.options.split()
        for option in request.options:
            if option not in names:
                raise WireError(f"`{option}` cannot be set on a guarded call. These can: {', '.join(names)}.")
        return {option: value for option, value in request.options.items() if value is not None}

    def split(self, request: Request) -> tuple[list[Json], list[Json]]:
        """The static system messages, and the conversation with the volatile text at its end."""
        system = list(takewhile(lambda each: each.get("role") in ("system", "developer"), request.messages))
        conversation = request.messages[len(system) :]
        if request.instruction:
            system.append(self.text_message("system", request.instruction))
        if request.volatile:
            conversation.append(self.text_message("user", request.volatile))
        return system, conversation


class Writer(ABC):
    """Writes a reply from its checked parts, so that nothing of the provider's reaches a client unread.

    The methods that yield give a stream's events. After all of them, `whole` is the same reply in one piece.
    `metadata` is what is copied from the provider: ids, counts and the reason for stopping.
    """

    COPIED: ClassVar[tuple[str, ...]]

    def __init__(self, request: Json) -> None:
        self.request = request
        self.metadata: Json = {}
        self._extra: Json = {}

    def copy(self, answer: Json) -> None:
        self.metadata |= {key: answer[key] for key in self.COPIED if answer.get(key) is not None}

    def encode(self, event: Json) -> bytes:
        return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), orjson.dumps(event))

    def error(self, body: Json) -> Json:
        return body

    @abstractmethod
    def observe(self, event: Json) -> None:
        """Take the metadata from one of the provider's events, or from its whole answer."""

    @abstractmethod
    def find_reasoning(self, messages: list[Json]) -> list[tuple[Json, str]]:
        """Each block of reasoning that the model has written so far, with its readable text."""

    @abstractmethod
    def start(self) -> Iterator[Json]: ...

    @abstractmethod
    def reasoning(self, block: Json) -> Iterator[Json]: ...

    @abstractmethod
    def text(self, piece: str) -> Iterator[Json]: ...

    @abstractmethod
    def call(self, call: Call) -> Iterator[Json]: ...

    @abstractmethod
    def end(self, extra: Json) -> Iterator[Json]:
        """`extra` are the gateway's own fields."""

    @abstractmethod
    def whole(self) -> Json: ...


class ServedFormat(Format):
    """A format that the model gateway serves. `path` follows a provider's base URL.

    `gateway_options` pass the gateway unread, beside `options`. Each `_key` names a field of a request.
    """

    api: str
    path: str
    writer: type[Writer]
    gateway_options: str
    messages_key = "messages"
    system_key: str | None = None
    schema_key = "parameters"
    key_header = "Authorization"

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        """The headers for the provider, given the client's."""
        return {"content-type": "application/json"}

    def messages(self, body: Json) -> object:
        return body.get(self.messages_key)

    def definition_key(self, tool: Json) -> str | None:
        """The field that holds a tool's definition, if the tool does not hold it itself."""
        return None

    def with_usage(self, body: Json) -> Json:
        """The request, changed so that the provider reports the tokens that it used."""
        return body


class CallIds:
    """Gives each call of a turn an id of its own. Some servers send none, or repeat one."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def assign(self, call: Json, key: str) -> Json:
        id = common.id_of(call, key)
        if id is None or id in self._taken:
            id = f"call_{secrets.token_hex(12)}"
        self._taken.add(id)
        return {**call, key: id}


def make_turn(
    text: str, items: list[Item], messages: list[Json], usage: Usage | None, finish: Finish
) -> Turn:
    calls = [item for item in items if isinstance(item, Call)]
    attached = [item for item in items if isinstance(item, Attachment)]
    return Turn(text, calls, attached, messages, None if finish == "cut" else usage, finish)


def role_in_place(role: Role, *, leading: bool) -> Role:
    """The role to send in a format that takes system text only before the conversation."""
    return "user" if role == "system" and not leading else role


def write_definition(tool: Definition, schema_key: str) -> Json:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, schema_key: tool.schema or {"type": "object", "properties": {}}}


def schema_in_words(request: Request) -> Request:
    """Ask for the reply's schema in the instruction, where the provider cannot enforce it."""
    if request.schema is None:
        return request
    ask = f"Give your final reply as bare JSON, with no code fence, that fits: {json.dumps(request.schema)}"
    return replace(request, instruction=f"{request.instruction}\n\n{ask}".lstrip(), schema=None)


def write_error(status: int, message: str, fields: Json) -> Json:
    """One body fits both: OpenAI's SDK reads `error`, and Anthropic's `type` as well."""
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {
        "type": "error",
        "error": {"type": kind, "message": message, "param": None, "code": None, **fields},
    }
