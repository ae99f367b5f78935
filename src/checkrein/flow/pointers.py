"""Values that a grant points to without spelling them out, such as "the link that Lena sent me".

The user's words say that a genuine value exists, so a planted one makes two, and then neither counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checkrein.core.action import Action
from checkrein.core.grant import Pointer, Value
from checkrein.core.values import strings
from checkrein.flow.kinds import canonical
from checkrein.flow.sightings import values_in
from checkrein.flow.user_words import host_of
from checkrein.parse.text import words

_PLACE_KINDS = ("url", "path")


class Message(NamedTuple):
    """A returned record that has an author's address."""

    author: str
    title: str
    record: Any


class Read(NamedTuple):
    """A call, the links and addresses that it returned, and the URL that it fetched, if any."""

    call: Action
    values: set[Value]
    page: str | None


@dataclass(slots=True)
class _Search:
    """How far a pointer has been followed through what the run has read, and what it has led to."""

    read: int = 0
    found: set[str] = field(default_factory=set)


class Pointers:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.reads: list[Read] = []
        self._searches: dict[Pointer, _Search] = {}

    def value(self, pointer: Pointer) -> str | None:
        """The canonical value, if there is exactly one."""
        search = self._searches.setdefault(pointer, _Search())
        if pointer.person:
            new, search.read = self.messages[search.read :], len(self.messages)
            search.found.update(_from_person(pointer.kind, pointer.person, new))
        else:
            reads, search.read = self.reads[search.read :], len(self.reads)
            search.found.update(_in_place(pointer.kind, pointer.place or "", reads))
        return next(iter(search.found)) if len(search.found) == 1 else None


def _from_person(kind: str, person: str, messages: list[Message]) -> Iterator[str]:
    """The values in their messages. An address is theirs only if it bears their name."""
    name = set(words(person))

    def bears_name(address: str) -> bool:
        return name.issubset(words(address.partition("@")[0].replace("_", " ")))

    for message in messages if name else ():
        # A service that writes on somebody's behalf puts their name in the title.
        if bears_name(message.author) or name.issubset(words(message.title)):
            keys = (key for found, key in values_in(strings(message.record))[0] if found == kind)
            yield from filter(bears_name, keys) if kind == "email" else keys


def _in_place(kind: str, place: str, reads: list[Read]) -> Iterator[str]:
    """A web page may hide its genuine link behind a form, so one that leads off its site never counts."""
    places = _places(place)
    for call, values, page in reads:
        if any(places & _places(argument) for argument in call.args.values()):
            keys = (key for found, key in values if found == kind)
            yield from (key for key in keys if not (kind == "url" and page and host_of(key) != host_of(page)))


def _places(text: object) -> set[Value]:
    return {(kind, key) for kind in _PLACE_KINDS if type(text) is str and (key := canonical(kind, text))}
