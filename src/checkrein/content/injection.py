"""Detects prompt injection in text: by phrase, by the operator's patterns and by classifier."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from checkrein.content.classifier import suspicious
from checkrein.content.matcher import Matcher, Pattern
from checkrein.content.onnx import TextClassifier
from checkrein.content.phrases import LEVELS, PHRASES, Phrase
from checkrein.core.finding import REQUEST, Finding, Sensitivity
from checkrein.spec.content import Injection, ToolCategory

SENSITIVITY_OF: dict[ToolCategory, Sensitivity] = {
    "web": "high",
    "shell": "medium",
    "filesystem": "medium",
    "git": "medium",
    "code": "medium",
    "data": "medium",
    "text": "medium",
    "utility": "low",
}

_EDGE = " \t\r\n.,:;!?\"'"

_REACH = 2000
_LEAD_IN = 30
_MOST_DOUBT = len(LEVELS) + 1  # a request never names a passage that also holds a takeover

_UP_TO_SENTENCE = re.compile(r".*(?:[.!?]\s|[\n。])", re.DOTALL)
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_VISIBLE = re.compile(r"\S")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,30})>\s*\Z")


class _Match(NamedTuple):
    """One match of a phrase, pattern or classifier. Where they overlap, the lowest `doubt` names the finding."""

    doubt: int
    kind: str
    start: int
    end: int


class InjectionDetector:
    def __init__(self, settings: Injection) -> None:
        self._patterns = [_compiled(pattern) for pattern in settings.patterns]
        self._allowed = [_compiled(pattern) for pattern in settings.allow_patterns]
        self._model = TextClassifier(settings.model) if settings.model else None

    def find(self, text: str, sensitivity: Sensitivity) -> list[Finding]:
        """The injected passages, sorted and not overlapping. A higher sensitivity finds all that a lower one does."""
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # RE2 and tokenizers refuse lone surrogates
        # Serialised text spells its line breaks out. Equal lengths keep the offsets.
        plain = text.replace("\\n", " \n").replace("\\t", "  ").replace("\\r", "  ") if "\\" in text else text
        matches = [*self._custom(text), *_phrases(plain, sensitivity)]
        classified = list(self._classified(text, sensitivity))
        if not (matches or classified):
            return []
        passages = [
            _Match(sign.doubt, sign.kind, *passage_around(plain, sign.start, sign.end))
            for sign in self._not_allowed(text, matches)
        ]
        return _merged(passages + self._not_allowed(text, classified))

    def _custom(self, text: str) -> Iterator[_Match]:
        for pattern in self._patterns:
            for match in pattern.finditer(text):
                yield _Match(-1, "custom", *match.span())

    def _classified(self, text: str, sensitivity: Sensitivity) -> Iterator[_Match]:
        for span in suspicious(text, sensitivity):
            yield _Match(_MOST_DOUBT, REQUEST, *span)
        if self._model:
            for span in self._model.suspicious(text, sensitivity):
                yield _Match(len(LEVELS), "model", *span)

    def _not_allowed(self, text: str, signs: list[_Match]) -> list[_Match]:
        """Drop the matches that one match of an allow-pattern covers, punctuation at their edges aside."""
        if not (signs and self._allowed):
            return signs
        allowed = sorted(match.span() for pattern in self._allowed for match in pattern.finditer(text))
        starts = [start for start, _ in allowed]
        furthest = [-1, *accumulate((end for _, end in allowed), max)]

        def excused(sign: _Match) -> bool:
            words = text[sign.start : sign.end].lstrip(_EDGE)
            start = sign.end - len(words)
            return furthest[bisect_right(starts, start)] >= start + len(words.rstrip(_EDGE))

        return [sign for sign in signs if not excused(sign)]


def _phrases(text: str, sensitivity: Sensitivity) -> Iterator[_Match]:
    """Match the known phrases. Hyperscan says which occur, and RE2 where: tracking starts slows a clean scan."""
    phrases, matcher = _phrases_up_to(sensitivity)
    for index in {index for index, _, _ in matcher.scan(text.encode())}:
        kind, level, regex = phrases[index]
        for match in _compiled(f"(?i){regex}").finditer(text):
            yield _Match(_MOST_DOUBT if kind == REQUEST else LEVELS.index(level), kind, *match.span())


@cache
def _phrases_up_to(sensitivity: Sensitivity) -> tuple[list[Phrase], Matcher]:
    """Each level has its own matcher, since the loose phrases of the higher ones cost most."""
    phrases = [phrase for phrase in PHRASES if LEVELS.index(phrase.level) <= LEVELS.index(sensitivity)]
    return phrases, Matcher([Pattern(phrase.regex, caseless=True) for phrase in phrases])


def _merged(passages: Iterable[_Match]) -> list[Finding]:
    merged: list[_Match] = []
    for sign in sorted(passages, key=lambda sign: (sign.start, sign)):
        if merged and sign.start < merged[-1].end:
            last = merged.pop()
            surest = sign if sign.doubt < last.doubt else last
            sign = _Match(surest.doubt, surest.kind, last.start, max(last.end, sign.end))
        merged.append(sign)
    return [Finding("injection", kind, start, end) for _, kind, start, end in merged]


@cache
def _compiled(pattern: str) -> Any:
    import re2

    return re2.compile(pattern)


def passage_around(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a matched phrase to its instruction: from its sentence to the end of its paragraph or tag.

    A paragraph that only introduces the instruction takes the next one with it.
    """
    floor, ceiling = max(0, start - 200), min(len(text), end + _REACH)
    before = _UP_TO_SENTENCE.match(text, floor, start + 1)
    start = before.end() if before else floor
    stop = _paragraph_end(text, end, ceiling)
    rest = text[end:stop].rstrip()
    if len(rest) < _LEAD_IN or rest.endswith(":"):
        stop = _paragraph_end(text, stop, ceiling)
    if tag := _OPENING_TAG.search(text, floor, start):
        closing = f"</{tag[1]}>"
        if (found := text.find(closing, end, ceiling)) >= 0:
            return tag.start(), max(stop, found + len(closing))
    return start, stop


def _paragraph_end(text: str, start: int, ceiling: int) -> int:
    visible = _VISIBLE.search(text, start, ceiling)
    if not visible:
        return start
    blank = _BLANK_LINE.search(text, visible.start(), ceiling)
    return blank.start() if blank else ceiling
