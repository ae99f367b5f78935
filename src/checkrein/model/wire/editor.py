"""Where a format's replies hold text, reasoning and calls, and how to change those and nothing else."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import orjson

from checkrein.core.values import as_text
from checkrein.model.wire.items import Call, Json

END_OF_STREAM = "[DONE]"
DONE: Json = {"type": END_OF_STREAM}  # stands for that marker among a stream's events

Keeps = Callable[[str], bool]
# For each call of a reply, in order: the call as the client must run it, or None if it is withheld.
Verdicts = Sequence[Call | None]


class Slot(NamedTuple):
    """One field of an event. A "repeat" has text that the stream also sends in pieces.

    The pieces of one text share a `part`.
    """

    kind: Literal["text", "repeat", "reasoning", "call"]
    holder: Json
    key: str
    part: object = None

    @property
    def value(self) -> Any:
        return self.holder[self.key]


class Editor(ABC):
    """Edits the events of one reply, in place. An answer that is not streamed is a single event."""

    def __init__(self, request: Json) -> None:
        self.request, self.is_stream = request, bool(request.get("stream"))

    def encode(self, event: Json) -> bytes:
        if event.get("type") == END_OF_STREAM:
            return b"data: %s\n\n" % END_OF_STREAM.encode()
        return b"event: %s\ndata: %s\n\n" % (orjson.dumps(event.get("type", ""))[1:-1], orjson.dumps(event))

    def error(self, body: Json) -> Json:
        return body

    def extend(self, events: list[Json], fields: Json) -> None:
        """Add the gateway's own fields to the last events."""
        self.ending(events).update(fields)

    @abstractmethod
    def slots(self, event: Json) -> Iterator[Slot]:
        """The fields that the format knows. It is given the events in order."""

    @abstractmethod
    def unknown(self, event: Json) -> Iterator[str]:
        """The types of the items that a client might take for calls, and that cannot be judged."""

    @abstractmethod
    def with_reasoning(self, events: list[Json], keeps: Keeps) -> list[Json]:
        """Reasoning is signed, so a block that the guard would change is left out."""

    @abstractmethod
    def with_calls(self, events: list[Json], verdicts: Verdicts) -> list[Json]:
        """The last events, in which each call that is left is one of the `verdicts`."""

    @abstractmethod
    def with_text(self, events: list[Json], text: str) -> list[Json]:
        """The last events, with more text after the reply's own."""

    @abstractmethod
    def ending(self, events: list[Json]) -> Json:
        """The one of the last events that says how the reply ended."""

    @abstractmethod
    def outgoing(self, events: list[Json]) -> list[Json]:
        """The next events for the client, numbered without the gaps that edits have left."""


def slots_in(
    kind: Literal["text", "repeat", "reasoning"], holder: Json, *keys: str, part: object = None
) -> Iterator[Slot]:
    return (Slot(kind, holder, key, part) for key in keys if holder.get(key) and isinstance(holder[key], str))


def verdict_on(verdicts: Verdicts, number: int, tool: str) -> Call | None:
    """Raises ValueError if the reply has a call that was not judged."""
    if number >= len(verdicts) or ((call := verdicts[number]) and call.tool != tool):
        raise ValueError("The reply's calls are not the ones that were judged.")
    return call


def arguments_for(written: object, released: object) -> str:
    """The model's own text if every parser reads it as `released`, which a repeated key would prevent."""
    text = as_text(released)
    try:
        return written if isinstance(written, str) and _spelled(written) == _spelled(text) else text
    except (ValueError, RecursionError):
        return text


def _spelled(text: str) -> str:
    return repr(json.loads(text, object_pairs_hook=tuple, parse_float=str.encode))
