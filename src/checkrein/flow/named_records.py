"""Records that the user points at by name, and that therefore vouch for their fields."""

from collections import defaultdict

from checkrein.flow.kinds import name_key
from checkrein.flow.records import Field
from checkrein.flow.sentence import Sentence, Span
from checkrein.flow.text import lower, normalise
from checkrein.flow.trust import Trust
from checkrein.flow.user_words import UserWords


class NamedRecords:
    def __init__(self, words: UserWords) -> None:
        self._words = words
        # The records of each name. What tells two apart is the fields that outsiders cannot write.
        self._records: dict[str, dict[tuple[str, ...], tuple[Field, ...]]] = defaultdict(dict)
        self._named: dict[str, tuple[Sentence, Span]] = {}

    def add(self, name: str, fields: list[Field], vouched: list[Field]) -> None:
        """Note a record. `vouched` is those of its `fields` that did not come from the model."""
        key = name_key(name if name.isascii() else normalise(name))
        if key not in self._records:
            self._match(key)
        identity = tuple(field.key for field in fields if field.trust > Trust.PEER)
        self._records[key].setdefault(identity or tuple(field.key for field in fields), tuple(vouched))

    def reread(self, message: str) -> None:
        """A new message may name a record that was returned before it."""
        said = " ".join(lower(normalise(message)).split())
        for key in self._records:
            if key in said and key not in self._named:
                self._match(key)

    def field(self, kind: str, key: str) -> Field | None:
        """The field with this value in a record that the user named, if that name fits only one."""
        for name in self._named:
            if len(self._records[name]) == 1:
                (fields,) = self._records[name].values()
                found = next((field for field in fields if field.key == key and field.kind == kind), None)
                if found and not self._contested(name):
                    return found
        return None

    def _match(self, key: str) -> None:
        if place := self._words.title(key):
            self._named[key] = place

    def _contested(self, name: str) -> bool:
        """Whether another record's name covers some of the same words."""
        sentence, (start, end) = self._named[name]
        return any(
            other != name and there is sentence and span[0] < end and start < span[1]
            for other, (there, span) in self._named.items()
        )
