"""What a message holds, whichever provider's format it came in."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from checkrein.core.errors import UsageError

Json = dict[str, Any]
Finish = Literal["stop", "length", "filtered", "cut"]
Role = Literal["user", "assistant", "system"]


class WireError(UsageError):
    """A message or a tool definition does not fit its format."""


@dataclass(frozen=True, slots=True)
class Message:
    """Text from the user, the model or the application."""

    role: Role
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Attachment:
    """A document, an image, a provider-hosted tool's work or an unknown block. Always untrusted."""

    type: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. `arguments` is just as the model sent it, so that the engine judges what is broken."""

    id: str | None
    tool: str
    arguments: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class Result:
    """What a tool returned. Only some formats repeat the tool's name."""

    id: str | None
    content: Any = field(repr=False)
    tool: str | None = None
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Definition:
    """A tool as it was offered to the model."""

    name: str
    description: str | None
    schema: dict[str, Any] | None


Item = Message | Attachment | Call | Result
Edit = Callable[[Item, Any], Any]


def value_of(item: Item) -> Any:
    return (
        item.arguments if isinstance(item, Call) else item.content if isinstance(item, Result) else item.text
    )


def by_model(item: Item) -> bool:
    return isinstance(item, Call) or (isinstance(item, Message) and item.role == "assistant")


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens that one request was billed for, cached and reasoning tokens included.

    `details` counts what has a price of its own, such as `cache_read_tokens`. `tier` is the service tier.
    """

    input_tokens: int
    output_tokens: int
    details: dict[str, int] = field(default_factory=dict, hash=False)
    tier: str | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            dict(Counter(self.details) + Counter(other.details)),
            other.tier,
        )


@dataclass(frozen=True, slots=True)
class Request:
    """One request. `instruction` joins the cacheable prefix; `volatile` follows the conversation."""

    model: str
    messages: list[Json] = field(repr=False)
    instruction: str = field(default="", repr=False)
    volatile: str = field(default="", repr=False)
    tools: Sequence[Definition] = ()
    schema: Json | None = None
    max_tokens: int | None = None
    stream: bool = False
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    hosted_tools: Sequence[Json] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Turn:
    """One answer of the model. `messages` is what to append to the conversation.

    A "cut" turn ended without the provider's end marker, so its usage is unknown. One that `is_paused`
    has to be sent back, for the provider to go on with its own tools.
    """

    text: str = field(repr=False)
    calls: list[Call]
    attached: list[Attachment]
    messages: list[Json] = field(repr=False)
    usage: Usage | None
    finish: Finish
    is_paused: bool = False

    @property
    def is_final(self) -> bool:
        return not (self.calls or self.is_paused)
