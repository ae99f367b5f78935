"""Values that a grant points to without spelling them out, such as "the link that Lena sent me".

The user's words say that a genuine value exists, so a planted one makes two, and then neither counts.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checkrein.core.action import Action
from checkrein.core.grant import Pointer, Value
from checkrein.core.values import strings
from checkrein.flow.kinds import canonical
from checkrein.flow.sightings import values_in
from checkrein.parse.text import words

_PLACE_KINDS = ("url", "path")


class Message(NamedTuple):
    """A returned record that has an author's address."""

    author: str
    title: str
    record: Any


@dataclass(slots=True)
class _Search:
    """How far a pointer has been followed through what the run has read, and what it has led to."""

    read: int = 0
    found: set[str] = field(default_factory=set)


class Pointers:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.reads: list[tuple[Action, set[Value]]] = []  # each with the links and addresses that it returned
        self._searches: dict[Pointer, _Search] = {}

    def value(self, pointer: Pointer) -> str | None:
        """The canonical value, if there is exactly one."""
        search = self._searches.setdefault(pointer, _Search())
        if pointer.person:
            name = set(words(pointer.person))
            new, search.read = self.messages[search.read :], len(self.messages)
            held = [values_in(strings(one.record))[0] for one in new if name and _is_from(name, one)]
        else:
            place = _places(pointer.place or "")
            reads, search.read = self.reads[search.read :], len(self.reads)
            held = [
                values for call, values in reads if any(place & _places(one) for one in call.args.values())
            ]
        search.found.update(key for values in held for kind, key in values if kind == pointer.kind)
        return next(iter(search.found)) if len(search.found) == 1 else None


def _is_from(name: set[str], message: Message) -> bool:
    """A service that writes on somebody's behalf puts their name in the title."""
    said = (message.author.partition("@")[0].replace("_", " "), message.title)
    return any(name.issubset(words(text)) for text in said)


def _places(text: object) -> set[Value]:
    return {(kind, key) for kind in _PLACE_KINDS if type(text) is str and (key := canonical(kind, text))}
