"""Recognises fields that hold secrets or PII by their names, and whether a value fits its field."""

import re
from functools import lru_cache

from checkrein.content.secret_values import (
    could_be_password,
    is_basic_login,
    is_placeholder,
    looks_generated,
    looks_random,
)
from checkrein.core.finding import Category

# Words that may follow a credential's name, as in `API_KEY_OLD`.
QUALIFIERS = (
    "old|new|prod|production|dev|staging|test|live|backup|value|string|b64|base64|confirm|confirmation"
)

_PASSWORDS = (
    "[a-z]*pass(?:word|wd)|pwd|passphrase|pass_phrase|passcode|passwort|requirepass"
    "|(?:db|database|smtp|mail|email|admin|user|root|mysql|pg|postgres|redis|mongo|ftp|ssh|proxy|store|key)_?(?:pass|pw)"
)
_GRANTS = (
    "access|refresh|auth|oauth|api|bearer|session|security|id|bot|secret|private|personal|admin|app|service"
    "|deploy|github|gh|gitlab|slack|npm|pypi|hf|vault|discord|telegram|jwt"
)
_KEY_USES = "api|secret|private|secret_access|signing|encryption|master|account|subscription|auth|license"
_KEYS = f"secret|^token|(?:{_GRANTS})_?token|(?:{_KEY_USES})_?key|secret_key_base"
# These names say less, so their values must look random.
_LIKELY_SECRET = re.compile(
    r"(?:token|secret|(?:^|_)(?:auth|credentials?|creds|pat|pass|psk)"
    r"|(?:access|app|application|client|consumer|admin|service|session|shared|hmac|aes|crypto?|cipher|jwt|sign|write"
    r"|deploy|webhook|sdk|server|integration|ingest|ingestion|developer|licence|role|functions|token)_?key)$"
)
# Tokens and keys that name a place in a list, a request or a record, and open nothing.
_NOT_A_CREDENTIAL = re.compile(
    r"(?:^|_)(?:page|paging|pagination|next|prev|previous|continuation|continue|sync|cursor|marker|delta|skip|start"
    r"|starting|resume|resumption|scroll|forward|backward|change|lock|lease|idempotency|idempotence|request|task"
    r"|csrf|xsrf|csrfmiddleware|authenticity|file|folder|doc|node|object|public|pub|publishable|site|cache|primary"
    r"|foreign|partition|sort|row|hash|dedupe?|routing|project|issue|s3|gpg|host|public_?key)_?(?:token|key)$"
)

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
_PASSWORD_NAME = re.compile(f"(?:^|_)(?:{_PASSWORDS})$")
_SECRET_NAME = re.compile(f"(?:^|_)(?:{_PASSWORDS}|{_KEYS})$")
# Some words make a switch only before one more word: `no_password` is one, and `no_reply_password` is not.
_FLAG = re.compile(
    r"(?:^|_)(?:(?:is|has|uses|needs?|requires?|show|hide|allow|ask|include|forgot)_"
    r"|(?:use|no|prompt|prompt_for)_[a-z\d]+$)"
)
_QUALIFIED = re.compile(rf"(?:_(?:{QUALIFIERS})|_?\d{{1,2}})$")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_LONGEST_NAME = 128

_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|digest|negotiate|ntlm|api-?key|bot) +")


def kind_of_field(name: str) -> tuple[Category, str] | None:
    """What a field called `name` holds, however the name is cased or joined."""
    return _kind_of(name) if len(name) <= _LONGEST_NAME else None


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> tuple[Category, str] | None:
    words = _words(name)
    # The shell's working folder, a test's result, or a switch.
    if name in ("PWD", "PASS") or _FLAG.search(words):
        return None
    if kind := next((kind for pattern, kind in _NAMED if pattern.search(words)), None):
        return kind
    stem = _stem(name)
    is_variable = name.isupper() and stem.endswith("_key")
    if _SECRET_NAME.search(stem) or (
        (is_variable or _LIKELY_SECRET.search(stem)) and not _NOT_A_CREDENTIAL.search(stem)
    ):
        return "secret", "password"
    return None


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    return _QUALIFIED.sub("", _words(name))


def _words(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()


def names_a_password(name: str) -> bool:
    """Whether the field holds a password, which unlike a key can be a plain word."""
    return _PASSWORD_NAME.search(_stem(name)) is not None


def holds_real_value(name: str, value: str) -> bool:
    """Whether `value` is what its field's name promises, and not a blank, a reference or a description."""
    field = kind_of_field(name)
    if field is None or not value or is_placeholder(value):
        return False
    match field[1]:
        case "password" if names_a_password(name):
            return could_be_password(value)
        case "password" if _SECRET_NAME.search(_stem(name)) or (name.isupper() and name.endswith("_TOKEN")):
            return looks_generated(value)
        case "password":
            return looks_random(value) or is_basic_login(value)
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
