"""An HTTP request's headers and body, as a server would read them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qs

import orjson

from checkrein.parse.url import parse_url

MAX_BODY_BYTES = 4 * 2**20
MAX_BODY_DEPTH = 64
_FORM = "application/x-www-form-urlencoded"
_OTHER_CHARSET = re.compile(r'charset(?!="?(?:utf-?8|us-ascii)"?(?:;|$))', re.I)

# Stands for a body that is there, and that cannot be read whole or in just one way.
UNREAD: Any = object()


def header_name(name: str) -> str:
    """Case does not count, and many servers read `_` as `-`."""
    return name.lower().replace("_", "-")


class RequestContent:
    """Each part is read when first needed. `sent` is None for a stream, which cannot be read in advance."""

    def __init__(self, url: str, headers: Iterable[tuple[str, str]], sent: bytes | None) -> None:
        self._url, self._headers, self._sent = url, headers, sent

    @cached_property
    def headers(self) -> dict[str, str]:
        """The values of a repeated header are joined. The `Host` that is sent is always the URL's."""
        values: dict[str, list[str]] = {}
        for name, value in self._headers:
            values.setdefault(header_name(name), []).append(value.strip())
        url = parse_url(self._url)
        values["host"] = [url.authority if url else ""]
        return {name: ", ".join(each) for name, each in values.items()}

    @cached_property
    def text(self) -> Any:
        """The body as it is sent, or UNREAD."""
        if (url := parse_url(self._url)) and url.scheme in ("ws", "wss"):
            return UNREAD  # its messages are still to come
        if self._sent == b"":
            return ""
        is_plain = self.headers.get("content-encoding", "").lower() in (
            "",
            "identity",
        ) and not _OTHER_CHARSET.search(self.headers.get("content-type", ""))
        # With zero bytes it may be UTF-16, which JSON parsers detect by themselves.
        if self._sent and is_plain and len(self._sent) <= MAX_BODY_BYTES and b"\0" not in self._sent:
            with suppress(UnicodeDecodeError):
                return self._sent.decode("utf-8-sig")
        return UNREAD

    @cached_property
    def body(self) -> Any:
        """JSON as its value, a form as a mapping and other text as it is. None if there is none, or UNREAD."""
        if not (text := self.text) or text is UNREAD:
            return text or None
        declared = self.headers.get("content-type", "").lower()
        kind, looks_like_json = declared.partition(";")[0].strip(), text.lstrip()[:1] in ("{", "[")
        try:
            if _FORM in declared:
                return _form(text) if kind == _FORM and not looks_like_json else UNREAD
            if "multipart/" in declared:
                return UNREAD
            return _json(text) if looks_like_json or kind.endswith(("/json", "+json")) else text
        except (ValueError, RecursionError):
            return UNREAD


def _form(text: str) -> dict[str, Any]:
    fields = parse_qs(text, keep_blank_values=True, errors="strict")
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _json(text: str) -> Any:
    json.loads(text, object_pairs_hook=_refuse_repeats)
    level = [value := orjson.loads(text)]
    for _ in range(MAX_BODY_DEPTH + 1):
        inner = (one.values() if type(one) is dict else one for one in level if type(one) in (dict, list))
        if not (level := [item for items in inner for item in items]):
            return value
    raise ValueError


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    """Servers differ on which value of a repeated key counts."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError
