"""Finds the kinds that a spec defines under `custom`, by RE2 patterns and by the names of fields."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from checkrein.content.normalise import views
from checkrein.content.placeholders import in_placeholder
from checkrein.content.secret_values import is_placeholder
from checkrein.core.finding import Category, Finding
from checkrein.spec.content import Content

_CAMEL_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_JOINED = re.compile("[A-Za-z][a-z]|[A-Z]{2}")
_WORD = re.compile(r"[^\W_]+")
_BARE = r"""[^\s"'&,;|{}\[\]]"""
# After a field's name: a value in quotes, in an XML element, or bare. A bare one goes on over groups of digits.
_ASSIGNED = (
    r"""(?:(?:\\?["']\]?|\*\*)?[ \t]*[:=：](?:\*\*)?[ \t]*(?:\\"([^"\\\n]*)|"((?:[^"\\\n]|\\.)*)|'([^'\n]*)"""
    rf"|({_BARE}+(?: \d{_BARE}*)*))|>([^<\n]+)</)"
)


class CustomKinds:
    def __init__(self, settings: Content) -> None:
        self._patterns: list[tuple[Category, str, Any]] = []
        self._assignments: list[tuple[Category, str, Any]] = []
        self._fields: list[tuple[Category, str, list[str]]] = []
        for category, section in (("secret", settings.secrets), ("pii", settings.pii)):
            for kind, custom in section.custom.items():
                self._add(category, kind, custom.patterns, custom.fields)  # type: ignore[arg-type]
        self.categories = {category for category, _, _ in (*self._patterns, *self._fields)}

    def _add(self, category: Category, kind: str, patterns: list[str], fields: list[str]) -> None:
        import re2

        self._patterns += [(category, kind, re2.compile(pattern)) for pattern in patterns]
        for words in filter(None, map(_words, fields)):
            self._fields.append((category, kind, words))
            name = "[ _.-]?".join(words)
            self._assignments.append((category, kind, re2.compile(f"(?i:{name}){_ASSIGNED}")))

    def in_text(self, text: str, only: Collection[str]) -> list[Finding]:
        """Findings in the text and in its decoded forms."""
        found = [*self._find(text, only)]
        for view in views(text):
            for category, kind, *span in self._find(view.text, only):
                found.append(Finding(category, kind, *view.span(*span)))
        joined: list[Finding] = []
        for finding in sorted(found):
            if joined and joined[-1].kind == finding.kind and finding.start < joined[-1].end:
                joined[-1] = joined[-1]._replace(end=max(finding.end, joined[-1].end))
            else:
                joined.append(finding)
        return joined

    def _find(self, text: str, only: Collection[str]) -> Iterator[Finding]:
        """A pattern's group named `value` narrows what is reported."""
        text = (
            text if text.isascii() else text.encode(errors="replace").decode()
        )  # RE2 refuses lone surrogates
        for category, kind, pattern in self._patterns:
            for match in pattern.finditer(text) if category in only else ():
                start, end = match.span(pattern.groupindex.get("value", 0))
                if start < end and not in_placeholder(text, start, end):
                    yield Finding(category, kind, start, end)
        for category, kind, pattern in self._assignments:
            if category in only:
                yield from (Finding(category, kind, *span) for span in _assigned_values(pattern, text))

    def in_field(self, name: str, value: str, only: Collection[str]) -> list[Finding]:
        """A name counts by its last words, however it is cased or joined."""
        words = _words(name) if self._fields else []
        endings = {"".join(words[at:]) for at in range(len(words))}
        return [
            Finding(category, kind, 0, len(value))
            for category, kind, wanted in self._fields
            if category in only and "".join(wanted) in endings and _is_filled(value)
        ]


def _assigned_values(pattern: Any, text: str) -> Iterator[tuple[int, int]]:
    for match in pattern.finditer(text):
        start = match.start()
        starts_a_word = not text[start].isascii() or not _JOINED.fullmatch(text, max(start - 1, 0), start + 1)
        span = next(span for group in range(1, pattern.groups + 1) if (span := match.span(group))[0] >= 0)
        if starts_a_word and _is_filled(text[span[0] : span[1]]):
            yield span


def _words(name: str) -> list[str]:
    return _WORD.findall(_CAMEL_HUMP.sub(" ", name[-128:]).lower())


def _is_filled(value: str) -> bool:
    return bool(value.strip()) and not is_placeholder(value)


def with_whole(found: list[Finding], whole: Finding) -> list[Finding]:
    """What was found in a field, once its name has given all of it a kind."""
    return beside([finding for finding in found if finding.kind != whole.kind], [whole])


def beside(found: list[Finding], added: list[Finding]) -> list[Finding]:
    """Both, in order of position. What is added never removes, renames or swallows a finding.

    It is cut at the others' edges: whole and tokenized, it could later restore a masked secret that lies inside it.
    """
    edges = sorted({edge for finding in (*found, *added) for edge in (finding.start, finding.end)})
    pieces = []
    for new in added:
        inside = edges[bisect_right(edges, new.start) : bisect_left(edges, new.end)]
        pieces += [
            new._replace(start=start, end=end) for start, end in pairwise((new.start, *inside, new.end))
        ]
    return sorted(dict.fromkeys([*found, *pieces]), key=lambda finding: finding.start)
