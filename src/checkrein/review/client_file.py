"""An MCP client's list of servers: JSON, with comments and trailing commas. No error quotes the file."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkrein.core.errors import Problem, UsageError

MAX_BYTES = 16 * 2**20

_NAMES_SERVERS = re.compile(rb'"(?:mcpServers|servers)"')
# An unclosed string or comment runs to the end, so that no text is searched twice.
_STRING = r'("(?:[^"\\]++|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])", re.S)


@dataclass(frozen=True, slots=True, repr=False)
class ClientFile:
    """An MCP client's configuration. `key` is the one that this client lists its servers under."""

    path: Path
    key: str
    servers: dict[str, Any]


def read_client_file(path: Path) -> ClientFile | None:
    """None if it is some other kind of file, such as a log."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES or not _NAMES_SERVERS.search(data):
        return None
    document = _parse(path, data)
    for holder in (document, document.get("mcp")) if isinstance(document, dict) else ():
        for key in ("mcpServers", "servers"):
            if isinstance(holder, dict) and key in holder:
                if not isinstance(holder[key], dict):
                    raise _error(path, None, f"`{key}` must be an object, with a key for each server.")
                return ClientFile(path, key, holder[key])
    return None


def _parse(path: Path, data: bytes) -> Any:
    try:
        text = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, data.decode("utf-8-sig"))).rstrip()
        start = len(text) - len(text.lstrip())
        document, end = json.JSONDecoder().raw_decode(text, start)
    except UnicodeDecodeError:
        raise _error(path, None, "The file is not UTF-8 text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise _error(path, error.lineno, f"Not valid JSON: {cause} at column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise _error(path, None, "The JSON is nested too deeply, or holds too long a number.") from None
    return document if end == len(text) else None  # several values make a log


def _blank(match: re.Match[str]) -> str:
    """Strings stay, and all else keeps its lines and columns."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _error(path: Path, line: int | None, message: str) -> UsageError:
    return UsageError(str(Problem(str(path), line, "", message)))
