"""Dates that the words around them call a birth date."""

import re

from checkrein.content.detector import Detector, Span
from checkrein.content.matcher import Pattern

_MONTH_STARTS = "j[aäu]n|ene|f[eé][bv]|m[aä]r|a[pbv]r|ma[yi]|ju[il]|a[uo][gû]|ago|sep|o[ck]t|nov|d[eéi][cz]"
_MONTH = rf"(?:{_MONTH_STARTS})[^\W\d]{{0,7}}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_DATE = (
    r"(?<![\w/-])(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|{_DAY}[ -](?:of |de )?{_MONTH}(?:,?[ -](?:de )?\d{{4}})?|{_MONTH} {_DAY}(?:,? \d{{4}})?)(?!\d)"
)
# Another field ends the cue's reach. A sentence does not: the next one often gives the answer.
_DATE_AFTER = re.compile(rf"(?i)(?:(?!,\s*\"|\n\w+:)\D){{0,48}}?({_DATE})")
_DATE_BEFORE = re.compile(rf"(?i)({_DATE}) (?:is|was) (?:my|his|her|their|the) (?:date of )?birth")
_CUES = (
    r"\b(?:born|dob|d\.o\.b|birth(?:day|.?date)?|geboren|geburts(?:datum|tag)|naissance|n\?e? le|nacimiento"
    r"|nacid[oa]|nascita|nascimento)\b"
)


def _date_near(text: str, start: int, end: int) -> Span | None:
    match = _DATE_BEFORE.search(text, max(0, end - 64), end) or _DATE_AFTER.match(text, end)
    return match.span(1) if match else None


BIRTH_DATES = [Detector("dob", Pattern(_CUES, caseless=True), _date_near)]
