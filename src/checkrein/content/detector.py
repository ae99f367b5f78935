"""What PII and secret detectors are built from: a cheap anchor pattern, and a function that confirms each hit."""

import re
from collections.abc import Callable
from typing import NamedTuple

from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span


class Detector(NamedTuple):
    """Finds one kind of value. The anchor sees non-ASCII characters as `?`; `read` gets the real text."""

    kind: str
    anchor: Pattern
    read: Callable[[str, int, int], Span | None]


def starting_at(
    kind: str, anchor: str, shape: str, accept: Callable[[re.Match[str]], object] = bool
) -> Detector:
    """Finds `shape` where `anchor` starts. A group named `value` narrows what is reported."""
    pattern = re.compile(shape)
    group = pattern.groupindex.get("value", 0)

    def read(text: str, start: int, end: int) -> Span | None:
        match = pattern.match(text, start)
        return match.span(group) if match and accept(match) else None

    return Detector(kind, Pattern(anchor, track_start=True), read)


def before(text: str, at: int, length: int) -> str:
    return text[max(0, at - length) : at]


def walk_back(reversed_shape: re.Pattern[str], text: str, at: int, limit: int) -> int:
    """Where the text that ends at `at`, and fits `reversed_shape` when read backwards, starts."""
    match = reversed_shape.match(before(text, at, limit)[::-1])
    return at - match.end() if match else at


def introduced_by(cue: re.Pattern[str], match: re.Match[str], within: int = 48) -> bool:
    """Whether `cue`, written in lower case, comes shortly before the match."""
    return cue.search(before(match.string, match.start(), within).lower()) is not None
