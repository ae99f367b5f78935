"""Writes a reply afresh from its checked parts, so that nothing of the provider's reaches a client unread."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import orjson

from checkrein.core.values import as_text
from checkrein.model.wire.items import Call, Json


class Writer(ABC):
    """The methods that yield give a stream's events. After all of them, `whole` is the same reply in one piece.

    `facts` is what is copied from the provider: ids, counts and the reason for stopping.
    """

    COPIED: ClassVar[tuple[str, ...]]

    def __init__(self, request: Json) -> None:
        self.request = request
        self.facts: Json = {}

    def copy(self, answer: Json) -> None:
        self.facts |= {key: answer[key] for key in self.COPIED if answer.get(key) is not None}

    def encode(self, event: Json) -> bytes:
        return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), orjson.dumps(event))

    def error(self, body: Json) -> Json:
        return body

    @abstractmethod
    def hear(self, event: Json) -> None:
        """Take the facts from one of the provider's events, or from its whole answer."""

    @abstractmethod
    def thoughts(self, messages: list[Json]) -> list[tuple[Json, str]]:
        """Each block of reasoning that the model has written so far, with its readable text."""

    @abstractmethod
    def start(self) -> Iterator[Json]: ...

    @abstractmethod
    def thought(self, block: Json) -> Iterator[Json]: ...

    @abstractmethod
    def text(self, piece: str) -> Iterator[Json]: ...

    @abstractmethod
    def call(self, call: Call) -> Iterator[Json]: ...

    @abstractmethod
    def end(self, more: Json) -> Iterator[Json]:
        """`more` are the gateway's own fields."""

    @abstractmethod
    def whole(self) -> Json: ...


def written(call: Call, *, is_custom: bool) -> dict[str, Any]:
    """A call's name and arguments, as both of OpenAI's formats have them."""
    if is_custom:
        return {"name": call.tool, "input": call.arguments.get("input")}
    return {"name": call.tool, "arguments": as_text(call.arguments)}
