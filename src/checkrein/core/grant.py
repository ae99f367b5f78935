"""A grant: one thing that the user asked for. It is all that the flow checks know about language."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple

Value = tuple[str, str]  # a kind, and a canonical value

# The kinds of a value whose own kind the words do not state.
NAME = "name"  # a person, a channel, a place or the title of a record
ID = "id"


class Pointer(NamedTuple):
    """The one value of this `kind` in a file or page (`place`), or from a `person`: their address or their link."""

    kind: str
    place: str | None = None
    person: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Grant:
    """An action, with its own targets, and its amount and currency if it has one.

    It covers a tool that `tools` names, or whose manifest's `intent` lies within `actions`.
    `text` is the user's wording of it, and a `literal` target may be any run of its words.
    """

    actions: frozenset[str] = frozenset()
    values: frozenset[Value] = field(default=frozenset(), repr=False)
    amount: Decimal | None = field(default=None, repr=False)
    currency: str | None = None  # ISO 4217
    text: str = field(default="", repr=False)
    tools: tuple[str, ...] = ()  # names or globs
    pointers: tuple[Pointer, ...] = field(default=(), repr=False)
    args: Mapping[str, Any] | None = field(default=None, repr=False)  # what a call's arguments must be
    times: int | None = None  # without it, there is no limit, except that each payee is paid once
    source: Literal["words", "application", "confirmation"] = "words"
    for_policy: bool = False  # a confirmation that only a policy asked for, which settles no flow check


class Reading(NamedTuple):
    """What a reader makes of one message of the user's.

    Each of `withdrawn` ends the earlier grants that share an action or a tool with it and, if it has values,
    a value. One with neither actions nor tools stands for any. `agrees` says that the message is a yes,
    with no reservation, to a question. `doubt` says why the message could not be read, if it could not.
    """

    grants: tuple[Grant, ...] = ()
    withdrawn: tuple[Grant, ...] = ()
    agrees: bool = False
    doubt: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class ReaderRequest:
    """All that a model reader sees: the user's own words, and the operator's manifests."""

    message: str
    earlier: tuple[str, ...]  # the user's last few messages before it
    tools: tuple[dict[str, Any], ...]
