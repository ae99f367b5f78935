"""URLs, read the way a browser reads them."""

import re
from typing import NamedTuple

import ada_url

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
# Parsers disagree on where the host ends after a backslash, a control character, a space or an `@`.
_AMBIGUOUS = re.compile(r"[^/?#@ ]*+(?://[^/?#@ ]*+)?[@ ]")


class Url(NamedTuple):
    scheme: str
    host: str
    port: str
    path: str
    query: str
    fragment: str


def parse_url(text: str) -> Url | None:
    """None unless `text` is a URL with a host and no credentials. With no scheme, it is HTTPS."""
    text = text.strip(" ")
    if "\\" in text or not text.isprintable() or _AMBIGUOUS.match(text):
        return None
    if not _SCHEME.match(text):
        if text.startswith("/"):
            return None
        text = f"https://{text}"
    try:
        parts = ada_url.parse_url(
            text, attributes=("protocol", "hostname", "port", "pathname", "search", "hash")
        )
    except ValueError:
        return None
    if not parts["hostname"] or "://" not in text[: len(parts["protocol"]) + 2]:
        return None
    return Url(
        parts["protocol"][:-1],
        parts["hostname"],
        parts["port"],
        parts["pathname"],
        parts["search"],
        parts["hash"],
    )
