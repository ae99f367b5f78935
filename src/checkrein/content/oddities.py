"""Finding, at the speed of a plain scan, the places in a text that may read another way."""

import heapq
import re
from collections.abc import Iterator

from checkrein.content import characters, encodings
from checkrein.content.matcher import Matcher, Pattern
from checkrein.content.rewriting import Span

COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)

_CONTEXT = 200
_BLOCK = 2**16
_CHARACTER_BLOCK = 512
_EDGE = re.compile(r"\n|[.!?] ")
_SPACE = re.compile(r"\s")
_CONTROL = "\\x00-\\x08\\x0e-\\x1f\\x7f"
_OUTSIDE = f"[^{encodings.BASE64}]"

# Each sign has a fixed length, so that its start is known without the cost of tracking it.
_SIGNS = (
    (_OUTSIDE + encodings.SPACED_HEX, 23, encodings.RUN),
    ("&[#A-Za-z][A-Za-z0-9]|%[0-9a-fA-F]{2}|\\\\[xu][0-9a-fA-F]", 3, encodings.ESCAPE),
    ("<!--", 4, COMMENT),
    (f"[{_CONTROL}]", 1, characters.HIDDEN),
)
_LONGEST_SIGN = max(length for _, length, _ in _SIGNS)
_READERS = (*(reader for _, _, reader in _SIGNS), encodings.RUN)
_IN_BASE64 = bytes(re.match(_OUTSIDE, chr(code)) is None for code in range(256))
_RUN = b"\1" * encodings.SHORTEST_RUN
_MATCHER = Matcher([Pattern(sign) for sign, _, _ in _SIGNS])


def neighbourhoods(text: str) -> Iterator[tuple[Span, Span]]:
    """Each stretch that is worth reading again, with the span from its first oddity to its last."""
    odd = _encoded(text) if text.isascii() else heapq.merge(_encoded(text), _odd_characters(text))
    first = last = 0
    for start, end in odd:
        if last and start - last > 2 * _CONTEXT:
            yield _widened(text, first, last), (first, last)
            last = 0
        first, last = first if last else start, max(last, end)
    if last:
        yield _widened(text, first, last), (first, last)


def _encoded(text: str) -> Iterator[Span]:
    read_to = [0] * len(_READERS)
    for base in range(0, len(text), _BLOCK):
        block = (text[base - 1] if base else " ") + text[base : base + _BLOCK + _LONGEST_SIGN]
        data = block.encode("ascii", "replace")
        signs = [(end - _SIGNS[index][1], index) for index, _, end in _MATCHER.scan(data)]
        for offset, index in sorted([*signs, *_long_runs(data)]):
            pattern, start = _READERS[index], base + offset - 1
            if max(read_to[index], base) <= start < base + _BLOCK and (match := pattern.match(text, start)):
                read_to[index] = match.end()
                if pattern is not encodings.RUN or encodings.decode(match[0]) != match[0]:
                    yield match.span()


def _long_runs(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each run of base64's alphabet starts. A plain search is several times as fast at this as a pattern."""
    marked, end = data.translate(_IN_BASE64), 0
    while end >= 0 and (start := marked.find(_RUN, end)) >= 0:
        yield start, len(_SIGNS)
        end = marked.find(0, start)


def _odd_characters(text: str) -> Iterator[Span]:
    for base in range(0, len(text), _CHARACTER_BLOCK):
        end = base + _CHARACTER_BLOCK
        if not text[base:end].isascii():
            for match in characters.ODD.finditer(text, base, end + 1):
                yield match.span()


def _widened(text: str, start: int, end: int) -> Span:
    """Out to the edge of a sentence if one is near, since half a sentence can read as an order."""
    start, end = max(start - _CONTEXT, 0), end + _CONTEXT
    if start > _CONTEXT:
        edge = _edge(text, start - _CONTEXT)
        start = start if edge is None else edge
    else:
        start = 0
    return start, _edge(text, end) or min(end + _CONTEXT, len(text))


def _edge(text: str, start: int) -> int | None:
    found = _EDGE.search(text, start, start + _CONTEXT) or _SPACE.search(text, start, start + _CONTEXT)
    return found.end() if found else None
