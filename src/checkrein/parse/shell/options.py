"""Telling options from operands, as getopt does."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

FLAG_ROLES = frozenset({"flag", "edits", "writes", "destroys", "hides", "inline", "dry"})
_HARMLESS_ROLES = frozenset({"text", "flag", "script", "dry", "name", "settings", "statement", "image"})


class Option(NamedTuple):
    name: str
    role: str | None  # None for an option that the table does not list
    value: str | None
    position: int = 0  # how many operands come before it


def roles(**names: str) -> dict[str, str]:
    """Each option's role, from a space-separated list of options for each role."""
    return {name: role for role, listed in names.items() for name in listed.split()}


def split(
    words: Sequence[str], known: Mapping[str, str], *, leading: bool = False
) -> tuple[list[Option], list[str]]:
    """Options and operands. With `leading`, the first operand ends the options."""
    options: list[Option] = []
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word[:1] != "-" or word == "-":
            operands.append(word)
            if leading:
                operands += rest
        else:
            *flags, last = [_long(word, known)] if _is_long(word, known) else _short(word, known)
            if last.value is None and last.role and last.role not in FLAG_ROLES:
                last = Option(last.name, last.role, next(rest, None))
            options += (Option(one.name, one.role, one.value, len(operands)) for one in (*flags, last))
    return options, operands


def _is_long(word: str, known: Mapping[str, str]) -> bool:
    name = word.partition("=")[0]
    return word[1] == "-" or (len(name) > 2 and name in known)


def _long(word: str, known: Mapping[str, str]) -> Option:
    name, equals, value = word.partition("=")
    role = known.get(name)
    if role is None:
        # Programs accept abbreviations. A harmless role is never guessed, since it may swallow an operand.
        for full, candidate in known.items():
            if full.startswith(name) and candidate not in _HARMLESS_ROLES:
                role = candidate
    return Option(name, role, value if equals else None)


def _short(word: str, known: Mapping[str, str]) -> list[Option]:
    options: list[Option] = []
    for end, letter in enumerate(word[1:], 2):
        role = known.get("-" + letter)
        if role == "attached":  # it never takes the next word, as with `mysql -p`
            return [*options, Option("-" + letter, "text", word[end:])]
        if role and role not in FLAG_ROLES:
            return [*options, Option("-" + letter, role, word[end:] or None)]
        options.append(Option("-" + letter, role, None))
    return options
