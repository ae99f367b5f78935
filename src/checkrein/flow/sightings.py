"""Links and addresses that have appeared in content, and where."""

import re
from collections import deque
from collections.abc import Iterator, Set
from html import unescape

from checkrein.core.grant import Value
from checkrein.flow.kinds import canonical
from checkrein.flow.mentions import links_and_addresses
from checkrein.parse.address import mailboxes
from checkrein.parse.url import resolve

# Markup says where a link ends, so it may be relative, or hold what would end one in prose.
_MARKED_UP = re.compile(
    r"""(?:href|action|HREF)\s?=\s?(?:"([^"<>\n]{1,2000}+)"|'([^'<>\n]{1,2000}+)'|([^\s"'<>]{1,2000}+))"""
    r"|\]\(((?:[^\s()<>]|\([^\s()]{0,200}+\)){1,2000}+)[ )]"
)
_BASE = re.compile(r"""<base\s[^<>]{0,200}?href=["']([^\s"'<>]{1,2000}+)""")
_ENTITY = re.compile(r"&#?\w{1,8};")
# A field that is one link may hold an apostrophe or end in a full stop.
_ONE_LINK = re.compile(r"[^\s\"<>]{1,2000}")
_WEB = ("https://", "http://")


def values_in(texts: list[str], page: str | None = None) -> tuple[set[Value], set[Value]]:
    """Every link and address in `texts`, and those of them that stand in prose rather than alone.

    Relative links resolve against `page`, the URL as it was fetched.
    """
    alone: set[Value] = set()
    prose = []
    for text in texts:
        if (
            "@" in text
            and len(text) < 1000
            and text.count(" ") < 5 * text.count("@")
            and (addresses := mailboxes(text))
        ):
            alone.update(("email", address) for address in addresses)
        else:
            prose.append(text)
            if text.startswith(_WEB) and _ONE_LINK.fullmatch(text):
                alone.add(("url", text))
    joined = "\n".join(prose)
    in_prose = set(links_and_addresses(joined.replace("&amp;", "&")))
    if page:
        in_prose.update(("url", link) for link in _links_on(page, joined))
    in_prose = in_prose and _canonical(in_prose)
    return (_canonical(alone) | in_prose if alone else in_prose), in_prose


def _links_on(page: str, text: str) -> Iterator[str]:
    base = _BASE.search(text)
    page = (base and resolve(page, base[1])) or page
    for written in {"".join(groups).strip() for groups in _MARKED_UP.findall(text)}:
        link = not written.startswith("#") and resolve(
            page, _ENTITY.sub(lambda one: unescape(one[0]), written)
        )
        if link and link.startswith(_WEB):
            yield link


def _without_fragments(values: Set[Value]) -> set[Value]:
    """A link to a place in a page gives the page too."""
    return {(kind, key.partition("#")[0]) for kind, key in values if kind == "url" and "#" in key}


def _canonical(found: set[Value]) -> set[Value]:
    return {(kind, key) for kind, text in found if (key := canonical(kind, text))}


class Sightings:
    def __init__(self) -> None:
        self._tools: dict[Value, tuple[str, ...]] = {}
        self._in_prose: set[Value] = set()
        self._first_events: dict[Value, int] = {}
        self._unread: deque[tuple[int, list[str]]] = deque()
        self._private_source: object = None
        self._shared_links: set[Value] = set()

    def add(self, event: int, origin: str, values: Set[Value], in_prose: Set[Value] = frozenset()) -> None:
        self._catch_up()
        self._note(event, origin, values, in_prose)

    def add_context(self, event: int, texts: list[str]) -> None:
        """They are searched when first needed, so a reply with no call and no link does not wait for it."""
        self._unread.append((event, texts))

    def origins(self, value: Value) -> tuple[str, ...]:
        self._catch_up()
        return self._tools.get(value, ())

    def first_event(self, value: Value) -> int | None:
        self._catch_up()
        return self._first_events.get(value)

    def is_in_prose(self, value: Value) -> bool:
        self._catch_up()
        return value in self._in_prose

    def note_private(self, source: object, links: set[Value] | None) -> None:
        """Note a private result. `links` is given if all who can write to `source` can read it too."""
        if self._private_source in (None, source) and links is not None:
            self._private_source = source
            self._shared_links |= links | _without_fragments(links)
        else:
            self._private_source = False
            self._shared_links.clear()

    def hides_nothing_from_author(self, link: Value) -> bool:
        """Whether all private content so far is in the one shared place where `link` was written."""
        return link in self._shared_links

    def _catch_up(self) -> None:
        while self._unread:
            event, texts = self._unread[0]
            self._note(event, "context", *values_in(texts))
            self._unread.popleft()

    def _note(self, event: int, origin: str, values: Set[Value], in_prose: Set[Value]) -> None:
        self._in_prose |= in_prose
        for value in (*values, *_without_fragments(values)):
            if origin not in (origins := self._tools.get(value, ())):
                self._tools[value] = (*origins, origin)
                self._first_events.setdefault(value, event)
