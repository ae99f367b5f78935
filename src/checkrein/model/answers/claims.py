"""The parts of a text that can be looked up, read the same way from an answer and from its evidence."""

import re
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from checkrein.content.rewriting import replace_spans
from checkrein.core.values import as_data, leaves, strings
from checkrein.flow.kinds import canonical
from checkrein.flow.mentions import links_and_addresses
from checkrein.flow.reader.money import read_number
from checkrein.parse.text import normalise, words
from checkrein.spec.answers import ClaimKind
from checkrein.spec.languages import languages

# Fewer words in quotation marks are a term or a name more often than a quotation.
QUOTED_WORDS = 3

_QUOTATION = re.compile(
    r'(?<![A-Za-z\d])"(?:[^"\n]|\n(?!\s*\n))++"|“[^“”]++”|„[^„“”]++[“”]|«[^«»]++»|「[^「」]++」'
    r"|(?<!\w)‘(?:[^‘’\n]|’(?=\w))++’|(?<!\w)'(?:[^'\n]|(?<=\w)'(?=\w))++'|^ {0,3}>.++",
    re.MULTILINE,
)
_OMISSION = re.compile(r"\.{3}|…|\[[^\[\]]{0,40}\]")
_TOKEN = re.compile(r"[A-Za-z\d]++(?:(?:[-_]|(?<=\d)[.,](?=\d))[A-Za-z\d]++)*+")
_SPACED = re.compile(r"(?<![\w.,:/-])[1-9]\d{0,2}(?:[ \u00a0\u202f\u2009'’]\d{3}(?!\d))++(?:[.,]\d++)?")
_CSV_ROW = re.compile(r"(?m)^(?=[^\n]*?(?:[^\d\s],\S|\d,[^\d\s]|,[\d.]++,)).++")
_NUMBER = re.compile(r"\d++(?:[.,]\d++)*+")
# 3rd, 5kg, 30-day, USD100 and a timestamp hold numbers; they do not name anything.
_QUANTITY = re.compile(
    r"(?:USD|EUR|GBP|CHF|JPY)?[\d.,_-]++"
    r"(?:[A-Za-z]{1,3}(?:-[\d.,]++[A-Za-z]{1,3})?|(?<=\d)[A-Za-z][a-z]{3,7}|(?<=-)[A-Za-z][a-z-]++|T[\d.-]++Z?)?",
    re.ASCII,
)
_LIST_NUMBER = re.compile(r"^[ \t#*>]*+\(?(\d{1,3})[.)]\**+[ \t]++(?=\S)", re.MULTILINE)


class Claim(NamedTuple):
    """It is supported if one source holds every key of one of its `readings`."""

    kind: ClaimKind
    start: int
    end: int
    readings: Sequence[Sequence[Hashable]]


def claims_in(answer: str) -> Iterator[Claim]:
    yield from values_in(blanked(answer, _list_numbers(answer)))
    for found in _QUOTATION.finditer(answer):
        if keys := [key for part in _OMISSION.split(found[0]) for key in runs(words_of(part), QUOTED_WORDS)]:
            yield Claim("quotations", *found.span(), [keys])


def keys_of(content: Any, *, wording: bool) -> set[Hashable]:
    """All that a result, a message or a call's arguments could support. Only quotations need `wording`."""
    content = as_data(content)
    keys: set[Hashable] = {abs(Decimal(str(leaf))) for leaf in leaves(content) if type(leaf) in (int, float)}
    for text in set(strings(content)):
        keys.update(key for claim in values_in(text) for reading in claim.readings for key in reading)
        if cells := cells_in(text):
            keys.update(key for claim in values_in(";".join(cells)) for key in claim.readings[0])
        if wording:
            keys.update(runs(words_of(text), QUOTED_WORDS))
    return keys


def values_in(text: str) -> Iterator[Claim]:
    """Links, then the identifiers and numbers outside them. An email address is an identifier."""
    spans, end = [], 0
    for kind, written in links_and_addresses(text):
        start = text.find(written, end)
        start, end = (start, start + len(written)) if start >= 0 else (end, end)
        spans.append((start, end))
        key = kind, canonical(kind, written) or written
        yield Claim("links" if kind == "url" else "identifiers", start, end, [[key]])
    text, spans = blanked(text, spans), []
    for found in _SPACED.finditer(text):
        parts = re.split(r"[^\d.]", found[0].replace(",", "."))
        spans.append(found.span())
        yield Claim("numbers", *found.span(), [[Decimal("".join(parts))], list(map(Decimal, parts))])
    for token in _TOKEN.finditer(blanked(text, spans)):
        if _QUANTITY.fullmatch(token[0]):
            yield from _numbers(token)
        elif _NUMBER.search(token[0]):
            yield Claim("identifiers", *token.span(), [[re.sub("[-_]", "", token[0]).lower()]])


def cells_in(text: str) -> list[str]:
    """The cells of each line that looks like a row of CSV."""
    return [cell for row in _CSV_ROW.findall(text) for cell in row.split(",")]


def words_of(text: str) -> list[str]:
    return words(normalise(text).replace("_", " "))


def runs(found: Sequence[str], length: int) -> Iterator[str]:
    """Each stretch of `length` words."""
    return (" ".join(found[at : at + length]) for at in range(len(found) - length + 1))


def blanked(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Positions are kept."""
    return replace_spans(text, ((start, end, " " * (end - start)) for start, end in spans))


def _numbers(token: re.Match[str]) -> Iterator[Claim]:
    for found in _NUMBER.finditer(token.string, *token.span()):
        read = dict.fromkeys(read_number(found[0], language) for language in languages())
        # What is no number in any language, such as 02.01.2027, is a row of them.
        readings = [[number] for number in read if number is not None] or [
            [Decimal(part) for part in re.split("[.,]", found[0])]
        ]
        yield Claim("numbers", *found.span(), readings)


def _list_numbers(text: str) -> list[tuple[int, int]]:
    """Only numbers that count up from 1, so that a figure cannot pass by starting a line."""
    spans, highest = [], 0
    for found in _LIST_NUMBER.finditer(text):
        if int(found[1]) <= highest + 1:
            highest = max(highest, int(found[1]))
            spans.append(found.span(1))
    return spans
