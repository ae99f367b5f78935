"""How values reach a page: as text, with every invisible character spelt out."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import quote

from markupsafe import Markup, escape

from checkrein.parse.text import visible

_UNUSUAL = re.compile(r"([^ -~]+)")
_UNUSUAL_IN_LINES = re.compile(r"([^ -~\n]+)")
_HIGHLIGHT = Markup("<mark>{}</mark>")
_ESCAPE = Markup('<span class="escape" title="An invisible character">{}</span>')


def finalize(value: object) -> object:
    """Applied to all that a template prints, so that no page can forget it. Safe in an attribute too."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def text(value: object) -> Markup:
    """On one line. The escapes are highlighted, which tells them from a backslash that was typed."""
    return _marked(str(value), _UNUSUAL)


def lines(value: object, highlights: Sequence[tuple[int, int]] = ()) -> Markup:
    """Like `text`, but with its line breaks. `highlights` are spans of it, in order."""
    whole, parts, done = plain(value), [], 0
    for start, end in highlights:
        if start >= done:
            parts.append(_marked(whole[done:start], _UNUSUAL_IN_LINES))
            parts.append(_HIGHLIGHT.format(_marked(whole[start:end], _UNUSUAL_IN_LINES)))
            done = end
    return Markup().join([*parts, _marked(whole[done:], _UNUSUAL_IN_LINES)])


def plain(value: object) -> str:
    return value if isinstance(value, str) else _json(value)


def quoted(value: object) -> Markup:
    """Like `lines`, with quotes around text, which show its ends and tell `"1"` from `1`."""
    return lines(f'"{value}"' if isinstance(value, str) else value)


def prose(message: object) -> Markup:
    """One of Checkrein's messages, whose names stand in backticks."""
    parts = re.split(r"`([^`]+)`", str(message))
    return Markup().join(
        Markup("<code>{}</code>").format(text(part)) if index % 2 else text(part)
        for index, part in enumerate(parts)
    )


def editable(value: object) -> str:
    """JSON that reads back as `value`, in which nothing is invisible."""
    return _UNUSUAL_IN_LINES.sub(
        lambda run: "".join(char if visible(char) == char else json.dumps(char)[1:-1] for char in run[0]),
        _json(value),
    )


def moment(when: float | str, form: str = "%Y-%m-%d %H:%M:%S") -> Markup:
    """Seconds since the epoch, or a record's time, in UTC."""
    at = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(
        at.isoformat(timespec="seconds"), at.strftime(form)
    )


def segment(value: str) -> str:
    """For a link's path. A slash is escaped too, or a browser would follow `/../` to another page."""
    return quote(value, safe="")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _marked(value: str, unusual: re.Pattern[str]) -> Markup:
    return Markup().join(
        Markup().join(map(_character, part)) if index % 2 and visible(part) != part else escape(part)
        for index, part in enumerate(unusual.split(value))
    )


def _character(char: str) -> Markup:
    shown = visible(char)
    return escape(char) if shown == char else _ESCAPE.format(shown)
