"""A client's request: read into items, and written again with the values that the model may see."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import orjson

from checkrein.core.values import as_text
from checkrein.model.wire import common
from checkrein.model.wire.base import LOADERS, Format, ServedFormat
from checkrein.model.wire.items import Attachment, Call, Definition, Item, Json, Request, WireError, value_of
from checkrein.model.wire.openai_responses_editor import qualified

MAX_MESSAGES = 10_000
MODEL_NAME = re.compile(r"[!-~]{1,200}")

Offer = Callable[[Definition], Definition | None]


class ModelRequest:
    """Raises WireError. The system prompt is read as the first message, wherever the format has it."""

    def __init__(self, format: ServedFormat, raw: bytes) -> None:
        self.format = format
        self.body = body = {name: value for name, value in read_body(raw).items() if value is not None}
        self.model: str = body.get("model", "")
        if not (isinstance(self.model, str) and MODEL_NAME.fullmatch(self.model)):
            raise WireError("`model` must be a name of up to 200 characters.")
        self.stream = body.get("stream", False)
        if not isinstance(self.stream, bool):
            raise WireError("`stream` must be true or false.")
        common.object_of(body.get("stream_options", {}), "`stream_options`")
        self.max_tokens = format.output_limit({key: body.get(key) for key in format.limit_keys})
        self._tools = common.objects_of(body.get("tools", []), "tools")
        self._messages = common.objects_of(format.messages(body), format.messages_key)
        if not 0 < len(self._messages) <= MAX_MESSAGES:
            raise WireError(f"`{format.messages_key}` must hold 1 to {MAX_MESSAGES:,} messages.")
        self._loaders = [one for one in self._messages if one.get("type") in LOADERS]
        self.hosted = format.hosted_in(body, self._tools, self._messages)
        self._system = (
            [{"role": "system", "content": body[format.system_key]}] if format.system_key in body else []
        )
        self._read = [format.read(message) for message in (*self._system, *self._messages)]
        self.items = [item for items in self._read for item in items]
        self.unknown = [kind for message in self._messages for kind in format.unknown(message)]
        said = (text for one in self._messages for text in (*format.reasoning(one), one.get("refusal")))
        self.asides = [as_text(text) for text in said if text]

    def offered(self, offer: Offer) -> list[Json]:
        """The tools that the model may be told of. The others are taken out of the messages too."""
        for loader in self._loaders:
            loader["tools"] = [*filter(None, (self._offer(offer, tool) for tool in loader["tools"]))]
        return [*filter(None, (self._offer(offer, tool) for tool in self._tools))]

    def outgoing(
        self,
        values: Sequence[Any],
        instructions: str,
        tools: list[Json],
        *,
        max_tokens: int | None,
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
        if format.system_key and (
            prompt := common.with_text(system[0]["content"] if system else "", instructions)
        ):
            body[format.system_key] = prompt
        elif instructions:
            system, rest = format.split(Request(self.model, messages, instructions))
            body[format.messages_key] = system + rest
        if not tools:
            del body["tools"]
            for name in () if self._loaders else ("tool_choice", "parallel_tool_calls"):
                body.pop(name, None)
        if self.max_tokens is None and max_tokens:
            body[format.limit_keys[0]] = max_tokens
        return format.with_usage(body)

    def _offer(self, offer: Offer, tool: Json, namespace: str | None = None) -> Json | None:
        if self.format.hosted_names(tool):
            return None if namespace else tool
        if tool.get("type") == "namespace":
            inner = common.objects_of(tool.get("tools"), "tools")
            offered = [*filter(None, (self._offer(offer, each, common.name_of(tool)) for each in inner))]
            return tool | {"tools": offered} if offered else None
        if tool.get("type") not in Format.own_tools:  # the provider defines it, and the client runs it
            return tool if offer(Definition(common.manifest_name(tool), None, None)) else None
        key = self.format.definition_key(tool)
        holder = {**common.object_of(tool.get(key), f"A tool's `{key}`")} if key else {**tool}
        own = common.read_definition(holder, self.format.schema_key)
        if (told := offer(replace(own, name=qualified(namespace, own.name)))) is None:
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


def _place(item: Item) -> tuple[type, str | None]:
    return type(item), getattr(item, "id", None)


def _arguments(call: Call, new: Any, old: Any) -> Any:
    """Changed arguments in the form that the old ones had. A custom tool's are its bare `input`."""
    if old and call.arguments != old:
        return new.get("input", "")
    return as_text(new) if isinstance(old, str) else new
