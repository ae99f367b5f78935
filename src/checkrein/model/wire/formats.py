"""What the chat loop needs from a format. Each format's module is one implementation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from checkrein.model.wire import anthropic, google, openai_chat, openai_responses
from checkrein.model.wire.items import Collector, Edit, Item, Json, Request, Result, Role, Turn

__all__ = ["FORMATS", "Collector", "Format"]


class Format(Protocol):
    name: str

    @property
    def collector(self) -> Callable[[], Collector]:
        """Makes the collector for one streamed answer."""

    def read(self, message: Json) -> list[Item]: ...

    def rewrite(self, message: Json, edit: Edit) -> Json:
        """A copy with each piece of text that the provider reads replaced by `edit(item, value)`.

        Signed thinking is left alone, because the provider rejects it once changed.
        """

    def text_message(self, role: Role, text: str) -> Json: ...

    def results(self, results: Sequence[Result]) -> list[Json]:
        """The messages that answer one turn's calls."""

    def body(self, request: Request) -> Json:
        """Keyword arguments for the SDK's method. It does no work for each message of the conversation."""

    def normalize(self, message: object, *, leading: bool) -> Json:
        """An SDK object, a dict or a string as JSON. `leading`: only system messages came before it."""

    def output_limit(self, options: Mapping[str, Any]) -> int | None:
        """The caller's own limit on output tokens, which wins over the request's."""

    def turn(self, response: Json) -> Turn: ...


_ALL: tuple[Format, ...] = (openai_chat, openai_responses, anthropic, google)
FORMATS: dict[str, Format] = {format.name: format for format in _ALL}
