"""PII detectors: email addresses, card, social security and account numbers, IP addresses, phones, birth dates."""

import ipaddress
import re

from checkrein.content.detector import Detector, introduced_by, starting_at, walk_back
from checkrein.content.identifiers import is_valid
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span
from checkrein.parse.text import LETTER

# A number that is part of an identifier, a decimal or a path is none of these.
ALONE = r"(?<![A-Za-z0-9_])(?<![A-Za-z0-9][-./])"
ENDS = r"(?![A-Za-z0-9_]|[-.]\d|-[a-f]+\d)"

# A mailbox in Latin letters starts where another script ends.
_REVERSED_MAILBOX = re.compile(
    rf"(?:[.+%'-]{{0,2}}[0-9A-Z_a-zÀ-ɏḀ-ỿ])++(?![.+%'-]\w)|(?:[.+%'-]{{0,2}}{LETTER})+"
)
_DOMAIN = re.compile(
    rf"(?:(?:{LETTER}|-){{1,63}}+\.){{1,8}}"
    rf"(?P<top>[A-Za-z]{{2,24}}+|(?:(?![\d_]){LETTER}){{2,24}}+)(?![(0-9])"
)
_FILE_TYPES = frozenset(("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service"))

_CARD = rf"{ALONE}(?:\d{{12,19}}|\d{{4}}([ -])(?:\d{{6}}\1\d{{4,5}}|\d{{4}}\1\d{{4}}\1\d{{1,4}})){ENDS}"
_LONG_CARD = rf"{ALONE}\d{{4}}([ -])(?:\d{{4}}\1){{3}}\d{{3}}{ENDS}"
_ISSUED = re.compile(
    r"4\d{15}(?:\d{3})?|4\d{12}|(?:5[0-8]|2[2-7]|6\d|35)\d{14}|(?:35|6\d)\d{17}|3[47]\d{13}|3[0689]\d{12}"
    r"|(?:2131|1800)\d{11}"
)
_CARD_CUE = re.compile(r"card|\bcc\b|visa|amex|maestro|credit|debit|karte|carte|tarjeta")
_OTHER_NUMBER = re.compile(
    r"(?:\b|_)(?:id|ts|time(?:stamp)?|order|tracking|invoice|serial|imei|seed|ref)(?: number| no)?\W{1,4}$"
)
_SSN_CUE = re.compile(r"(?<![a-z])(?:ssn|ss#|social.security|taxpayer)\D*$")
_REVERSED_IPV6_START = re.compile(r"(?ai):[0-9a-f]{0,4}:[0-9a-f]{3,4}")
_IPV6 = re.compile(
    r"(?ai)(?<!\w)(?<![0-9a-f:]:)(?=[a-f:]{0,39}\d)(?!\d{3}::)"
    r"[0-9a-f]{3,4}(?::{1,2}[0-9a-f]{1,4}){1,7}(?:::)?(?!\w|:\w)"
)
_VERSION_CUE = re.compile(r"(?:version|release|build|section|rfc ?\d+|oid|[=<>~]=|\bv)\W{0,4}$")


def _email(text: str, start: int, end: int) -> Span | None:
    sign = end - 2
    domain = _DOMAIN.match(text, sign + 1)
    if not domain or domain["top"] in _FILE_TYPES:
        return None
    start = walk_back(_REVERSED_MAILBOX, text, sign, 64)
    if text[start - 1 : start + 1] in ("\\n", "\\t"):
        start += 1
    return None if text[start:sign] in ("", "git") else (start, domain.end())


def _is_card(match: re.Match[str]) -> bool:
    digits = re.sub(r"\D", "", match[0])
    if _ISSUED.fullmatch(digits):
        plausible = not introduced_by(_OTHER_NUMBER, match, 24)
    else:
        plausible = introduced_by(_CARD_CUE, match, 80) and not introduced_by(_OTHER_NUMBER, match, 24)
    return plausible and len(set(digits)) > 1 and is_valid("luhn", digits)


def _is_ssn(match: re.Match[str]) -> bool:
    if introduced_by(_SSN_CUE, match):
        return True
    return match[1] == "-" and is_valid("us.ssn", match[0]) and not introduced_by(_OTHER_NUMBER, match, 24)


_IBAN = re.compile(r"(?ai)[a-z]{2}\d\d(?:[a-z0-9]{11,30}|(?:[ -][a-z0-9]{4}){2,7}(?:[ -][a-z0-9]{1,3})?)\b")


