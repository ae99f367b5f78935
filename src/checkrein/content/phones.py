"""Phone numbers: by their shape where that is telling, and otherwise by the words around them."""

import re

from checkrein.content.detector import introduced_by, starting_at
from checkrein.content.identifiers import ALONE, ENDS

_EXTENSION = r"(?: ?(?:x|ext\.?) ?\d{1,6})?"
_GROUPS = r"(?:\(\d{1,5}\)|\d{1,15}+)(?:[ .-]?\(\d{1,4}\)|(?:[ .-]|(?<=\)))\d{1,10}+){0,6}"
_NORTH_AMERICAN = re.compile(r"(?:(?:00)?1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}([.-])\d{3}\1)\d{4}")
_NATIONAL = re.compile(r"(?:\(0?[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ .-])\d{2,8}(?:[ .-]\d{2,5}){0,3}")
_OTHER_FIGURE = re.compile(
    r"\d{4}([-.])\d\d?\1\d\d?(?: .*)?|\d\d?([-.])\d\d?\2\d{4}(?: .*)?|\d+\.\d{1,8}|(?:19|20)\d\d-(?:19|20)\d\d"
)
_LINES = r"phone|tel|telephone|mobile|cell|fax|office|desk|home|work"
_CUE = re.compile(
    r"(?:phone|t[eé]l[eé]?fon|\b(?:t[eé]l|mobile?|cell|fax|call(?:ed|ing)?|dial|ring|sms|whatsapp|hotline|landline"
    r"|(?:text|reach|contact|message) (?:me|us|him|her|them)|(?:my|his|her|contact) number)\b)[^\d(=]*$"
    rf"|\b(?:{_LINES}): ?$"
)
_CUE_AFTER = re.compile(rf"(?i)[ (-]{{1,2}}(?:{_LINES})\b")


def _digits(match: re.Match[str]) -> str:
    return "".join(filter(str.isdecimal, match["number"]))


def _is_international(match: re.Match[str]) -> bool:
    digits = _digits(match)
    if not 8 <= len(digits) <= 16 or _OTHER_FIGURE.fullmatch(match["number"], 1):
        return False
    return _fits_its_country(digits) or introduced_by(_CUE, match)


def _fits_its_country(digits: str) -> bool:
    """The number is split here because the library's parser costs more than the rest of a scan."""
    import phonenumbers

    for length in (1, 2, 3):
        if (country := int(digits[:length])) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
            return phonenumbers.is_possible_number(phonenumbers.PhoneNumber(country, int(digits[length:])))
    return False


def _is_local(match: re.Match[str]) -> bool:
    number, digits = match["number"], len(_digits(match))
    if not 7 <= digits <= 14 or _OTHER_FIGURE.fullmatch(number):
        return False
    if _NORTH_AMERICAN.fullmatch(number) or (9 <= digits <= 12 and _NATIONAL.fullmatch(number)):
        return True
    return introduced_by(_CUE, match) or _CUE_AFTER.match(match.string, match.end()) is not None


PHONES = [
    starting_at(
        "phone",
        r"\+\(?\d[\d ().-]{6}",
        rf"(?<![\w+])(?P<number>\+{_GROUPS}){_EXTENSION}{ENDS}",
        _is_international,
    ),
    starting_at(
        "phone",
        r"(?:\(|\b)\d[\d ().-]{6}",
        rf"{ALONE}(?<![+$€£])(?<![\d)] )(?P<number>{_GROUPS}){_EXTENSION}{ENDS}",
        _is_local,
    ),
]
