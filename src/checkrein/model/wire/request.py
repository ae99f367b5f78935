"""A client's request: read into items, and written again with the values that the model may see."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import orjson

from checkrein.core.values import as_text
from checkrein.model.wire import common
from checkrein.model.wire.base import ServedFormat
from checkrein.model.wire.items import Attachment, Call, Definition, Item, Json, WireError, value_of

MAX_MESSAGES = 10_000
MODEL_NAME = re.compile(r"[!-~]{1,200}")
_FIELD = re.compile(r"[a-z_]{1,40}")
_OWN_TOOLS = (None, "function", "custom")
_SDK_OPTIONS = {"extra_headers", "timeout"}

Offer = Callable[[Definition], Definition | None]


class ModelRequest:
    """Raises WireError. The system prompt is read as the first message, wherever the format has it."""

    def __init__(self, format: ServedFormat, raw: bytes) -> None:
        self.format, self.body = format, _fields(format, raw)
        body = self.body
        self.model: str = body.get("model", "")
        if not (isinstance(self.model, str) and MODEL_NAME.fullmatch(self.model)):
            raise WireError("`model` must be a name of up to 200 characters.")
        self.stream = body.get("stream", False)
        if not isinstance(self.stream, bool):
            raise WireError("`stream` must be true or false.")
        common.object_of(body.get("stream_options", {}), "`stream_options`")
        self.max_tokens = format.output_limit(body)
        self._tools = _objects(body.get("tools", []), "tools")
        self.hosted = [str(tool.get("name") or tool["type"]) for tool in self._tools if _is_hosted(tool)]
        self._messages = _objects(format.messages(body), format.messages_key)
        if not 0 < len(self._messages) <= MAX_MESSAGES:
            raise WireError(f"`{format.messages_key}` must hold 1 to {MAX_MESSAGES:,} messages.")
        if any(message.get("type") == "item_reference" for message in self._messages):
            raise WireError("The gateway cannot check an `item_reference`. Send the item itself.")
        self._system = (
            [{"role": "system", "content": body[format.system_key]}] if format.system_key in body else []
        )
        self._read = [format.read(message) for message in (*self._system, *self._messages)]
        self.items = [item for items in self._read for item in items]
        self.asides = [as_text(text) for message in self._messages for text in _asides(message) if text]

    def offered(self, offer: Offer) -> list[Json]:
        """The tools that the model may be told of."""
        return [*filter(None, (self._offer(offer, tool) for tool in self._tools))]

    def outgoing(
        self,
        values: Sequence[Any],
        instructions: str,
        tools: list[Json],
        *,
        max_tokens: int,
        protect: Callable[[str], Any],
    ) -> Json:
        """The body for the provider. `values` replace those of `items`, and attachments pass through `protect`."""
        format, remaining = self.format, iter(values)
        messages = [
            self._rewritten(message, items, remaining, protect)
            for message, items in zip((*self._system, *self._messages), self._read, strict=True)
        ]
        system, messages = messages[: len(self._system)], messages[len(self._system) :]
        body = {**self.body, format.messages_key: messages, "tools": tools}
        if format.system_key and (prompt := _joined(system[0]["content"] if system else "", instructions)):
            body[format.system_key] = prompt
        elif instructions:
            leading = next(
                (n for n, one in enumerate(messages) if one["role"] not in ("system", "developer")), 0
            )
            messages.insert(leading, format.text_message("system", instructions))
        if not tools:
            for name in ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(name, None)
        if self.max_tokens is None:  # or the reply could cost more than was reserved
            body[format.limit_keys[0]] = max_tokens
        return format.with_usage(body)

    def _offer(self, offer: Offer, tool: Json) -> Json | None:
        if _is_hosted(tool):
            return tool
        key = self.format.definition_key(tool)
        holder = {**common.object_of(tool.get(key), f"A tool's `{key}`")} if key else {**tool}
        own = common.read_definition(holder, self.format.schema_key)
        if (told := offer(own)) is None:
            return None
        if told.description:
            holder["description"] = told.description
        if told.schema != own.schema and own.schema is not None:
            holder[self.format.schema_key] = told.schema
            if holder.get("strict"):  # the manifest's schema need not meet strict mode's demands
                holder["strict"] = False
        return {**tool, key: holder} if key else holder

    def _rewritten(
        self, message: Json, items: list[Item], values: Iterator[Any], protect: Callable[[str], Any]
    ) -> Json:
        sent = zip(items, [*islice(values, len(items))], strict=True)
        changed = {_place(item): new for item, new in sent if new != value_of(item)}
        placed = set()

        def edit(item: Item, value: Any) -> Any:
            if isinstance(item, Attachment):
                return protect(value)
            if (place := _place(item)) not in changed:
                return value
            if isinstance(item, Call):
                return _arguments(item, changed[place], value)
            # An item is all of a message's text blocks, so the first gets it. Providers refuse an empty one.
            is_first = place not in placed
            placed.add(place)
            return as_text(changed[place]) if is_first else "…"

        return self.format.rewrite(message, edit)


def read_body(raw: bytes) -> Json:
    try:
        given = common.object_of(orjson.loads(raw.removeprefix(b"\xef\xbb\xbf")), "The body")
        orjson.dumps(given)  # it reads deeper nesting than it writes
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        raise WireError("The body is not JSON, or is nested too deeply.") from None
    return given


def _fields(format: ServedFormat, raw: bytes) -> Json:
    given = read_body(raw)
    body = {name: value for name, value in given.items() if value is not None}
    options = {*format.options.split(), *format.gateway_options.split()} - _SDK_OPTIONS
    known = {*options, "model", "stream", "tools", format.messages_key, format.system_key}
    for name, value in body.items():
        if not (name in known or value is False or (name, value) == ("n", 1)):
            named = f"`{name}`" if _FIELD.fullmatch(name) else "one of the fields"
            raise WireError(
                f"The gateway cannot check {named}. Leave it out, and send the whole conversation."
            )
    return body


def _objects(value: object, name: str) -> list[Json]:
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise WireError(f"`{name}` must be a list of objects.")
    return value


def _asides(message: Json) -> Iterator[Any]:
    """The text that stands as the model's own in a message, and that no item holds."""
    yield from (message.get("reasoning_content"), message.get("refusal"))
    if message.get("type") == "reasoning":
        for key in ("summary", "content"):
            yield "\n".join(as_text(part.get("text")) for part in _objects(message.get(key) or [], key))
    elif isinstance(blocks := message.get("content"), list):
        yield from (block.get("thinking") for block in blocks if common.type_of(block) == "thinking")


def _is_hosted(tool: Json) -> bool:
    return tool.get("type") not in _OWN_TOOLS


def _place(item: Item) -> tuple[type, str | None]:
    return type(item), getattr(item, "id", None)


def _arguments(call: Call, new: Any, old: Any) -> Any:
    """Changed arguments in the form that the old ones had. A custom tool's are its bare `input`."""
    if call.arguments != old:
        return new.get("input", "")
    return as_text(new) if isinstance(old, str) else new


def _joined(system: Any, more: str) -> Any:
    if not more:
        return system
    if isinstance(system, str):
        return f"{system}\n\n{more}" if system else more
    return [*common.blocks_of(system), {"type": "text", "text": more}]