def _iban(text: str, start: int, end: int) -> Span | None:
    """Read an IBAN. Short words after it look like more groups, so the checksum decides where it ends."""
    match = _IBAN.match(text, start)
    number = match[0].replace("-", " ") if match else ""
    while len(number) >= 15:
        if is_valid("iban", number, check_country=False):
            return start, start + len(number)
        number = number.rpartition(" ")[0]
    return None


def _is_ip(match: re.Match[str]) -> bool:
    """Whether this is an IP address that could identify a person: not loopback, a mask or a version."""
    try:
        address = ipaddress.ip_address(match[0])
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or match[0].startswith("255.255."):
        return False
    return not introduced_by(_VERSION_CUE, match, 16)


def _ipv6(text: str, start: int, end: int) -> Span | None:
    match = _IPV6.match(text, walk_back(_REVERSED_IPV6_START, text, end, 10))
    return match.span() if match and _is_ip(match) else None


IDENTIFIERS = [
    Detector("email", Pattern(r"[\w?]@[\w?]"), _email),
    Detector("iban", Pattern(r"\b[A-Za-z]{2}\d\d[ -]?[A-Za-z0-9]{4}[ -]?\w{4}", track_start=True), _iban),
    starting_at("card", r"\b\d{4}[ -]\d{4}[ -]\d{4}[ -]\d{4}[ -]\d{3}\b", _LONG_CARD, _is_card),
    starting_at("card", r"\b\d{4}(?:\d{8}|[ -]\d{4}[ \d-]\d)", _CARD, _is_card),
    starting_at(
        "ssn", r"\b\d{3}[ .-]?\d\d[ .-]?\d{4}\b", rf"{ALONE}\d{{3}}([ .-]?)\d\d\1\d{{4}}{ENDS}", _is_ssn
    ),
    starting_at(
        "ip",
        r"\b\d{1,3}\.\d{1,3}\.\d{1,3}\.\d",
        r"(?<!\w\.)(?<![A-Za-z]-)(?:\d{1,3}\.){3}\d{1,3}(?![A-Za-z0-9]|\.\d)",
        _is_ip,
    ),
    Detector("ip", Pattern(r"[^\s:]{3}:[^\s:]{0,4}:"), _ipv6),
]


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
    r"|(?:电话|電話|手机|手機|携帯|致电|传真|전화|휴대폰|연락처|телефон|тел\.|τηλ|هاتف|جوال|טלפון|फ़ोन|मोबाइल|โทร)\D{0,12}$"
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
    """Whether the length suits the country code. The library's parser would cost more than the whole scan."""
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
        rf"(?<![A-Za-z0-9_+])(?P<number>\+{_GROUPS}){_EXTENSION}{ENDS}",
        _is_international,
    ),
    starting_at(
        "phone",
        r"(?:\(|\b)\d[\d ().-]{6}",
        rf"{ALONE}(?<![+$€£])(?<![\d)] )(?P<number>{_GROUPS}){_EXTENSION}{ENDS}",
        _is_local,
    ),
]


_MONTH_STARTS = "j[aäu]n|ene|f[eé][bv]|m[aä]r|a[pbv]r|ma[yi]|ju[il]|a[uo][gû]|ago|sep|o[ck]t|nov|d[eéi][cz]"
_MONTH = rf"(?:{_MONTH_STARTS})[^\W\d]{{0,7}}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_DATE = (
    r"(?<![A-Za-z\d_/-])(?:\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일号]"
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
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


_OTHER_SCRIPTS_CUE = re.compile(
    "出生|生日|生年月日|誕生日|생년월일|생일|рождени|родил[ас]|γέννησης|الميلاد|לידה|जन्म|วันเกิด"
)


def _date_after_other_script(text: str, start: int, end: int) -> Span | None:
    cue = _OTHER_SCRIPTS_CUE.search(text, max(0, end - 24), end)
    match = cue and _DATE_AFTER.match(text, cue.end())
    return match.span(1) if match else None


BIRTH_DATES = [
    Detector("dob", Pattern(_CUES, caseless=True), _date_near),
    Detector(
        "dob",
        Pattern(r"\?[: ]{0,3}(?:(?:19|20)\d\d ?[?./-] ?\d|\d\d?[./-]\d\d?[./-]\d)", apart=True),
        _date_after_other_script,
    ),
]
