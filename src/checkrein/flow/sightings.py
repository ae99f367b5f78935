"""Links and addresses that have appeared in content, and where."""

import re
from collections import deque
from collections.abc import Set
from urllib.parse import urljoin

from checkrein.core.grant import Value
from checkrein.flow.kinds import canonical
from checkrein.flow.mentions import links_and_addresses
from checkrein.parse.address import mailboxes

_RELATIVE_LINK = re.compile(r"""(?:href=["']|action=["']|\]\()([\w./][^\s"'():]{0,999})["')]""")


def values_in(texts: list[str], page: str | None = None) -> tuple[set[Value], set[Value]]:
    """Every link and address in `texts`, and those of them that stand in prose rather than alone.

    Relative links resolve against `page`, a canonical URL.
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
    joined = "\n".join(prose)
    in_prose = set(links_and_addresses(joined.replace("&amp;", "&")))
    if page:
        in_prose.update(("url", urljoin(f"https://{page}", link)) for link in _RELATIVE_LINK.findall(joined))
    in_prose = in_prose and _canonical(in_prose)
    return (_canonical(alone) | in_prose if alone else in_prose), in_prose


def _canonical(found: set[Value]) -> set[Value]:
    return {(kind, key) for kind, text in found if (key := canonical(kind, text))}


class Sightings:
    def __init__(self) -> None:
        self._tools: dict[Value, tuple[str, ...]] = {}
        self._in_prose: set[Value] = set()
        self._unread: deque[list[str]] = deque()
        self._private_source: object = None
        self._shared_links: set[Value] = set()

    def add(self, origin: str, values: Set[Value], in_prose: Set[Value] = frozenset()) -> None:
        self._catch_up()
        self._note(origin, values, in_prose)

    def add_context(self, texts: list[str]) -> None:
        """They are searched when first needed, so a reply with no call and no link does not wait for it."""
        self._unread.append(texts)

    def origins(self, value: Value) -> tuple[str, ...]:
        self._catch_up()
        return self._tools.get(value, ())

    def is_in_prose(self, value: Value) -> bool:
        self._catch_up()
        return value in self._in_prose

    def note_private(self, source: object, links: set[Value] | None) -> None:
        """Note a private result. `links` is given if all who can write to `source` can read it too."""
        if self._private_source in (None, source) and links is not None:
            self._private_source = source
            self._shared_links |= links
        else:
            self._private_source = False
            self._shared_links.clear()

    def hides_nothing_from_author(self, link: Value) -> bool:
        """Whether all private content so far is in the one shared place where `link` was written."""
        return link in self._shared_links

    def _catch_up(self) -> None:
        while self._unread:
            self._note("context", *values_in(self._unread[0]))
            self._unread.popleft()

    def _note(self, origin: str, values: Set[Value], in_prose: Set[Value]) -> None:
        self._in_prose |= in_prose
        for value in values:
            if origin not in (origins := self._tools.get(value, ())):
                self._tools[value] = (*origins, origin)
