"""Records that the user points at by name, and that therefore vouch for their fields."""

from collections import defaultdict

from checkrein.flow.kinds import name_key
from checkrein.flow.records import Field
from checkrein.flow.sentence import Sentence, Span
from checkrein.flow.trust import Trust
from checkrein.flow.user_words import UserWords
from checkrein.parse.text import TOKEN, lower, normalise


class NamedRecords:
    def __init__(self, words: UserWords) -> None:
        self._words = words
        # For each name, the first record's identity and fields; None once a second record has that name.
        self._records: dict[str, tuple[list[str], list[Field]] | None] = {}
        self._unnamed_by_token: dict[str, list[str]] = defaultdict(list)
        self._spans: dict[Sentence, list[tuple[Span, str]]] = defaultdict(list)
        self._named_fields: dict[tuple[str, str], list[tuple[str, Field]]] = defaultdict(list)

    def add(self, title: str, fields: list[Field], vouched: list[Field]) -> None:
        """Note a record. `vouched` is those of its `fields` that did not come from the model."""
        name = name_key(title if title.isascii() else normalise(title))
        # What tells two records apart is the fields that outsiders cannot write.
        identity = [field.key for field in fields if field.trust > Trust.PEER] or [
            field.key for field in fields
        ]
        if name in self._records:
            if (first := self._records[name]) and first[0] != identity:
                self._records[name] = None
        elif token := TOKEN.search(name):
            self._records[name] = identity, vouched
            if not (self._words.has_token(token[0]) and self._match(name)):
                self._unnamed_by_token[token[0]].append(name)

    def reread(self, message: str) -> None:
        """A new message may name a record that was returned before it."""
        if self._unnamed_by_token:
            for token in self._unnamed_by_token.keys() & TOKEN.findall(lower(normalise(message))):
                self._unnamed_by_token[token] = [
                    name for name in self._unnamed_by_token[token] if not self._match(name)
                ]

    def field(self, kind: str, key: str) -> Field | None:
        """The field with this value in a record that the user named, if that name fits only one."""
        return next(
            (field for name, field in self._named_fields.get((kind, key), ()) if self._records[name]), None
        )

    def _match(self, name: str) -> bool:
        if not (place := self._words.title(name)):
            return False
        sentence, (start, end) = place
        spans = self._spans[sentence]
        # Two names that cover some of the same words are as good as one name for two records.
        for (other_start, other_end), other in spans:
            if other_start < end and start < other_end:
                self._records[name] = self._records[other] = None
        spans.append(((start, end), name))
        for field in record[1] if (record := self._records[name]) else ():
            self._named_fields[field.kind, field.key].append((name, field))
        return True
