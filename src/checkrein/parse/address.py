"""Email addresses."""

import re

from checkrein.parse.text import LETTER

_LABEL = rf"(?:{LETTER}++|-++){{1,20}}+"
ADDRESS = rf"(?={LETTER})(?:{LETTER}++|[.+'=-]){{1,20}}+@{_LABEL}(?:\.{_LABEL}){{1,12}}+"
_ADDRESS = re.compile(ADDRESS)
_MAILBOX = rf"(?:\"[^\"@<>\r\n]{{0,99}}\" ?|[^\"@<>,;\r\n]{{0,99}})<({ADDRESS})>|({ADDRESS})"
_MAILBOXES = re.compile(rf" *(?:{_MAILBOX}) *(?:[,;]|\Z)")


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


def canonical_address(text: str) -> str | None:
    if not _ADDRESS.fullmatch(text):
        return None
    # Lowering would turn some look-alikes, such as the Kelvin sign, into ASCII.
    return text.lower() if text.isascii() else text
