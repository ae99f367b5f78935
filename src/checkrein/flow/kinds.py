"""One spelling for each value of a kind, so that equal targets compare equal and no others do."""

import posixpath
import re
import unicodedata
from collections.abc import Callable

from checkrein.core.url import parse_url
from checkrein.flow.text import LETTER, lower

_LABEL = rf"(?:{LETTER}++|-++){{1,20}}+"
ADDRESS = rf"(?={LETTER})(?:{LETTER}++|[.+'=-]){{1,20}}+@{_LABEL}(?:\.{_LABEL}){{1,12}}+"
_ADDRESS = re.compile(ADDRESS)
_MAILBOX = rf"(?:\"[^\"@<>\r\n]{{0,99}}\" ?|[^\"@<>,;\r\n]{{0,99}})<({ADDRESS})>|({ADDRESS})"
_MAILBOXES = re.compile(rf" *(?:{_MAILBOX}) *(?:[,;]|\Z)")
_IBAN = re.compile(r"[A-Z]{2}\d{2}[A-Z\d]{4,30}", re.ASCII)
_PHONE = re.compile(r"\+?\d{7,15}", re.ASCII)


def split(kind: str, text: str) -> list[str]:
    """The targets in one string: a header such as `Ana <a@x.org>, b@x.org` holds several."""
    return (mailboxes(text) or [text]) if kind == "email" else [text]


def mailboxes(text: str) -> list[str]:
    """The addresses in `text`, if it holds nothing else."""
    if _ADDRESS.fullmatch(text):
        return [text]
    found, position = [], 0
    while position < len(text):
        if not (mailbox := _MAILBOXES.match(text, position)):
            return []
        found.append(mailbox[1] or mailbox[2])
        position = mailbox.end()
    return found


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


def name_key(text: str) -> str:
    return " ".join(lower(unicodedata.normalize("NFC", text)).replace("’", "'").split()).lstrip("#@")


def _email(text: str) -> str | None:
    if not _ADDRESS.fullmatch(text):
        return None
    # Lowering would turn some look-alikes, such as the Kelvin sign, into ASCII.
    return text.lower() if text.isascii() else text


def _url(text: str) -> str | None:
    if not (url := parse_url(text)):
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


_READERS: dict[str, Callable[[str], str | None]] = {
    "email": _email,
    "url": _url,
    "iban": _iban,
    "phone": _phone,
    "path": _path,
    "command": lambda text: text.strip() or None,
}
