"""Rewrites text while keeping a map from each new position to the original one."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

Span = tuple[int, int]


class Rewritten(NamedTuple):
    """A rewritten text. The piece from `starts[n]` to `ends[n]` replaced `sources[n]`; the rest is unchanged."""

    text: str
    starts: list[int]
    ends: list[int]
    sources: list[Span]

    def source(self, start: int, end: int) -> Span:
        """Map a span back to the original text. Part of a piece maps to all that the piece replaced."""
        first, last = bisect_right(self.starts, start) - 1, bisect_left(self.starts, end) - 1
        if first >= 0:
            past = start - self.ends[first]
            start = self.sources[first][0] if past < 0 else self.sources[first][1] + past
        if last >= 0:
            end = self.sources[last][1] + max(end - self.ends[last], 0)
        return start, end


def rewrite(text: str, matches: Iterable[re.Match[str]], change: Callable[[str], str]) -> Rewritten | None:
    """Replace each match with what `change` makes of it. None if nothing changes."""
    parts: list[str] = []
    starts, ends, sources = [], [], []
    done = growth = 0
    for match in matches:
        if (new := change(match[0])) != match[0]:
            start, end = match.span()
            parts += text[done:start], new
            starts.append(start + growth)
            growth += len(new) - (end - start)
            ends.append(end + growth)
            sources.append((start, end))
            done = end
    return Rewritten("".join(parts) + text[done:], starts, ends, sources) if parts else None


def replace_spans(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Replace spans of `text`. Where they overlap, the first one's replacement stands for them all."""
    parts: list[str] = []
    done = 0
    for start, end, new in sorted(replacements, key=lambda item: (item[0], -item[1])):
        if start >= done:
            parts += text[done:start], new
        done = max(done, end)
    return "".join(parts) + text[done:]
