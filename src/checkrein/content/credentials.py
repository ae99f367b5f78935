"""Detects secrets by their format: private keys, API keys, JWTs, passwords in URLs and authorization headers."""

import re
from functools import cache

from checkrein.content.detector import Detector, before, introduced_by, starting_at
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span
from checkrein.content.secret_values import is_basic_login, is_placeholder, looks_generated, looks_random
from checkrein.spec.secret_formats import KEY_FORMATS, STANDARD_FORMATS, KeyFormat, Stretch, as_regex

# Keys also come inside JSON, quoted mail, comments and source code.
_BREAK = r"""(?:[\s"',>#]|\\{1,4}[rn]|\+(?=\s)){0,64}+"""
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
_ARMOUR = r"(?:Proc-Type|DEK-Info|Version|Comment):[^\r\n\\]{0,100}"
_LABEL = r"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_END = rf"(?:{_BREAK}{_BASE64}{{1,15}}+){{0,2}}{_BREAK}-----END {_LABEL}"
_LAST_LINE = rf"(?:\r?\n|\\n){_BASE64}{{1,15}}+(?![^\r\n\\\"])"
_PRIVATE_KEY = (
    rf"-----BEGIN {_LABEL}(?:(?:{_BREAK}(?:{_ARMOUR}|{_BASE64}{{16,}}+))++(?:{_END}|{_LAST_LINE})?"
    rf"|(?=\s{{0,64}}\Z)|{_LAST_LINE}\Z)"
)
_URL_LOGIN = r"""://[^\s/?#:"]{0,128}:(?P<value>[^\s/?#"]{1,256})@(?=[\w\[{$])"""
_DATABASE = re.compile(
    r"(?:postgres|mysql|mariadb|mongodb|redis|amqp|mssql|sqlserver|oracle|clickhouse|snowflake|neo4j)[\w+]*$"
)
_CREDENTIAL = r"(?P<value>[A-Za-z0-9._~+/-]{8,}+=*)"
_AFTER_A_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])")
_BLOB = re.compile(r"[A-Za-z0-9+/]{32}")
# An anchor holds this much of a key on each side of its marker. More costs time to compile.
_ANCHOR_REACH = 14


def _provider(key: KeyFormat) -> Detector:
    """A detector for one format. Its anchor has a fixed length, which tells where the marker is."""
    lead, rest = key.stretches()
    left, right = _nearest(lead[::-1])[::-1], _nearest(rest)
    shape = cache(lambda: re.compile(key.regex()))

    def read(text: str, _: int, end: int) -> Span | None:
        marker = end - len(key.marker) - sum(stretch.least for stretch in right)
        earliest = max(marker - sum(stretch.most or 0 for stretch in lead), 0)
        for start in range(earliest, marker - sum(stretch.least for stretch in lead) + 1):
            if _may_start(key, text, start) and (match := shape().match(text, start)):
                return match.span()
        return None

    return Detector(key.kind, Pattern(as_regex(left) + re.escape(key.marker) + as_regex(right)), read)


def _nearest(stretches: list[Stretch]) -> list[Stretch]:
    """The first few characters of `stretches`, as far as their positions are certain."""
    nearest, room = [], _ANCHOR_REACH
    for characters, least, most in stretches:
        nearest.append(Stretch(characters, min(least, room), min(least, room)))
        room -= least
        if room <= 0 or least != most:
            break
    return nearest


def _may_start(key: KeyFormat, text: str, start: int) -> bool:
    """Whether the marker can be more than the end of a word, such as `task-`, or a chance in base64."""
    earlier = before(text, start, 32)
    if key.marker.isalnum() and _BLOB.fullmatch(earlier) and looks_random(earlier):
        return False
    if not _AFTER_A_WORD.match(text, start):
        return True
    body = start + len(key.marker)
    return len(key.marker) > 3 and looks_random(text[body : body + 16])


def _is_url_password(match: re.Match[str]) -> bool:
    return not is_placeholder(match["value"])


def _is_database_password(match: re.Match[str]) -> bool:
    return introduced_by(_DATABASE, match) and _is_url_password(match)


CREDENTIALS = [
    starting_at("private_key", f"-----BEGIN {_LABEL}", _PRIVATE_KEY),
    starting_at("jwt", "eyJ[A-Za-z0-9_-]{8}", STANDARD_FORMATS["jwt"]),
    *map(_provider, KEY_FORMATS),
    starting_at("connection_string", r'://[^\s/#:"]*:[^\s/#"@]+@', _URL_LOGIN, _is_database_password),
    starting_at("url_password", r'://[^\s/#:"]*:[^\s/#"@]+@', _URL_LOGIN, _is_url_password),
    starting_at(
        "authorization",
        r"\b[Bb]earer \S{16}",
        rf"\w+ {_CREDENTIAL}",
        lambda match: looks_generated(match["value"]),
    ),
    starting_at(
        "authorization",
        r"\bBasic [A-Za-z0-9+/]{6}",
        r"Basic (?P<value>(?:[A-Za-z0-9+/]{4})++(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)(?![\w+/=])",
        lambda match: is_basic_login(match["value"]),
    ),
]
