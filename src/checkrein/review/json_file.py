"""A file of JSON values, one after another. That covers both JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from checkrein.core.errors import Problem, UsageError
from checkrein.core.reading import read_within

MAX_BYTES = 256 * 2**20

_SPACE = re.compile(r"[\s\ufeff]*")  # files joined with `cat` keep each one's byte-order mark
_SEPARATOR = re.compile(r"[\s,:]*")
_ENCODED = re.compile(r'\s*[\[{"]')
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True, slots=True, repr=False)
class JsonValue:
    """A value, and what it takes to find its line should something be wrong with it."""

    value: Any
    file: str
    text: str
    start: int
    path: tuple[str | int, ...] = ()

    def child(self, step: str | int) -> Self:
        return type(self)(self.value[step], self.file, self.text, self.start, (*self.path, step))

    def children(self) -> list[Self]:
        return [self.child(index) for index in range(len(self.value))]

    def holding(self, value: Any) -> Self:
        """A value that was worked out from this one, and is reported at the same place."""
        return type(self)(value, self.file, self.text, self.start, self.path)

    def parsed(self) -> Self:
        """JSON text counts as its value, however often it was encoded."""
        value = self.value
        while isinstance(value, str) and _ENCODED.match(value):
            try:
                value = json.loads(value)
            except (RecursionError, ValueError):
                break
        return self if value is self.value else self.holding(value)

    def find(self, path: str) -> Self | None:
        """What a dotted path leads to. A key may itself hold dots, and a number picks from a list."""
        holder = self.parsed()
        if isinstance(holder.value, dict) and "." not in path:
            return holder.child(path) if path in holder.value else None
        steps = path.split(".")
        for length in range(len(steps), 0, -1):
            key, rest = ".".join(steps[:length]), ".".join(steps[length:])
            if isinstance(holder.value, dict) and key in holder.value:
                member = holder.child(key)
            elif isinstance(holder.value, list) and key.isdecimal() and int(key) < len(holder.value):
                member = holder.child(int(key))
            else:
                continue
            if found := (member.find(rest) if rest else member):
                return found
        return None

    def first(self, *paths: str) -> Self | None:
        """What the first of these paths holds that leads to more than null or empty text."""
        found = map(self.parsed().find, paths)
        return next((one for one in found if one and one.value not in (None, "")), None)

    def label(self, *paths: str) -> str | None:
        """The first name or id at one of these paths."""
        values = (one.value for one in map(self.parsed().find, paths) if one and one.value != "")
        return next((str(value) for value in values if type(value) in (str, int)), None)

    def members(self, *paths: str) -> list[Self]:
        """The items of the first list at one of these paths."""
        if not (member := self.first(*paths)):
            return []
        if not isinstance((member := member.parsed()).value, list):
            raise member.error("This must be a list.")
        return member.children()

    def error(self, message: str) -> UsageError:
        at = self.start
        for step in self.path:
            if (found := _descend(self.text, at, step)) is None:
                break
            at = found
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return _error(self.file, self.text.count("\n", 0, at) + 1, message, key.lstrip("."))


def read_values(path: Path) -> Iterator[JsonValue]:
    file, text = str(path), _read_text(path)
    at = _skip(_SPACE, text, 0)
    while at < len(text):
        try:
            value, end = _decode(text, at)
        except json.JSONDecodeError as error:
            raise _not_json(file, text, at, error) from None
        except (RecursionError, ValueError):
            whole = JsonValue(None, file, text, at)
            raise whole.error("The JSON is nested too deeply, or holds too long a number.") from None
        yield JsonValue(value, file, text, at)
        at = _skip(_SPACE, text, end)


def _read_text(path: Path) -> str:
    with path.open("rb") as stream:
        data = read_within(stream, MAX_BYTES)
    if data is None:
        raise _error(str(path), None, f"The file is larger than {MAX_BYTES // 2**20} MiB. Split it.")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _error(str(path), line, "The file is not UTF-8 text. Save it as UTF-8.") from None


def _not_json(file: str, text: str, start: int, error: json.JSONDecodeError) -> UsageError:
    """A line that was cut short fails only on the next one, so the value's first line is named too."""
    first = text.count("\n", 0, start) + 1
    within = "" if first == error.lineno else f", in the value that starts on line {first}"
    cause = error.msg.removesuffix(" at")
    return _error(file, error.lineno, f"Not valid JSON: {cause} at column {error.colno}{within}.")


def _error(file: str, line: int | None, message: str, key: str = "") -> UsageError:
    return UsageError(str(Problem(file, line, key, message)))


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _descend(text: str, at: int, step: str | int) -> int | None:
    """Where member `step` of the array or object at `at` starts."""
    if text[at] != ("{" if isinstance(step, str) else "["):
        return None
    at, index, found = _skip(_SEPARATOR, text, at + 1), 0, None
    while text[at] not in "]}":
        key: str | int = index
        if isinstance(step, str):
            key, end = _decode(text, at)
            at = _skip(_SEPARATOR, text, end)
        if key == step:
            found = at
        at, index = _skip(_SEPARATOR, text, _decode(text, at)[1]), index + 1
    return found
