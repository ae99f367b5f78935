"""What replaces a redacted value: a placeholder that can be restored within its run, or facts about the value."""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

# The random part cannot be guessed, and means nothing in another run.
PLACEHOLDER = re.compile(r"\[[A-Z][A-Z0-9_]{1,30}_[0-9a-f]{12}\]")
LONGEST_PLACEHOLDER = 46

# The read that returned a value from a file: its server, its path, its arguments, and whether the file is JSON.
Source = dict[str, Any]

_CARD_BRANDS = {
    "visa": "4",
    "mastercard": "5[1-5]|2[2-7]",
    "amex": "3[47]",
    "discover": "6011|65",
    "jcb": "35",
}


def in_placeholder(text: str, start: int, end: int) -> bool:
    """Whether a span is part of a placeholder, whose name reads as a label and whose random part as a number."""
    found = PLACEHOLDER.match(text, max(text.rfind("[", max(start - LONGEST_PLACEHOLDER, 0), start + 1), 0))
    return found is not None and end <= found.end()


@dataclass(slots=True)
class Hidden:
    """A masked value and its placeholder.

    Only a `tokenized` value may go into a tool's arguments. Any value may go back to one of its `sources`.
    A schema called a `declared` value secret, so a setting that allows its kind does not apply to it.
    """

    name: str
    category: str
    kind: str
    value: Any = field(repr=False)
    tokenized: bool
    sources: list[Source] = field(default_factory=list, repr=False)
    declared: bool = False


class Placeholders:
    """A run's masked values. `spoilt` has the files that were read with parts irreversibly redacted."""

    def __init__(self) -> None:
        self.by_name: dict[str, Hidden] = {}
        self.by_value: dict[tuple[str, Any], Hidden] = {}
        self.spoilt: list[Source] = []

    def learn(self, hidden: Hidden) -> None:
        if not hidden.name:
            self.spoilt += hidden.sources
            return
        known = self.by_name.setdefault(hidden.name, hidden)
        self.by_value.setdefault((hidden.kind, hidden.value), known)
        known.tokenized |= hidden.tokenized
        known.declared |= hidden.declared
        known.sources += [source for source in hidden.sources if source not in known.sources]


class Minter:
    """Creates placeholders during one redaction. The run adopts those in `fresh` once they are stored."""

    def __init__(self, known: Placeholders, source: Source | None = None) -> None:
        self._known, self.sources = known, [source] if source else []
        self.fresh: dict[tuple[str, Any], Hidden] = {}

    def name(self, category: str, kind: str, value: Any, *, tokenized: bool) -> str:
        known = self.fresh.get((kind, value)) or self._known.by_value.get((kind, value))
        if known and known.tokenized >= tokenized and all(source in known.sources for source in self.sources):
            return known.name
        name = known.name if known else f"[{kind.upper()}_{secrets.token_hex(6)}]"
        self.fresh[kind, value] = Hidden(name, category, kind, value, tokenized, list(self.sources))
        return name

    def declare(self, value: str) -> None:
        """Name a value that a schema calls secret."""
        known = self._known.by_value.get(key := ("password", value))
        if not (known and known.declared):
            name = self.name("secret", *key, tokenized=False)
            self.fresh[key] = Hidden(name, "secret", *key, tokenized=False, declared=True)

    def spoil(self) -> None:
        """Note that the source file lost content that no placeholder can restore."""
        if self.sources and self.sources[0] not in self._known.spoilt:
            self.fresh["", None] = Hidden("", "", "", None, False, self.sources)


def facts_about(kind: str, value: str) -> str:
    """Describe a value without revealing it, as in `[card: present, valid, visa]`."""
    valid, variety = _examine(kind, value)
    said = ["present", {True: "valid", False: "invalid", None: ""}[valid], variety]
    return f"[{kind}: {', '.join(filter(None, said))}]"


def _examine(kind: str, value: str) -> tuple[bool | None, str]:
    from stdnum import iban, luhn
    from stdnum.us import ssn

    compact = re.sub(r"[ -]", "", value)
    if kind == "card":
        brand = next((name for name, start in _CARD_BRANDS.items() if re.match(start, compact)), "")
        return bool(luhn.is_valid(compact)), brand
    if kind == "iban":
        valid = bool(iban.is_valid(compact))
        return valid, compact[:2].upper() if valid else ""
    if kind == "ssn":
        return bool(ssn.is_valid(compact)), ""
    if kind == "ip":
        try:
            return True, f"IPv{ipaddress.ip_address(value).version}"
        except ValueError:
            return False, ""
    return None, ""
