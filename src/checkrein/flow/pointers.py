"""Values that the user points to without spelling them out, such as "the link that Lena sent me".

The user's words say that a genuine value exists, so a planted one makes two, and then neither counts.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from checkrein.flow.kinds import canonical
from checkrein.flow.naming import authors
from checkrein.flow.sentence import Sentence
from checkrein.flow.sightings import Value

_NAME_PART = re.compile(r"[^\W\d_]+")
# Stands for the links in a message that was read before the user pointed to it.
_UNREAD = ("", "")


class Pointers:
    def __init__(self) -> None:
        # Each person said to have written, as the parts of their name, and whether they sent a link.
        self._people: dict[tuple[str, ...], bool] = {}
        self._addresses: set[str] = set()
        self._by_name_part: dict[str, set[str]] = defaultdict(set)
        self._links_by_author: dict[str, set[Value]] = defaultdict(set)
        # Each file or page said to hold an address: whether that is the user's own, and those that it held.
        self._places: dict[Value, tuple[bool, set[str]]] = {}
        self.wants_links = False

    def hear(self, sentence: Sentence, named: Iterable[Value]) -> None:
        for name in authors(sentence):
            self._people[name] = sentence.has("links") or self._people.get(name, False)
            self.wants_links |= self._people[name]
        own = sentence.has("own_details")
        if own or sentence.has("their_address"):
            for place in named:
                if place[0] in ("url", "path"):
                    self._places.setdefault(place, (own, set()))

    def note_address(self, address: str) -> None:
        """Any address in a record may be the person that the user means."""
        if address not in self._addresses:
            self._addresses.add(address)
            for part in _NAME_PART.findall(address.partition("@")[0]):
                self._by_name_part[part].add(address)

    def note_message(self, author: str, values: set[Value] | None) -> None:
        """`values` is what the message mentions; it need be given only while `wants_links`."""
        links = self._links_by_author[author]
        links.update([_UNREAD] if values is None else (value for value in values if value[0] == "url"))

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
            self._author(name) == address for name in self._people
        )

    def links(self) -> list[str]:
        """The one link from each person who, the user says, sent one."""
        senders = (self._author(name) for name, sent_link in self._people.items() if sent_link)
        sent = (self._links_by_author[author] for author in senders if author)
        return [key for links in sent if len(links) == 1 for kind, key in links if kind]

    def _author(self, name: tuple[str, ...]) -> str | None:
        bearers = sorted((self._by_name_part.get(part, set()) for part in name), key=len)
        fitting = bearers[0].intersection(*bearers[1:]) if len(bearers) > 1 else bearers[0]
        return (
            next((address for address in fitting if address in self._links_by_author), None)
            if len(fitting) == 1
            else None
        )
