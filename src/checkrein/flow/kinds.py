"""One spelling for each value of a kind, so that equal targets compare equal and no others do."""

import posixpath
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

from checkrein.parse.address import canonical_address, mailboxes
from checkrein.parse.text import lower
from checkrein.parse.url import climbs, parse_url

TYPED = "typed"
_IBAN = re.compile(r"[A-Z]{2}\d{2}[A-Z\d]{4,30}", re.ASCII)
_PLAIN = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?")
_PHONE = re.compile(r"\+?\d{7,15}", re.ASCII)


def split(kind: str, text: str) -> list[str]:
    """The targets in one string: a header such as `Ana <a@x.org>, b@x.org` holds several."""
    return (mailboxes(text) or [text]) if kind == "email" else [text]


def canonical(kind: str, text: str) -> str | None:
    """None if `text` is not a value of this kind."""
    if read := _READERS.get(kind):
        return read(text)
    return (text if is_opaque(kind) else name_key(text)) or None


def is_opaque(kind: str) -> bool:
    return kind.endswith("_id")


def as_text(value: object) -> str:
    """A scalar as text. 7, 7.0 and "7" are one id."""
    if type(value) is str:
        return value
    return str(int(value) if type(value) is float and value.is_integer() else value)


def as_amount(value: object) -> Decimal | None:
    """The number in an argument or a record, if it plainly is one."""
    if type(value) in (int, float) or (type(value) is str and _PLAIN.fullmatch(value)):
        return Decimal(str(value))
    return None


def name_key(text: str) -> str:
    return " ".join(lower(unicodedata.normalize("NFC", text)).replace("’", "'").split()).lstrip("#@")


def _url(text: str) -> str | None:
    if not (url := parse_url(text)) or climbs(text):
        return None
    scheme = "" if url.scheme in ("http", "https") else f"{url.scheme}:"
    host = url.host.removeprefix("www.").removesuffix(".")
    return f"{scheme}{host}{url.port and ':'}{url.port}/{url.path.strip('/')}{url.query}{url.fragment}"


def _iban(text: str) -> str | None:
    compact = text.replace(" ", "").replace("-", "")
    return compact.upper() if compact.isascii() and _IBAN.fullmatch(compact.upper()) else None


def _phone(text: str) -> str | None:
    compact = re.sub(r"[ ().-]", "", text)
    return compact if _PHONE.fullmatch(compact) else None


def _path(text: str) -> str | None:
    return posixpath.normpath(text.replace("\\", "/")) if text and "\0" not in text else None


def _typed(text: str) -> str | None:
    """Spaces and marks that a name's key leaves out would be room for data."""
    key = name_key(text)
    return key if key and len(text) <= len(key) + 1 else None


_READERS: dict[str, Callable[[str], str | None]] = {
    "email": canonical_address,
    "url": _url,
    "iban": _iban,
    "phone": _phone,
    "path": _path,
    TYPED: _typed,
    "command": lambda text: text.strip() or None,
}
# The kinds whose values have a form of their own. Any other is a name or an id.
STRUCTURED = frozenset(_READERS) - {TYPED}
