"""Finds PII and secrets in text, in one pass for each category."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import cache

from checkrein.content import characters, encodings
from checkrein.content.detector import Detector
from checkrein.content.matcher import Matcher, Pattern
from checkrein.content.rewriting import rewrite
from checkrein.content.terminal import COLOUR_CODE, colour_codes
from checkrein.core.finding import Category, Finding

_OPENING = re.compile(f"-----BEGIN|<!--|{encodings.ESCAPE.pattern}")
# Common in prose, and in neither form part of an anchor when it stands inside a word.
_APOSTROPHE = re.compile("’(?<=[A-Za-z]’)(?=[a-z])")
_REVERSED_HEX_WORDS = re.compile(rf"(?:[ \n][0-9a-fA-F]{{2}}(?![{encodings.BASE64}])[^ \n]*+)*+")


def find_sensitive(text: str, categories: Collection[str]) -> list[Finding]:
    """Sorted findings that do not overlap. Of two that would, a secret wins, then the one that starts first."""
    data = text.encode("ascii", "replace")  # one byte for each character, so that positions carry over
    secrets = _merged(_detect("secret", text, data)) if "secret" in categories else []
    people = _personal(_detect("pii", text, data)) if "pii" in categories else []
    if not (secrets and people):
        return secrets or people
    return sorted([*secrets, *_outside(secrets, people)], key=lambda finding: finding.start)


def has_secret_anchor(data: bytes) -> bool:
    """Whether any detector of secrets would look closer at this text."""
    return bool(_detectors("secret")[1].scan(data))


def _secret_anchors(text: str) -> list[int]:
    """The last character of each anchor of a secret, whether or not a value goes with it."""
    return [end - 1 for _, _, end in _detectors("secret")[1].scan(text.encode("ascii", "replace"))]


@cache
def _detectors(category: Category) -> tuple[list[Detector], Matcher]:
    """A category's detectors, in order of precedence. Imported late, since each module compiles patterns."""
    from checkrein.content.assignments import field_detectors

    if category == "secret":
        from checkrein.content.credentials import CREDENTIALS
        from checkrein.content.secret_places import PLACES

        detectors = [*CREDENTIALS, *field_detectors(category), *PLACES]
    else:
        from checkrein.content.addresses import ADDRESSES
        from checkrein.content.identifiers import NATIONAL_IDENTIFIERS
        from checkrein.content.pii import BIRTH_DATES, IDENTIFIERS, PHONES

        detectors = [
            *IDENTIFIERS,
            *NATIONAL_IDENTIFIERS,
            *BIRTH_DATES,
            *ADDRESSES,
            *PHONES,
            *field_detectors(category),
        ]
    return detectors, Matcher([*(detector.anchor for detector in detectors), Pattern(COLOUR_CODE.pattern)])


def _detect(category: Category, text: str, data: bytes) -> list[Finding]:
    """A colour code may lie inside a value, or be all that parts it from a word, so such text is read both ways."""
    detectors, matcher = _detectors(category)
    hits = matcher.scan(data)
    if all(index < len(detectors) for index, _, _ in hits):
        return _read(category, text, hits)
    # What looks like an escaped code can also be part of a password.
    found = [] if "\x1b" in text else _read(category, text, hits)
    for change in (lambda _: "", lambda _: " "):
        if plain := rewrite(text, colour_codes(text), change):
            for finding in _read(category, plain.text, matcher.scan(plain.text.encode("ascii", "replace"))):
                found.append(Finding(category, finding.kind, *plain.source(finding.start, finding.end)))
    return sorted(found, key=lambda finding: finding.start)


def _read(category: Category, text: str, hits: list[tuple[int, int, int]]) -> list[Finding]:
    detectors, _ = _detectors(category)
    found = []
    # Nothing is read twice, which keeps long values linear. The last anchor, a colour code, is not read at all.
    covered = {len(detectors): len(text)}
    for index, start, end in hits:
        if end > covered.get(index, 0) and (span := detectors[index].read(text, start, end)):
            covered[index] = span[1]
            found.append((span[0], index, span[1]))
    return [Finding(category, detectors[index].kind, start, end) for start, index, end in sorted(found)]


def _merged(findings: list[Finding]) -> list[Finding]:
    """Extend each finding over those that overlap it, so that no part of them escapes redaction."""
    merged: list[Finding] = []
    for finding in findings:
        if not merged or finding.start >= merged[-1].end:
            merged.append(finding)
        elif finding.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=finding.end)
    return merged


def _personal(findings: list[Finding]) -> list[Finding]:
    """An address field can hold anything, so it gives way to what has a kind, and so rules, of its own.

    A phone number has none here: a postcode beside a house's number looks like one.
    """
    merged = _merged(findings)
    if len(merged) == len(findings) or all(finding.kind != "address" for finding in merged):
        return merged
    own, parts = _merged([each for each in findings if each.kind not in ("address", "phone")]), []
    for outer in merged:
        at = outer.start
        if outer.kind == "address":
            first, last = (bisect_left(own, edge, key=lambda each: each.start) for edge in outer[2:])
            for inner in own[first:last]:
                parts += [outer._replace(start=at, end=inner.start), inner]
                at = inner.end
        parts.append(outer._replace(start=at))
    return [part for part in parts if part.start < part.end]


def _outside(secrets: list[Finding], people: list[Finding]) -> Iterator[Finding]:
    at = 0
    for finding in people:
        while at < len(secrets) and secrets[at].end <= finding.start:
            at += 1
        if at == len(secrets) or finding.end <= secrets[at].start:
            yield finding


def before_any_secret(text: str) -> int:
    """How much of a streamed text can hold no part of a secret, whatever follows.

    A secret is one word, which a scan finds once the word is whole, or it begins no earlier than the word with
    its first sign: a detector's anchor, the start of a key's header, or anything that decoding would change.
    """
    text = _APOSTROPHE.sub("'", text)
    firsts = (
        _OPENING.search(text),
        next(characters.foldable(text), None),
        next(iter(encodings.runs(text)), None),
    )
    sign = min([len(text), *_secret_anchors(text), *(first.start() for first in firsts if first)])
    end = max(text.rfind(" ", 0, sign), text.rfind("\n", 0, sign)) + 1
    pairs = _REVERSED_HEX_WORDS.match(text[:end][::-1])  # these may begin a run of spaced hex
    return end - pairs.end() if pairs else end
