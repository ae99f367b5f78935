"""What the built-in reader knows about each human language. `en.toml` explains the format."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

# The first one wins when a message fits several equally.
CODES = ("en", "de", "es", "fr", "pt", "ja", "zh")

Table = dict[str, list[str]]
_TABLES = {"actions", "participles", "hints", "things", "kinds", "currencies", "grammar"}


@dataclass(frozen=True, eq=False)
class Language:
    decimal_mark: str
    group_mark: str
    verb: Literal["first", "first or last", "last"]
    capitalises_nouns: bool
    numbers: dict[str, int]
    actions: Table
    things: Table
    kinds: Table
    currencies: Table
    grammar: Table
    participles: Table = field(default_factory=dict)
    hints: Table = field(default_factory=dict)


@cache
def language(code: str) -> Language:
    data = tomllib.loads(Path(__file__).with_name(f"{code}.toml").read_text(encoding="utf-8"))
    for table in data.keys() & _TABLES:
        data[table] = {
            name: [word.strip() for word in words.split("|") if word.strip()]
            for name, words in data[table].items()
        }
    return Language(**data)


@cache
def languages() -> tuple[Language, ...]:
    return tuple(map(language, CODES))


def builtin_intents() -> frozenset[str]:
    english = language("en")
    return frozenset(english.actions | english.things)
