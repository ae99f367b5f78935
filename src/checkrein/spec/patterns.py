"""A schema's patterns, matched in linear time. A backtracking engine can take minutes over one argument."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jsonschema_rs

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|.", re.DOTALL)


def linear_search(pattern: str) -> Callable[[str], bool]:
    """Raises ValidationError, as for look-around and back-references."""
    options = jsonschema_rs.RegexOptions()
    return jsonschema_rs.Draft202012Validator({"pattern": pattern}, pattern_options=options).is_valid


class Pattern:
    """The `pattern` keyword, with look-aheads after a first `^`, as zod and pydantic write them.

    They all start where the text does, so each is a search of its own.
    """

    def __init__(self, parent_schema: dict[str, Any], value: str, schema_path: list[str | int]) -> None:
        try:
            self._searches = [(linear_search(part), wanted) for part, wanted in _parts(value)]
        except jsonschema_rs.ValidationError:
            raise ValueError(f"`{value}` cannot be matched in linear time") from None

    def validate(self, instance: object) -> None:
        if isinstance(instance, str) and any(search(instance) != wanted for search, wanted in self._searches):
            raise ValueError("The text does not match the pattern.")


def _parts(pattern: str) -> Iterator[tuple[str, bool]]:
    """Patterns that together say the same, each with whether it must be found."""
    outermost = list(_outermost(pattern))
    if "|" in outermost or outermost[:1] != ["^"]:
        yield pattern, True
        return
    rest = outermost[1:]
    while rest and rest[0].startswith(("(?=", "(?!")) and rest[0].endswith(")") and not _repeats(rest[1:]):
        ahead = rest.pop(0)
        yield f"^(?:{ahead[3:]}", ahead[2] == "="
    yield "^" + "".join(rest), True


def _repeats(rest: list[str]) -> bool:
    return rest[:1] in (["?"], ["*"], ["+"], ["{"])


def _outermost(pattern: str) -> Iterator[str]:
    """Each character, escape, class and group that stands in no group."""
    start = depth = 0
    for token in _TOKEN.finditer(pattern):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 or token.end() == len(pattern):
            yield pattern[start : token.end()]
            start = token.end()
