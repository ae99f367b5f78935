"""Detects secrets by their format: private keys, API keys, JWTs, passwords in URLs and authorization headers."""

import base64
import re

from checkrein.content.detector import Detector, introduced_by, starting_at
from checkrein.content.fields import is_placeholder, looks_generated
from checkrein.core.secret_formats import SECRET_FORMATS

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


def _provider(kind: str, shape: str) -> Detector:
    """A detector for one provider's keys. The anchor is the shortest key, so a long one is reported once."""
    anchor = re.sub(r"\{(\d+),\}", r"{\1}", shape.removeprefix(r"\b"))
    return starting_at(kind, anchor, _as_word(shape))


def _as_word(shape: str) -> str:
    """Require a word boundary, or an escaped line break as in a log or a repr, before `shape`."""
    return r"(?a)(?:\b|(?<=\\[nrt]))" + shape.removeprefix(r"\b")


def _is_url_password(match: re.Match[str]) -> bool:
    return not is_placeholder(match["value"])


def _is_database_password(match: re.Match[str]) -> bool:
    return introduced_by(_DATABASE, match) and _is_url_password(match)


def _is_basic_login(match: re.Match[str]) -> bool:
    login = base64.b64decode(match["value"])
    return b":" in login and login.isascii() and login.decode().isprintable()


CREDENTIALS = [
    starting_at("private_key", f"-----BEGIN {_LABEL}", _PRIVATE_KEY),
    starting_at("jwt", "eyJ[A-Za-z0-9_-]{8}", _as_word(SECRET_FORMATS["jwt"])),
    *(
        _provider(kind, shape)
        for kind, shape in SECRET_FORMATS.items()
        if kind not in ("private_key", "jwt", "url_password")
    ),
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
        _is_basic_login,
    ),
]
