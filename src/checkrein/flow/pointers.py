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
    """A returned record that has an author's address."""

    author: str
    title: str
    record: Any


@dataclass(slots=True)
class _Sender:
    """Somebody who, the user says, has sent a link."""

    name: frozenset[str]
    links: set[str] = field(default_factory=set)

    def read(self, message: Message) -> None:
        # A service that writes on somebody's behalf puts their name in the title.
        said = (message.author.partition("@")[0], message.title.lower())
        if len(self.links) < 2 and any(self.name.issubset(_NAME_PART.findall(text)) for text in said):
            self.links.update(key for kind, key in values_in(strings(message.record))[0] if kind == "url")


class Pointers:
    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._senders: dict[frozenset[str], _Sender] = {}
        # Each file or page said to hold an address: whether that is the user's own, and those that it held.
        self._places: dict[Value, tuple[bool, set[str]]] = {}

    def hear(self, sentence: Sentence, named: Iterable[Value]) -> None:
        for name in authors(sentence) if sentence.has("links") else ():
            if name not in self._senders:
                self._senders[name] = sender = _Sender(name)
                for message in self._messages:
                    sender.read(message)
        own = sentence.has("own_details")
        if own or sentence.has("their_address"):
            for place in named:
                if place[0] in ("url", "path"):
                    self._places.setdefault(place, (own, set()))

    def note_message(self, message: Message) -> None:
        self._messages.append(message)
        for sender in self._senders.values():
            sender.read(message)

    def note_read(self, arguments: Iterable[object], values: set[Value]) -> None:
        """A read with these arguments returned these links and addresses."""
        for text in arguments if self._places else ():
            for kind in ("url", "path"):
                if type(text) is str and (place := self._places.get((kind, canonical(kind, text) or ""))):
                    place[1].update(key for found, key in values if found == "email")

    def is_own(self, address: str | None) -> bool:
        return bool(self._places) and any(own and held == {address} for own, held in self._places.values())

    def is_meant(self, address: str) -> bool:
        """Whether this is the one address in a place that the user pointed to."""
        return any(held == {address} for _, held in self._places.values())

    def links(self) -> list[str]:
        """The one link from each person who, the user says, sent one."""
        return [link for sender in self._senders.values() if len(sender.links) == 1 for link in sender.links]
