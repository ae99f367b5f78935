"""Finds the known words of a language in a sentence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from checkrein.parse.text import LETTER, is_unspaced, lower, normalise
from checkrein.spec.languages import Language, languages


class Term(NamedTuple):
    """What a known word means: its grammatical roles, and the intent groups and kinds that it names."""

    roles: frozenset[str]
    actions: frozenset[str]
    things: frozenset[str]
    kinds: frozenset[str]


class Mark(NamedTuple):
    start: int
    end: int
    term: Term


class Lexicon:
    """One language's words, and the operator's."""

    def __init__(self, language: Language, intents: Mapping[str, Sequence[str]]) -> None:
        self.language = language
        actions = {group: added for group, added in intents.items() if group not in language.things}
        things = {group: added for group, added in intents.items() if group in language.things}
        tables = (
            _by_word(language.grammar),
            _by_word(language.actions, actions),
            _by_word(language.things, things),
            _by_word(language.kinds),
        )
        entries = sorted({word for table in tables for word in table}, key=len, reverse=True)
        stems = [entry for entry in entries if entry.endswith("*")]

        @cache
        def term(entry: str) -> Term:
            # A word means what it is listed under, and what each stem that it starts with does.
            listings = [entry, *(stem for stem in stems if entry.startswith(stem[:-1]))]
            return Term(*(frozenset().union(*(table.get(word, ()) for word in listings)) for table in tables))

        self._entries, self._term = frozenset(entries), term
        loose = [entry for entry in entries if is_unspaced(entry) or not entry[0].isalnum()]
        partial = {*loose, *stems}
        whole = [entry for entry in entries if entry not in partial]
        self._pattern = re.compile(
            rf"(?<!{LETTER})(?<![.@/])(?<!\w-)(?:({_any(whole)})(?![-.@/]?{LETTER})|({_any(stems)}){LETTER}*)"
            rf"|({_any(loose)})"
        )

    def marks(self, text: str, start: int, end: int) -> list[Mark]:
        """The known words in part of a lower-case text."""
        return [
            Mark(*found.span(), self._term(self._entry(found)))
            for found in self._pattern.finditer(text, start, end)
        ]

    def _entry(self, found: re.Match[str]) -> str:
        word = found[1] or found[3]
        return word if word in self._entries else f"{found[2] or found[3]}*"


def lexicons(intents: Mapping[str, Sequence[str]]) -> tuple[Lexicon, ...]:
    return _lexicons(tuple((group, tuple(added)) for group, added in intents.items()))


@lru_cache(maxsize=16)
def _lexicons(intents: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[Lexicon, ...]:
    return tuple(Lexicon(language, dict(intents)) for language in languages())


def _by_word(*tables: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for table in tables:
        for name, entries in table.items():
            for entry in entries:
                names[" ".join(lower(normalise(entry)).split())].add(name)
    return names


def _any(entries: Iterable[str]) -> str:
    """An alternation, grouped by first character so that the engine tries few branches."""
    endings = defaultdict(list)
    for entry in entries:
        if word := entry.removesuffix("*"):
            endings[word[0]].append(re.escape(word[1:]))
    return "|".join(f"{re.escape(first)}(?:{'|'.join(rest)})" for first, rest in endings.items()) or "(?!)"
