"""Records that the user can point at by name, and that then vouch for their fields."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from checkrein.core.grant import Value
from checkrein.flow.kinds import name_key
from checkrein.flow.records import Field
from checkrein.flow.trust import Trust
from checkrein.parse.text import TOKEN, normalise

# What a mail program puts before a subject, in any language: `Re:`, `AW:`, `回复:`, `[EXTERNAL]`.
_PREFIXES = re.compile(r"(?:[^\W\d_]{1,4} ?: ?|\[[^\]]{1,20}\] ?)*")


class NamedRecords:
    def __init__(self) -> None:
        self._identities: dict[str, list[str] | None] = {}  # None once a second record has that title
        self._fields: dict[Value, list[tuple[str, Field]]] = defaultdict(list)
        self._unindexed: list[str] = []
        self._by_token: dict[str, list[str]] = defaultdict(list)

    def add(self, title: str, fields: list[Field], vouched: list[Field]) -> None:
        """Note a record. `vouched` is those of its `fields` that did not come from the model."""
        name = name_key(title if title.isascii() else normalise(title))
        # What tells two records apart is the fields that outsiders cannot write.
        identity = [one.key for one in fields if one.trust > Trust.PEER] or [one.key for one in fields]
        if name in self._identities:
            if self._identities[name] != identity:
                self._identities[name] = None
            return
        self._identities[name] = identity
        self._unindexed.append(name)
        for field in vouched:
            self._fields[field.kind, field.key].append((name, field))

    def holding(self, value: Value) -> Iterator[tuple[str, str, Field]]:
        """For each record with this value: its title, a name by which a user may call it, and the field."""
        for title, field in self._fields.get(value, ()):
            for name in {title, _bare(title)} - {""}:
                yield title, name, field

    def is_only(self, title: str, name: str, is_named: Callable[[str], bool]) -> bool:
        """Whether `name` can mean no record but the one with this title.

        Another could be meant if its title holds the name, or is named too and shares some of the same words.
        """
        identity, tokens = self._identities[title], TOKEN.findall(name)
        while self._unindexed:
            for token in set(TOKEN.findall(other := self._unindexed.pop())):
                self._by_token[token].append(other)
        holders = min((self._by_token.get(token, []) for token in tokens), key=len, default=[])
        rivals = {other for other in holders if _holds(TOKEN.findall(other), tokens)}
        rivals.update(other for other in self._overlapping(tokens) if is_named(_bare(other)))
        return identity is not None and all(self._identities[other] == identity for other in rivals)

    def _overlapping(self, tokens: list[str]) -> Iterator[str]:
        for other in {other for token in tokens for other in self._by_token.get(token, ())}:
            theirs = TOKEN.findall(_bare(other))
            sizes = range(1, min(len(tokens), len(theirs)))
            if _holds(tokens, theirs) or any(
                tokens[-n:] == theirs[:n] or theirs[-n:] == tokens[:n] for n in sizes
            ):
                yield other


def _bare(title: str) -> str:
    return _PREFIXES.sub("", title, count=1)


def _holds(tokens: list[str], part: list[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(tokens)} "
