"""Undoes obfuscation, so that detectors also see a text decoded, in plain letters, and as a screen shows it."""

import heapq
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from checkrein.content import characters, encodings
from checkrein.content.matcher import Matcher, Pattern
from checkrein.content.rewriting import Rewritten, Span, rewrite
from checkrein.content.terminal import COLOUR_CODE

DEPTH = 3
COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)

_OVERRIDE = "\u202e"
_UNDISPLAYED = re.compile(rf"{COMMENT.pattern}|[{characters.TAGS}]+|{_OVERRIDE}[^\u202c\n]*", re.DOTALL)
_TAG_OR_OVERRIDE = re.compile(f"[{characters.TAGS}{_OVERRIDE}]")
_ZERO_WIDTH = re.compile(f"[{characters.ZERO_WIDTH}]+")
_BLANK_LINES = re.compile(r"\n{3,}")
# Sorting a run of combining marks takes quadratic time, so text is normalised in short pieces.
_NON_ASCII = re.compile(r"[A-Za-z]?[^\x00-\x7f]{1,256}")

_Step = tuple[Callable[[str], Iterable[re.Match[str]]], Callable[[str], str]]
_SPELLING: tuple[_Step, ...] = (
    (encodings.ESCAPE.finditer, encodings.unescape),
    (characters.foldable, characters.fold),
)
_DECODING: tuple[_Step, ...] = ((encodings.runs, encodings.decode),)


_CONTEXT = 200
_BLOCK = 2**16
_EDGE = re.compile(r"\n|[.!?] ")
_SPACE = re.compile(r"\s")
_CONTROL = "\\x00-\\x08\\x0e-\\x1f\\x7f"

# Each sign has a fixed length, so that its start is known without the cost of tracking it.
_SIGNS = (
    ("&[#A-Za-z][A-Za-z0-9]|%[0-9a-fA-F]{2}|\\\\[xu][0-9a-fA-F]", 3, encodings.ESCAPE),
    ("<!--", 4, COMMENT),
    (f"[{_CONTROL}]", 1, characters.HIDDEN),
)
_LONGEST_SIGN = max(length for _, length, _ in _SIGNS)
_MATCHER = Matcher([Pattern(sign) for sign, _, _ in _SIGNS])


class DecodedView(NamedTuple):
    """One decoded form of part of a text. `odd` is the span of the original that looked obfuscated."""

    text: str
    offset: int
    odd: Span
    layers: tuple[Rewritten, ...] = ()

    def span(self, start: int, end: int) -> Span:
        """Where this part of the view is in the original."""
        for layer in reversed(self.layers):
            start, end = layer.source(start, end)
        return start + self.offset, end + self.offset

    def __repr__(self) -> str:
        return f"DecodedView(odd={self.odd})"


def views(text: str) -> Iterator[DecodedView]:
    """The decoded forms of each obfuscated part of `text`. Nested encodings are followed `DEPTH` deep."""
    for (start, end), odd in _obfuscated_regions(text):
        written = DecodedView(text[start:end], start, odd)
        yield from _readings(written)
        for step in (_undisplayed, _as_displayed), (_zero_width, lambda _: " "):
            if (other := _apply(written, step)) is not written:
                other = _apply(other, *_SPELLING)
                yield other
                yield from _readings(other)


def released(text: str) -> str:
    """Normalise text for a model: drop invisible characters and comments, decode entities, collapse spaces."""
    for _ in range(DEPTH):
        before = text
        text = encodings.ENTITY.sub(lambda entity: encodings.unescape(entity[0]), text)
        text = characters.HIDDEN.sub(_start_of_colour_code, text)
        text = _NON_ASCII.sub(lambda piece: unicodedata.normalize("NFKC", piece[0]), text)
        text = COMMENT.sub(lambda comment: _as_displayed(comment[0]), text)
        if text == before:
            break
    return _BLANK_LINES.sub("\n\n", "\n".join(map(_collapsed, text.split("\n")))).strip("\n")


def _start_of_colour_code(hidden: re.Match[str]) -> str:
    """A colour code stays whole. Its remains, such as `[31m`, would join the next word and hide it from a scan."""
    return "\x1b" if COLOUR_CODE.match(hidden.string, hidden.end() - 1) else ""


def _collapsed(line: str) -> str:
    """Indentation stays, since it carries meaning in code, YAML and lists."""
    words = " ".join(line.split())
    return words and line[: len(line) - len(line.lstrip(" \t"))] + words


def _readings(view: DecodedView) -> Iterator[DecodedView]:
    """Unescape and decode by turns. Unescaping comes first, as decoding would take apart a base64 key."""
    for _ in range(DEPTH):
        if (spelled := _apply(view, *_SPELLING)) is not view:
            yield spelled
        if (decoded := _apply(spelled, *_DECODING)) is not spelled:
            yield decoded
        if decoded is view:
            return
        view = decoded
    if (spelled := _apply(view, *_SPELLING)) is not view:
        yield spelled


def _apply(view: DecodedView, *steps: _Step) -> DecodedView:
    for find, change in steps:
        if layer := rewrite(view.text, find(view.text), change):
            view = DecodedView(layer.text, view.offset, view.odd, (*view.layers, layer))
    return view


def _undisplayed(text: str) -> Iterable[re.Match[str]]:
    has_any = "<!--" in text or any(characters.outside_plain_ascii(_TAG_OR_OVERRIDE, text))
    return _UNDISPLAYED.finditer(text) if has_any else ()


def _zero_width(text: str) -> Iterable[re.Match[str]]:
    return characters.outside_plain_ascii(_ZERO_WIDTH, text)


def _as_displayed(piece: str) -> str:
    if piece.startswith(_OVERRIDE):
        return piece[:0:-1]
    return piece if piece.startswith("<!--") and not piece.endswith("-->") else ""


def _obfuscated_regions(text: str) -> Iterator[tuple[Span, Span]]:
    """Each stretch around obfuscated text, with the span from its first oddity to its last."""
    first = last = 0
    for start, end in _obfuscated_spans(text):
        if last and start - last > 2 * _CONTEXT:
            yield _widened(text, first, last), (first, last)
            last = 0
        first, last = first if last else start, max(last, end)
    if last:
        yield _widened(text, first, last), (first, last)


def _obfuscated_spans(text: str) -> Iterator[Span]:
    """The spans of escapes, comments, hidden characters and encoded runs, in order of their starts."""
    sources = [_signs(text)]
    for starts in encodings.run_starts(text):
        sources.append(_encoded(text, starts))
    if not text.isascii():
        sources.append(map(re.Match.span, characters.odd(text)))
    # Setting up a merge costs more than the search of a short text.
    return heapq.merge(*sources) if len(sources) > 1 else sources[0]


def _signs(text: str) -> Iterator[Span]:
    read_to = [0] * len(_SIGNS)
    for base in range(0, len(text), _BLOCK):
        if found := _MATCHER.scan(text[base : base + _BLOCK + _LONGEST_SIGN].encode("ascii", "replace")):
            for start, index in sorted((base + end - _SIGNS[index][1], index) for index, _, end in found):
                if read_to[index] <= start < base + _BLOCK and (match := _SIGNS[index][2].match(text, start)):
                    read_to[index] = match.end()
                    yield match.span()


def _encoded(text: str, starts: Iterator[int]) -> Iterator[Span]:
    for run in encodings.runs_at(text, starts):
        if encodings.decode(run[0]) != run[0]:
            yield run.span()


def _widened(text: str, start: int, end: int) -> Span:
    """Widen a span to sentence edges if they are near, since half a sentence can read as an order."""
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
