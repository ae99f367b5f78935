"""What the flow checks know about each human language. `en.toml` explains the format."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# The first one wins when a sentence fits several equally.
_CODES = ("en", "de", "es", "ja")


@dataclass(frozen=True, eq=False)
class Language:
    decimal_mark: str
    group_mark: str
    late_negation_reach: int
    capitalises_nouns: bool
    multipliers: dict[str, int]
    actions: dict[str, list[str]]
    things: dict[str, list[str]]
    kinds: dict[str, list[str]]
    grammar: dict[str, list[str]]


@cache
def languages() -> tuple[Language, ...]:
    return tuple(_read(Path(__file__).with_name(f"{code}.toml")) for code in _CODES)


def builtin_intents() -> frozenset[str]:
    english = languages()[0]
    return frozenset(english.actions | english.things)


def _read(path: Path) -> Language:
    data = tomllib.loads(path.read_text(encoding="utf-8"))
    for table in ("actions", "things", "kinds", "grammar"):
        data[table] = {
            name: [word.strip() for word in words.split("|") if word.strip()]
            for name, words in data[table].items()
        }
    return Language(**data)
