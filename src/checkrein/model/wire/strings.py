"""The readable strings of an attachment or an unknown block, text inside base64 included."""

import base64
import re
from collections.abc import Callable
from typing import Any

from checkrein.model.wire.items import Json, WireError

Change = Callable[[str], str]

_MAX_DEPTH = 100
_TOKEN = re.compile(r"[\w+/=.:-]*", re.ASCII)
_DATA_URL = re.compile(r"(data:([^,]{0,200});base64,)([\w+/=\r\n-]*)", re.ASCII | re.IGNORECASE)
_TEXT_MEDIA = re.compile(r"text/|application/([\w.-]+\+)?(json|xml|yaml)\b", re.IGNORECASE)
_STRUCTURE = re.compile(
    r"type|role|status|phase|detail|format|ttl|(media|mime)_type"
    r"|((call|tool_call|tool_use|file)_)?id|(thought_)?signature|encrypted_(content|index)"
)


def readable(value: object) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    changed(value, note)
    return found


def changed(value: Any, change: Change, depth: int = 0) -> Any:
    """A copy with each readable string changed. Ids, signatures and bytes that are not text are kept."""
    if depth > _MAX_DEPTH:
        raise WireError(f"A block is nested more than {_MAX_DEPTH} levels deep.")
    match value:
        case str() if url := _DATA_URL.fullmatch(value):
            return url[1] + _encoded(url[3], url[2] or "text/plain", change)
        case str():
            return change(value)
        case list():
            return [changed(each, change, depth + 1) for each in value]
        case dict():
            return {key: _field(value, key, change, depth + 1) for key in value}
        case _:
            return value


def is_token(value: object) -> bool:
    """Whether a value looks like an id or a keyword, and not like prose or an address."""
    return isinstance(value, str) and _TOKEN.fullmatch(value) is not None


def _field(holder: Json, key: str, change: Change, depth: int) -> Any:
    value = holder[key]
    if _STRUCTURE.fullmatch(key) and is_token(value):
        return value
    if key == "data" and isinstance(value, str) and (media := _media_type(holder)):
        return _encoded(value, media, change)
    return changed(value, change, depth)


def _media_type(holder: Json) -> str | None:
    """What the holder's `data` encodes, if it is base64."""
    if holder.get("type") == "base64":
        return str(holder.get("media_type"))
    if "mime_type" in holder:
        return str(holder["mime_type"])
    return "audio" if holder.get("format") in ("wav", "mp3") else None


def _encoded(data: str, media: str, change: Change) -> str:
    if not _TEXT_MEDIA.match(media):
        return data
    try:
        text = base64.b64decode("".join(data.split()), altchars=b"-_", validate=True).decode()
    except ValueError:
        raise WireError("An attached text document must be UTF-8, encoded as base64.") from None
    return base64.b64encode(change(text).encode()).decode()
