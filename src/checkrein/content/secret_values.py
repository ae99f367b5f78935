"""Tells a value that could be a secret from a placeholder, a name, a path or a message."""

import base64
import re

from checkrein.content.placeholders import PLACEHOLDER

_PLACEHOLDER = re.compile(
    r"""(?ix) [<\[{(] .* [>\]})] $ | \$\{ | \$\( | \$(?-i:[A-Z_]+\d?|[a-z_]+)$ | %[s(] | %\w+%$ | \{\w*[}.\[]
    | (.)\1*$ | (?:your|insert|enter|replace)[-_ ] | (?:env|vault|secret):
    | (?:none|null|nil|true|false|undefined|string|required|optional|redacted|hidden|masked|n/a|unknown)$
    | (?:invalid|incorrect|missing|blank|too_(?:short|long|weak))$
    | (?:(?:my|the|some|a)[-_]?)?(?:pass(?:word|wd|phrase)?|pwd?)$"""
)
_COLUMN_TYPE = re.compile(
    r"(?i)object|category|(?:int|float)(?:32|64)|text|bytea|(?:n?varchar|character varying)(?:\(\d+\))?"
)
_LOCATION = re.compile(r"(?:~|\.{1,2})?/[\w.-]+/[a-z]|\w+://|arn:|\S+\.(?:pem|key|json|txt)$")
_NAME_LIKE = re.compile(r"(?:(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z]))\d{0,3}+[-_.:/]*+|v?\d[-_.])++")
_ELIDED = re.compile(r"(?i)\.\.\.|…|\*\*\*|xxxx")
_PLAIN = re.compile(r"[\w\s.*…/:=+-]*")
_KEY_CHARACTERS = re.compile(r"[\w+/=.:~%|$!@#*-]+")
# A constant, a label or a description, such as "DB_PASSWORD" or "Wrong password".
_ABOUT_A_SECRET = re.compile(
    r"(?=.* )\D*\b(?i:pass(?:word|phrase))s?\b\D*|[A-Z_]+_(?:PASSWORD|PASS|SECRET)|[a-z_]+_password"
)
_COMPLAINT = re.compile(
    r"""(?ix) \b(?: (?:must|should|may|can(?:not|['’]t)|does|do|did)(?:n['’]t|[ ]not)?
        [ ](?:be|contain|have|include|match|meet|exceed)
    | too[ ](?:short|long|weak|common|similar|simple) | at[ ](?:least|most)[ ](?:\d+|one) | \d[ ]char(?:acter)?s
    | (?:is|are|field|value)[ ](?:required|invalid|incorrect|missing|empty|not[ ]\w+) | please[ ](?:enter|choose)
    | \d[ ](?:zeichen|caract[eè]res|caratteri) | erforderlich | pflichtfeld | obligatoire | obligatorio | obrigatório
    )\b"""
)
_WALLET_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}|bc1[a-z0-9]{39,59}")
_WORDS = re.compile(
    r"(?:(?=[A-Z]?[a-z]{0,4}[aeiouy]|[AEIOU])[A-Z]?[a-z]{3,}+|[A-Z][a-z]{2}(?=[A-Z][a-z]{2}|\b)"
    r"|(?<![A-Za-z0-9])(?:[a-z]{2,}+|[A-Z]{2,}+)(?=\d{0,3}(?![A-Za-z0-9])|[A-Z][a-z]{2}))(?:\d{1,3}(?![a-z\d]))?"
)
_RARE_SIGN = re.compile(r"[~^#!`;\\@]")
_UNSPEAKABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{6}|[a-z]{21}")
_VERSION = re.compile(r"[-:@]v?\d{1,4}\.\d{1,4}\.\d{1,4}$")
_SNAKE_CASE = re.compile(r"(?:[a-z0-9]{1,8}_)+[a-z]{4,12}")
_MIXED = re.compile(r"\d[A-Za-z]++\d++[A-Za-z]")
_JUDGED = 128  # a long value is judged by its start


def is_placeholder(value: str) -> bool:
    if PLACEHOLDER.match(value) or _COLUMN_TYPE.fullmatch(value):
        return True
    if _ELIDED.search(value) and _PLAIN.fullmatch(value):
        return True
    return bool(_PLACEHOLDER.match(value) or _ELIDED.search(value)) and not is_scrambled(value)


def reads_as_words(value: str) -> bool:
    """Whether most letters and digits of `value` make words, as in a name or an expression."""
    value = value[:_JUDGED]
    if len(_RARE_SIGN.findall(value)) > 1:
        return False
    in_words = sum(len(word) for word in _WORDS.findall(value) if not _UNSPEAKABLE.search(word))
    return in_words >= 0.75 * sum(map(str.isalnum, value))


def is_scrambled(value: str) -> bool:
    """Whether this is what a password generator makes, so that its punctuation means nothing."""
    if len(value) < 10 or " " in value or not value.isascii():
        return False
    return sum(map(str.isalpha, value)) > 1 and not reads_as_words(value)


def could_be_password(value: str) -> bool:
    if len(value) < 4 or _ABOUT_A_SECRET.fullmatch(value) or (" " in value and _COMPLAINT.search(value)):
        return False
    return not _LOCATION.match(value) or (is_scrambled(value) and not re.fullmatch(r"[\w/.:~@?=&%-]+", value))


def looks_generated(value: str) -> bool:
    """Whether this could be a key that a machine issued, as opposed to a name, a path or a sentence."""
    if len(value) < 8 or " " in value or is_placeholder(value) or _LOCATION.match(value):
        return False
    if _WALLET_ADDRESS.fullmatch(value):
        return False
    if _NAME_LIKE.fullmatch(value):
        has_digits = re.search(r"\d{3}", value) or (len(value) >= 14 and _MIXED.search(value))
        return bool(has_digits) or (len(value) >= 24 and is_scrambled(value))
    if any(map(str.isdigit, value)):
        return True
    return len(value) >= 20 and (not value.islower() if value.isalpha() else is_scrambled(value))


def looks_random(value: str) -> bool:
    """A stricter test than `looks_generated`, for a place that often holds other things."""
    if (
        len(value) < 12
        or len(set(value)) < 6
        or not _KEY_CHARACTERS.fullmatch(value)
        or _VERSION.search(value)
    ):
        return False
    if _SNAKE_CASE.fullmatch(value):
        return False
    return looks_generated(value) and (is_scrambled(value) or _MIXED.search(value) is not None)


def is_basic_login(value: str) -> bool:
    """Whether this is `user:password` in base64."""
    try:
        login = base64.b64decode(value, validate=True)
    except ValueError:
        return False
    return b":" in login and login.isascii() and login.decode().isprintable()
