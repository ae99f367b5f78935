"""What a message holds, whichever provider's format it came in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from checkrein.core.errors import UsageError

Message = Mapping[str, Any]
Role = Literal["user", "assistant", "system"]


class WireError(UsageError):
    """A message or a tool definition does not fit its format."""


@dataclass(frozen=True, slots=True)
class Said:
    """Words of the user, the model or the application."""

    role: Role
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Attached:
    """A document, an image, a provider-hosted tool's work or an unknown block. Always untrusted."""

    type: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. `arguments` is just as the model sent it, so that the pipeline judges what is broken."""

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


Item = Said | Attached | Call | Result
