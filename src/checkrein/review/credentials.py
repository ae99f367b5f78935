"""Which parts of a server's entry in a client's file are credentials. What is not plainly a setting is one."""

import re
from collections.abc import Mapping

from checkrein.content.scanner import Scanner
from checkrein.parse.tool_names import words_of
from checkrein.spec.content import Content
from checkrein.spec.secrets import key_kind

_CREDENTIAL = r"(?:token|secret|pass(?:w(?:or)?d)?|pwd|key|auth(?:orization)?|credentials?|cookie|pat|sig)"
_INLINE_CREDENTIAL = re.compile(
    rf"(?<![a-z])(?:api|access)?{_CREDENTIAL}[=:]\s*[^\s$]"  # KEY=x, ?token=x, Authorization: x
    rf"|(?<!\S)-(?:[\w-]{{0,40}}[_-])?(?:api|access)?{_CREDENTIAL} [^\s$-]"  # --api-key x
    r"|://[^/\s@]*+@|bearer [^\s$]"
    r"|(?<![^\s=])(?!npm:|jsr:)\w*+:[^\s/@]++@(?!sha256:)"  # ana:x@host
    r"|(?<!\S)(?:-e|--env|-H|--headers?)[ =][\w-]++[=:]",  # `env` and `headers` in another form
    re.I,
)
_OPAQUE = re.compile(r"(?<![a-z0-9-])(?=[a-z-]*+[0-9])(?:[a-z0-9]{24,}|[0-9a-f-]{36})", re.I)
_SECRET_NAME = re.compile(
    r"token|secret|pass|pwd|key|auth|cred|cookie|session|private|hook|app[_-]?id"
    r"|(?<![a-z])(?:pat|pw|pin|sig|dsn|salt|seed|otp|cvv|code$)(?![a-z])"
)
_SETTINGS = {"bucket", "browser", "database", "db", "domain", "email", "encoding", "env", "environment"}
_SETTINGS |= {"features", "filter", "format", "host", "hostname", "id", "ids", "lang", "language", "level"}
_SETTINGS |= {"limit", "locale", "mode", "model", "name", "namespace", "org", "port", "profile", "project"}
_SETTINGS |= {"region", "retries", "schema", "size", "timeout", "timezone", "tools", "toolsets", "transport"}
_SETTINGS |= {"type", "tz", "user", "username", "version", "workspace"}
_PLACES = {"dir", "directory", "file", "folder", "home", "path", "root"}
_FLAG = re.compile(r"|true|false|yes|no|on|off|0|1", re.I)
_NUMBER = re.compile(r"\d{1,5}")
_WORDS = re.compile(r"[\w@.,:/* -]{1,200}", re.ASCII)
_PATH = re.compile(r"(?:[/~.]|[A-Za-z]:\\)[\w/\\.:;@ -]*")
_ADDRESS = re.compile(r"[a-z+]+://[\w.:\[\]-]+(?:/(?:[a-z_.-]{1,20}|v?\d{1,2}))*/?")
_FILE = re.compile(r"[/\\].*\.[a-z]{2,5}$")
_SECRET_ROUTE = re.compile(r"(?:secret|hook)[_-]path$", re.I)  # of a URL that lets in whoever knows it
_WITH_PASSWORD = re.compile(r"[:/].*@|:(?!\d+(?:$|[,/]))")


def is_setting(name: str, value: str) -> bool:
    """Whether a variable or a header may be written in a spec. The vault's values are masked everywhere."""
    last = "".join(words_of(name)[-1:])
    if _FLAG.fullmatch(value):
        return True
    if holds_credential(value, {}) or _SECRET_ROUTE.search(name):
        return False
    if _PATH.fullmatch(value) and (last in _PLACES or _FILE.search(value)):
        return True
    if _SECRET_NAME.search(name.lower()):
        return False
    if "://" in value:
        return bool(_ADDRESS.fullmatch(value))
    if _WITH_PASSWORD.search(value) and last != "model":  # whose name may have a tag
        return False
    is_named = last in _SETTINGS | _PLACES and _WORDS.fullmatch(value) and not _OPAQUE.search(value)
    return bool(is_named or _NUMBER.fullmatch(value))


def holds_credential(line: str, secrets: Mapping[str, str]) -> bool:
    """`secrets` are the server's other credentials, by name."""
    known = [
        part
        for name, value in secrets.items()
        for part in value.split()[-1:]  # without a scheme, such as `Bearer`
        if len(part) >= (6 if re.search(rf"{_CREDENTIAL}$", name, re.I) else 12) and part[0] not in "/~$"
    ]
    return bool(
        any(part in line for part in known)
        or _INLINE_CREDENTIAL.search(line)
        or any(_OPAQUE.search(word) for word in line.split() if "://" in word)
        or key_kind(line)
        or Scanner(Content(), list).scan(line, ("secret",))
    )
