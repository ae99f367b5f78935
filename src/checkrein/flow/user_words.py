"""What the user has written in a whole conversation. A value that they merely mention may be read or fetched."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from checkrein.core.grant import Value
from checkrein.flow.kinds import canonical, name_key
from checkrein.flow.mentions import accounts, links_and_addresses
from checkrein.parse.text import normalise, stands_in, words

T = TypeVar("T")

_EXTRACTED = frozenset(("email", "url", "iban", "phone"))


class UserWords:
    """Each index reads a message when it is first needed."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._values, self._accounts = _Index(_links_in), _Index(_accounts_in)
        self._vocabulary = _Index(lambda text: words(normalise(text)))
        self._folded = _Index(lambda text: [name_key(normalise(text))])

    def add(self, text: str) -> None:
        self.messages.append(text)

    def mentions(self, kind: str, key: str) -> bool:
        if kind in _EXTRACTED:
            return (kind, key) in (self._values if kind in ("url", "email") else self._accounts).of(
                self.messages
            )
        name = name_key(key)
        return self.has_words(words(name)) and any(
            stands_in(name, text) for text in self._folded.of(self.messages)
        )

    def has_words(self, phrase: Iterable[str]) -> bool:
        return self._vocabulary.of(self.messages).issuperset(phrase)

    def names_host(self, host: str) -> bool:
        return ("host", host) in self._values.of(self.messages)


class _Index(Generic[T]):
    def __init__(self, read: Callable[[str], Iterable[T]]) -> None:
        self._read, self._found, self._count = read, set[T](), 0

    def of(self, messages: list[str]) -> set[T]:
        while self._count < len(messages):
            self._found.update(self._read(messages[self._count]))
            self._count += 1
        return self._found


def _accounts_in(message: str) -> set[Value]:
    return {(kind, key) for kind, value in accounts(normalise(message)) if (key := canonical(kind, value))}


def _links_in(message: str) -> set[Value]:
    from checkrein.flow.reader import named_links

    text = normalise(message)
    found = [("url", link) for link in named_links(text)]
    found += [one for one in links_and_addresses(text) if one[0] == "email"] if "@" in text else []
    values = {(kind, key) for kind, value in found if (key := canonical(kind, value))}
    return values | {("host", host_of(key)) for kind, key in values if kind == "url"}


def host_of(url_key: str) -> str:
    return url_key.partition("/")[0]
