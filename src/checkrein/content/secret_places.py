"""Detects secrets by where they stand: in a command, a cookie, a signed link or a sentence."""

import re

from checkrein.content.detector import Detector, before, introduced_by, starting_at, walk_back
from checkrein.content.fields import holds_real_value
from checkrein.content.matcher import Pattern
from checkrein.content.rewriting import Span
from checkrein.content.secret_values import looks_random

_REACH = 120  # less than a stream keeps
_ARGUMENT = r"""(?P<quote>["'])?{}(?P<value>(?(quote)[^\n"']{{1,128}}|[^\s"'`-][^\s"`|;]{{0,127}}))"""
_LOGIN = _ARGUMENT.format(r"""[^\s:"']{0,64}:["']?""")
_PASSWORD = _ARGUMENT.format("")
# Programs, their options that take a password, and what follows the option.
_OPTIONS = [
    ("curl", "-[fikLsSv]{0,4}u ?|-U |--user[ =]|--proxy-user[ =]", _LOGIN),
    ("https?|xh", "-a |--auth[ =]", _LOGIN),
    (r"mysql\w*|mariadb[\w-]*", "-p", _PASSWORD),
    (r"(?:docker|podman|registry|az|oc|cf) login|mongo(?:sh|dump|restore|import|export)?", "-p ", _PASSWORD),
    ("redis-cli", "-a |--pass ", _PASSWORD),
    ("sqlcmd|bcp|mosquitto_[ps]ub", "-P ", _PASSWORD),
    ("ldap(?:search|add|modify|delete|whoami)", "-w ", _PASSWORD),
    ("openssl", "-pass(?:in|out)? pass:", _PASSWORD),
    ("keytool|jarsigner", "-storepass |-keypass ", _PASSWORD),
]
_COOKIE_NAME = re.compile(r"[\w.-]+")
_COOKIE_VALUE = re.compile(r"[\w%+/=.:|~-]{12,}+(?!\()")
_COOKIE_CUE = re.compile(r"cookies?\b[^\n]*\Z|; \Z|-b [\"']?\Z")
_SESSION_COOKIE = re.compile(
    r"(?i)(?-i:sessionid)|jsessionid|phpsessid|asp\.net_sessionid|connect\.sid|_\w+_session"
)


def _is_password(match: re.Match[str]) -> bool:
    return holds_real_value("password", match["value"])


def _option(programs: str, options: str, argument: str) -> Detector:
    command = rf"(?<![\w-])(?:{programs})(?:\.exe)?(?= |\Z)(?:[^\n|;]|\\\r?\n)*\Z"
    return starting_at(
        "password",
        rf" (?:{options})\S",
        f" (?:{options}){argument}",
        lambda match: introduced_by(re.compile(command), match, _REACH) and _is_password(match),
    )


def _read_cookie(text: str, start: int, end: int) -> Span | None:
    """A session's cookie. The same names are ordinary identifiers outside a cookie."""
    start = walk_back(_COOKIE_NAME, text, end - 1, 48)
    earlier = before(text, start, _REACH - 48).lower()
    if not (_SESSION_COOKIE.fullmatch(text, start, end - 1) or _COOKIE_CUE.search(earlier)):
        return None
    value = _COOKIE_VALUE.match(text, end)
    return value.span() if value and looks_random(value[0]) else None


PLACES = [
    *(_option(*row) for row in _OPTIONS),
    starting_at("password", r"sshpass -p", rf"sshpass -p ?{_PASSWORD}", _is_password),
    starting_at(
        "password",
        r"(?:IDENTIFIED BY|PASSWORD|with password) '",
        r"[\w ]+'(?P<value>[^\s']{4,128})'(?!\w)",
        _is_password,
    ),
    starting_at(  # ODBC. Elsewhere `PWD` is the shell's working folder.
        "password", r"; ?PWD=[^/]", r"""; ?PWD=(?P<value>[^\s;"']{4,128})""", _is_password
    ),
    starting_at(  # .netrc
        "password",
        r"\spassword \S",
        r"\spassword (?P<value>\S{4,128})(?=\r?\n|\Z)",
        lambda match: (
            re.search(
                r"(?:machine \S+\.\S+|default)\s+login \S+\s*\Z", before(match.string, match.start(), _REACH)
            )
            and _is_password(match)
        ),
    ),
    starting_at(
        "password",
        r"(?:[Pp]ass(?:word|phrase|code) is:?|--password) \S",
        r"""\S+ (?:is:? )?["'`]?(?P<value>[^\s"'`]{5,128}[^\s"'`.,;)])""",
        lambda match: re.search(r"[\d!@#]", match["value"]) and _is_password(match),
    ),
    Detector(
        "cookie",
        Pattern("(?:sess|session|sessid|session_?id|sid|jwt|remember_?me)=", caseless=True),
        _read_cookie,
    ),
    starting_at(
        "signed_link",
        r"[?&;](?:sig|hmac|(?:X-Amz-|X-Goog-|x-amz-|x-goog-|oauth_)?[Ss]ignature)=",
        r"[^=]+=(?P<value>[\w%+/=~-]{16,}+)",
        lambda match: looks_random(match["value"]),
    ),
]
