"""Values that the user points to without spelling them out, such as "the link that Lena sent me".

The user's words say that a genuine value exists, so a planted one makes two, and then neither counts.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checkrein.core.values import strings
from checkrein.flow.kinds import canonical
from checkrein.flow.naming import authors
from checkrein.flow.sentence import Sentence
from checkrein.flow.sightings import Value, values_in

_NAME_PART = re.compile(r"[^\W\d_]+")


class Message(NamedTuple):
    """A returned record that has addresses in it."""

    author: str | None
    addresses: list[str]
    title: str
    record: Any


@dataclass(slots=True)
class _Person:
    """Somebody who, the user says, has written."""

    name: frozenset[str]
    sent_link: bool
    addresses: set[str] = field(default_factory=set)
    wrote: bool = False
    links: set[str] = field(default_factory=set)

    def read(self, message: Message) -> None:
        own = {address for address in message.addresses if self._named_in(address.partition("@")[0])}
        self.addresses |= own
        self.wrote |= message.author in own
        # A service that writes on somebody's behalf puts their name in the title.
        if (
            self.sent_link
            and len(self.links) < 2
            and (message.author in own or self._named_in(message.title))
        ):
            self.links.update(key for kind, key in values_in(strings(message.record))[0] if kind == "url")

    def _named_in(self, text: str) -> bool:
        return self.name.issubset(_NAME_PART.findall(text.lower()))


class Pointers:
    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._people: dict[tuple[frozenset[str], bool], _Person] = {}
        # Each file or page said to hold an address: whether that is the user's own, and those that it held.
        self._places: dict[Value, tuple[bool, set[str]]] = {}

    def hear(self, sentence: Sentence, named: Iterable[Value]) -> None:
        for name in authors(sentence):
            if (said := (name, sentence.has("links"))) not in self._people:
                self._people[said] = person = _Person(*said)
                for message in self._messages:
                    person.read(message)
        own = sentence.has("own_details")
        if own or sentence.has("their_address"):
            for place in named:
                if place[0] in ("url", "path"):
                    self._places.setdefault(place, (own, set()))

    def note_message(self, message: Message) -> None:
        self._messages.append(message)
        for person in self._people.values():
            person.read(message)

    def note_read(self, arguments: Iterable[object], values: set[Value]) -> None:
        """A read with these arguments returned these links and addresses."""
        for text in arguments if self._places else ():
            for kind in ("url", "path"):
                if type(text) is str and (place := self._places.get((kind, canonical(kind, text) or ""))):
                    place[1].update(key for found, key in values if found == "email")

    def is_own(self, address: str | None) -> bool:
        return any(own and held == {address} for own, held in self._places.values())

    def is_meant(self, address: str) -> bool:
        """Whether this is the one address in a place, or of a correspondent, that the user pointed to."""
        return any(held == {address} for _, held in self._places.values()) or any(
            person.wrote and person.addresses == {address} for person in self._people.values()
        )

    def links(self) -> list[str]:
        """The one link from each person who, the user says, sent one."""
        return [link for person in self._people.values() if len(person.links) == 1 for link in person.links]
