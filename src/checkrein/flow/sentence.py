"""Splits a message into sentences, and reads what each asks for and what it forbids."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from checkrein.flow.lexicon import Lexicon, Mark
from checkrein.parse.text import LETTER, TOKEN, lower

Span = tuple[int, int]

_QUOTE = (
    rf"(?<!{LETTER})(?:'[^\n]{{1,300}}?'|\"[^\n\"]{{1,300}}\"|`[^\n`]{{1,300}}`)(?!{LETTER})"
    r"|[“„][^\n“”„]{1,300}[”“]|«[^\n«»]{1,300}»|「[^\n「」]{1,300}」|『[^\n『』]{1,300}』"
)
_QUOTES = re.compile(_QUOTE)
# A line break alone ends nothing, or a wrapped "do not" would lose its verb.
_BREAK = re.compile(
    rf"{_QUOTE}|(?P<end>(?<!\b[Nn][or])(?<!\be\.g)(?<!\bi\.e)[.!?;](?=\s|$)|。|(?<=[^\x00-\x7f])[!?]"
    r"|(?<!:)\n(?=\n|[A-ZÄÖÜ¿¡]))"
)
_SPACE = re.compile(r"\s+")
_SCOPES = ("prohibitions", "exclusions", "negations", "reports")


def sentences(text: str, lexicons: Sequence[Lexicon]) -> Iterator["Sentence"]:
    start = 0
    for end in (*(found.end() for found in _BREAK.finditer(text) if found["end"]), len(text)):
        if part := _SPACE.sub(" ", text[start:end]).strip():
            yield Sentence(part, lexicons)
        start = end


class Sentence:
    """One sentence, read in the language that knows most of it."""

    def __init__(self, text: str, lexicons: Sequence[Lexicon]) -> None:
        self.text = text
        self.lowered = lower(text)
        self.quotes = {found.start() + 1: found.end() - 1 for found in _QUOTES.finditer(text)}
        self._quote_starts = list(self.quotes)
        self.marks, self.language = max(
            ((lexicon.marks(self.lowered, 0, len(text)), lexicon.language) for lexicon in lexicons),
            key=lambda reading: sum(mark.end - mark.start for mark in reading[0]),
        )
        self._starts = [mark.start for mark in self.marks]
        self.asks: set[str] = set()
        self.forbids: set[str] = set()
        self.hands_over = False
        self.things = {thing for mark in self.marks for thing in mark.term.things}
        self._roles = {role for mark in self.marks for role in mark.term.roles}
        self._barred = bytearray(len(text))
        self._read([mark for mark in self.marks if not self.quoted(mark.start)])

    @cached_property
    def tokens(self) -> dict[int, int]:
        """The end of each token, by its start."""
        return dict(found.span() for found in TOKEN.finditer(self.text))

    @cached_property
    def token_ends(self) -> dict[int, int]:
        """The start of each token, by its end."""
        return {end: start for start, end in self.tokens.items()}

    @cached_property
    def offered(self) -> str:
        """The sentence with what it rules out blanked: "do not write to X" does not name X."""
        if not any(self._barred):
            return self.text
        return "".join(" " if barred else char for char, barred in zip(self.text, self._barred, strict=True))

    def quoted(self, position: int) -> bool:
        index = bisect_right(self._quote_starts, position)
        return index > 0 and position < self.quotes[self._quote_starts[index - 1]]

    def mark_at(self, position: int) -> Mark | None:
        index = bisect_right(self._starts, position)
        return self.marks[index - 1] if index and position < self.marks[index - 1].end else None

    def mark_before(self, position: int) -> Mark | None:
        """The known word that ends just before `position`."""
        return self.mark_at(position - (2 if self.text[position - 1 : position] == " " else 1))

    def mark_after(self, position: int) -> Mark | None:
        """The known word that starts just after `position`."""
        index = bisect_left(self._starts, position)
        found = self.marks[index] if index < len(self.marks) else None
        return found if found and self.text[position : min(found.start, position + 2)] in ("", " ") else None

    def has(self, role: str) -> bool:
        return role in self._roles

    def is_bare(self) -> bool:
        """Whether this holds nothing but words such as "yes" and "thanks", and is no question."""
        return not self.text.endswith("?") and all(
            (mark := self.mark_at(start)) is not None and mark.term.roles & {"affirmations", "courtesies"}
            for start in self.tokens
        )

    def _read(self, marks: list[Mark]) -> None:
        clause = _Clause(0)
        for mark in marks:
            roles = mark.term.roles
            if "contrasts" in roles or ("pauses" in roles and clause.scope != "prohibitions"):
                self._close(clause, mark.start)
                clause = _Clause(mark.end)
            if "late_negations" in roles:
                clause.cancel_since(mark.start - self.language.late_negation_reach)
            if scope := next((name for name in _SCOPES if name in roles), None):
                clause.enter(scope, mark.start)
            elif "handovers" in roles or (mark.term.actions and self._is_verb(mark)):
                clause.take(mark)
        self._close(clause, len(self.text))

    def _close(self, clause: "_Clause", end: int) -> None:
        self.asks.update(*(mark.term.actions for mark in clause.wanted))
        self.forbids.update(*(mark.term.actions for mark in clause.refused))
        self.hands_over |= any("handovers" in mark.term.roles for mark in clause.wanted)
        if clause.refused or clause.scope in ("prohibitions", "exclusions"):
            self._barred[clause.barred_from : end] = b"\1" * (end - clause.barred_from)

    def _is_verb(self, mark: Mark) -> bool:
        if "nouns_too" not in mark.term.roles:
            return True
        if not self.text[max(mark.start - 2, 0) : mark.start].strip()[-1:].isalnum():
            return True
        before = self.mark_before(mark.start)
        return before is not None and not before.term.roles.isdisjoint(("leads", "contrasts", *_SCOPES))


@dataclass
class _Clause:
    """The actions of a clause so far, and the negation that the next one would fall under."""

    barred_from: int
    scope: str = ""
    wanted: list[Mark] = field(default_factory=list)
    refused: list[Mark] = field(default_factory=list)

    def enter(self, scope: str, position: int) -> None:
        if not self.scope and not self.refused:
            self.barred_from = position
        if self.scope in ("", "reports") or scope == "prohibitions":
            self.scope = scope

    def take(self, action: Mark) -> None:
        if self.scope != "reports":
            (self.refused if self.scope else self.wanted).append(action)

    def cancel_since(self, position: int) -> None:
        while self.wanted and self.wanted[-1].end >= position:
            self.refused.append(self.wanted.pop())
