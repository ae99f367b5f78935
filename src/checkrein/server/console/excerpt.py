"""The part of a long message or result that a page shows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from checkrein.core.approval import Origin
from checkrein.runtime.replay import places_of
from checkrein.server.console.text import plain

MOST_CHARACTERS = 20_000
_AROUND, _LINES_AROUND = 300, 6


class Excerpt(NamedTuple):
    """`marks` are spans of `text`. `before` and `after` count the characters that are left out."""

    text: str
    marks: list[tuple[int, int]]
    before: int
    after: int


class Shown(NamedTuple):
    """`close` has the surroundings of each value, if they could be missed in `wide`."""

    wide: Excerpt
    close: list[Excerpt]


def excerpts(content: Any, origins: Sequence[Origin]) -> Shown:
    text = plain(content)
    places = [found for origin in origins if (found := places_of(origin, content, text))]
    marks, firsts = sorted(span for found in places for span in found), sorted(found[0] for found in places)

    def cut(start: int, end: int) -> Excerpt:
        within = [(left - start, right - start) for left, right in marks if start <= left and right <= end]
        return Excerpt(text[start:end], within, start, max(len(text) - end, 0))

    spans: list[tuple[int, int]] = []
    for left, right in firsts:
        start, end = _surroundings(text, left, right)
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, end))
    middle = firsts[0][0] if firsts else 0
    start = max(min(middle - MOST_CHARACTERS // 2, len(text) - MOST_CHARACTERS), 0)
    is_short = len(text) <= 3 * _AROUND and text.count("\n") <= 3 * _LINES_AROUND
    return Shown(cut(start, start + MOST_CHARACTERS), [] if is_short else [cut(*span) for span in spans])


def _surroundings(text: str, left: int, right: int) -> tuple[int, int]:
    above = text[max(left - _AROUND, 0) : left].split("\n")[-_LINES_AROUND:]
    below = text[right : right + _AROUND].split("\n")[:_LINES_AROUND]
    return left - len("\n".join(above)), right + len("\n".join(below))
