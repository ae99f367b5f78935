"""Recognises fields that hold secrets or PII by their names, and tells real values from placeholders."""

import re
from functools import lru_cache

from checkrein.core.finding import Category

_PASSWORDS = "password|passwd|pwd|passphrase|pass_phrase|passcode|passwort|(?:db|smtp|mail|admin|user)_pass"
_GRANTS = (
    "access|refresh|auth|oauth|api|bearer|session|security|id|bot|secret|private|personal|admin|app|service"
    "|deploy|github|gh|gitlab|slack|npm|pypi|hf|vault|discord|telegram|jwt"
)
_KEY_USES = "api|secret|private|secret_access|signing|encryption|master|account|subscription|auth|license"
_KEYS = f"secret|^token|(?:{_GRANTS})_?token|(?:{_KEY_USES})_?key|secret_key_base"

# How the name ends, as lower-case words joined by `_`.
_FIELD_NAMES: dict[tuple[Category, str], str] = {
    ("secret", "authorization"): "^(?:http_|proxy_)?authorization",
    ("secret", "password"): f"{_PASSWORDS}|{_KEYS}",
    ("pii", "email"): "e_?mail(?:_?address)?",
    ("pii", "phone"): "(?:(?:tele|cell|mobile)?phone|mobile|tel|fax)(?:_?(?:number|no))?|msisdn",
    ("pii", "ssn"): "ssn|social_security(?:_number|_no)?",
    ("pii", "card"): "(?:card|cc)_?(?:number|num|no)|credit_?card|cvv2?|cvc",
    ("pii", "iban"): "iban",
    ("pii", "ip"): "ip_?address|(?:client|remote|user)_ip",
    ("pii", "dob"): "dob|date_?of_?birth|birth_?date|birthday",
    (
        "pii",
        "address",
    ): "(?:street|home|postal|mailing|billing|shipping|delivery)_?address|street|address_line_?[12]",
    ("pii", "person"): "(?:first|last|middle|given|family|maiden)_?name|surname",
}
_NAMED = [(re.compile(f"(?:^|_)(?:{names})$"), kind) for kind, names in _FIELD_NAMES.items()]
_PASSWORD_NAME = re.compile(f"(?:{_PASSWORDS})$")
_FLAG = re.compile(
    r"(?:^|_)(?:is|has|use|uses|needs?|requires?|show|hide|allow|ask|prompt|no|include|forgot)_"
)
_NOT_A_LOGIN = re.compile(r"(?:page|next|continuation|sync|cursor)_token")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_LONGEST_NAME = 128

_PLACEHOLDER = re.compile(
    r"""(?ix) [<\[{(] .* [>\]})] $ | \$\{ | \$\( | \$(?-i:[A-Z_]+\d?|[a-z_]+)$ | %[s(] | %\w+%$ | \{\w*[}.\[]
    | (.)\1*$ | .*(?:\.\.\.|…|\*\*\*|xxxx) | (?:your|insert|enter|replace)[-_ ] | (?:env|vault|secret):
    | (?:none|null|nil|true|false|undefined|string|required|optional|redacted|hidden|masked|n/a|unknown)$
    | (?:(?:my|the|some|a)[-_]?)?(?:pass(?:word|wd|phrase)?|pwd?)$"""
)
# A constant, a label or a description, such as "DB_PASSWORD" or "Wrong password".
_ABOUT_A_SECRET = re.compile(
    r"(?=.* )\D*\b(?i:pass(?:word|phrase))s?\b\D*|[A-Z_]+_(?:PASSWORD|PASS|SECRET)|[a-z_]+_password"
)
_LOCATION = re.compile(r"(?:~|\.{1,2})?/[\w.-]+/[a-z]|\w+://|arn:|\S+\.(?:pem|key|json|txt)$")
_NAME_LIKE = re.compile(r"(?:(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+(?![a-z]))\d{0,3}+[-_.:/]*+|v?\d[-_.])++")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|digest|negotiate|ntlm|api-?key|bot) +")


def kind_of_field(name: str) -> tuple[Category, str] | None:
    """What a field called `name` holds, however the name is cased or joined."""
    return _kind_of(name) if len(name) <= _LONGEST_NAME else None


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> tuple[Category, str] | None:
    words = _words(name)
    if name == "PWD" or _FLAG.search(words):  # the shell's working folder, or a switch
        return None
    if name.isupper() and words.endswith(("password", "_token")) and not _NOT_A_LOGIN.search(words):
        return "secret", "password"  # an environment variable
    return next((kind for pattern, kind in _NAMED if pattern.search(words)), None)


def _words(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()


def names_a_password(name: str) -> bool:
    """Whether the field holds a password, which unlike a key can be a plain word."""
    return _PASSWORD_NAME.search(_words(name)) is not None


def holds_real_value(name: str, value: str) -> bool:
    """Whether `value` is what its field's name promises, and not a blank, a reference or a description."""
    field = kind_of_field(name)
    if field is None or not value or is_placeholder(value):
        return False
    match field[1]:
        case "password" if names_a_password(name):
            return len(value) > 3 and not (_ABOUT_A_SECRET.fullmatch(value) or _LOCATION.match(value))
        case "password":
            return looks_generated(value)
        case "authorization":
            scheme = _SCHEME.match(value)
            return looks_generated(value[scheme.end() :] if scheme else value)
        case "email":
            return "@" in value
        case "person":
            return value[0].isalpha()
        case "address":
            return " " in value or not value.islower()
        case _:
            return sum(map(str.isdigit, value)) >= 3


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.match(value) is not None


def looks_generated(value: str) -> bool:
    """Whether this could be a key that a machine issued, as opposed to a name, a path or a sentence."""
    if len(value) < 8 or " " in value or is_placeholder(value) or _LOCATION.match(value):
        return False
    has_digit = any(map(str.isdigit, value))
    if _NAME_LIKE.fullmatch(value):
        return re.search(r"\d{3}", value) is not None
    return has_digit or (len(value) >= 20 and value.isalpha() and not value.islower())
