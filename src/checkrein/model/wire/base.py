"""What each provider's format implements, and the steps that they share."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any, Protocol

from pydantic.alias_generators import to_snake

from checkrein.model.wire import common, strings
from checkrein.model.wire.editor import Editor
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

LOADERS = ("additional_tools", "tool_search_output")  # items of a conversation that offer more tools
# Options that hold ids, credentials or the form of the reply, which a mask would break.
_UNMASKED = frozenset(
    """client_metadata container data_sources extra_headers extra_query fallback_credit_token labels mcp_servers
    metadata model output_config output_format prompt_cache_key response_format response_json_schema
    response_schema resumption safety_identifier stop stop_sequences text tool_choice tool_config tools
    user""".split()  # noqa: SIM905
)
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Collector(Protocol):
    """Builds a turn from the events of a stream."""

    @property
    def usage(self) -> Usage | None:
        """What the provider has reported so far."""

    def feed(self, event: Json) -> str:
        """Take one event, and return the reply text that it adds."""

    def turn(self) -> Turn: ...


class Format(ABC):
    """A provider's API, as its client speaks it. Any option passes, unless it is named here.

    With an `unseen` option, the model would read or write what the guard cannot see. A `hosted` one turns on
    a tool that the provider runs. `own` fields are the ones that the guard reads and writes.
    """

    name: str
    unseen: str
    hosted = ""
    own: str
    own_tools: tuple[str | None, ...] = (None, "function", "custom")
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
        limits = [value for name, value in _named(options) if name in self.limit_keys and value is not None]
        if not all(type(value) is int and value > 0 for value in limits):
            raise WireError(f"`{'` or `'.join(self.limit_keys)}` must be a whole number above zero.")
        return max(limits, default=None)

    def hosted_by(self, options: Mapping[str, Any]) -> list[str]:
        """The options that turn on a provider's own tools. Raises WireError for one that is `unseen`."""
        given = [name for name, value in _named(options) if _is_set(name, value)]
        given += [
            "logprobs" for name, value in _named(options) if name == "include" and "logprobs" in str(value)
        ]
        for name in given:
            if name in self.unseen.split():
                raise WireError(
                    f"`{name}` cannot be set: the guard would not see all that the model reads or writes."
                )
        return [name for name in given if name in self.hosted.split()]

    def hosted_names(self, tool: Json) -> list[str]:
        """The provider's own tools that one entry of `tools` turns on."""
        is_own = tool.get("type") in self.own_tools or tool.get("execution") == "client"
        return [] if is_own else [common.manifest_name(tool)]

    def tools_in(self, message: Json) -> list[Json]:
        """The tools that a message defines. Raises WireError if it stands for one that the provider keeps."""
        if message.get("type") == "item_reference":
            raise WireError("An `item_reference` cannot be checked. Send the item itself.")
        return common.objects_of(message.get("tools"), "tools") if message.get("type") in LOADERS else []

    def hosted_in(
        self, options: Mapping[str, Any], tools: Sequence[Json], messages: Sequence[Json]
    ) -> list[str]:
        """All of the provider's own tools that a request turns on. Each needs a manifest of that name."""
        loaded = map(self.tools_in, messages)
        named = (name for tool in chain(tools, *loaded) for name in self.hosted_names(tool))
        return [*self.hosted_by(options), *named]

    def checked_options(self, request: Request) -> Json:
        """The caller's options, none of which may put unchecked content before the model, or send it elsewhere."""
        options = {name: value for name, value in request.options.items() if value is not None}
        self.hosted_by(options)
        own = [
            name
            for name, value in _named(options)
            if name in self.own.split() or (name in self.limit_keys and value is None)
        ]
        own += [name for name in options.get("extra_headers", ()) if name.lower() == "host"]
        for name in own:
            raise WireError(f"`{name}` cannot be set on a guarded call, since it would bypass the checks.")
        return options

    def instructed(self, system: list[Json], instruction: str) -> list[Json]:
        """The opening system messages, with an instruction at their end."""
        return [*system, self.text_message("system", instruction)]

    def split(self, request: Request) -> tuple[list[Json], list[Json]]:
        """The static system messages, and the conversation with the volatile text at its end."""
        system = list(takewhile(lambda each: each.get("role") in ("system", "developer"), request.messages))
        conversation = request.messages[len(system) :]
        if request.instruction:
            system = self.instructed(system, request.instruction)
        if request.volatile:
            conversation.append(self.text_message("user", request.volatile))
        return system, conversation


class ServedFormat(Format):
    """A format that the model gateway serves. `path` follows a provider's base URL.

    Each `_key` names a field of a request.
    """

    api: str
    path: str
    editor: type[Editor]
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

    def unknown(self, message: Json) -> list[str]:
        """The types of a request's items and blocks that might bring in content unseen."""
        return []

    @abstractmethod
    def reasoning(self, message: Json) -> list[str]:
        """The readable reasoning that a message holds."""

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


def masked_options(
    options: Mapping[str, Any], mask: strings.Change, but: Collection[str | None] = ()
) -> Json:
    """An option can put text before the model, as `prediction` does. `but` names fields that are checked already."""

    def masked(name: str, value: Any) -> Any:
        if name == "extra_body" and isinstance(value, dict):
            return masked_options(value, mask)
        return value if name in but or to_snake(name) in _UNMASKED else strings.changed(value, mask)

    return {name: masked(name, value) for name, value in options.items()}


def _named(options: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each option, in any spelling and wherever an SDK or a server takes it from. None can hide another."""
    for name, value in options.items():
        yield (name := to_snake(name)), value
        if name in ("extra_body", "google") and value:
            yield from _named(common.object_of(value, f"`{name}`"))


def _is_set(name: str, value: object) -> bool:
    if name in ("n", "candidate_count"):
        return value not in (None, 1)
    return value not in (None, False, []) and (name, value) != ("modalities", ["text"])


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


def with_hosted(tools: list[Json], request: Request) -> Json:
    """A request's `tools`, if it has any. Where the provider defines a tool that has a handler, its words count."""
    names = {tool["name"] for tool in request.hosted_tools if "name" in tool}
    every = [*(tool for tool in tools if tool.get("name") not in names), *request.hosted_tools]
    return {"tools": every} if every else {}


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
