"""Scans a JSON value in one pass, and says in which scalar each finding lies."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from checkrein.content.custom import with_whole
from checkrein.content.fields import holds_real_value, kind_of_field
from checkrein.content.scanner import Scanner
from checkrein.content.shapes import scalars
from checkrein.core.finding import Category, Finding, Sensitivity
from checkrein.core.values import as_data

Place = tuple[str, Any]  # a scalar, after the nearest key above it

# A short value is read after its key, which says what it is. So is a cookie header of any length.
_LONGEST_LABELLED = 80
_NAME_KEYS = frozenset(("name", "Name", "key", "Key", "ParameterKey", "OutputKey", "OptionName"))
_VALUE_KEYS = frozenset(("value", "Value", "ParameterValue", "OutputValue"))
_PAIR_KEYS = _VALUE_KEYS | {"index"}
_MEDIA = re.compile(
    r"data:(?:image|audio|video|application/pdf)[\w/.+-]*;base64,|iVBORw0KGg|/9j/|R0lGOD|UklGR|JVBERi0|SUQz|T2dnUw"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]*")


def findings_in(
    scanner: Scanner, data: Any, only: Collection[Category], sensitivity: Sensitivity | None
) -> dict[Place, list[Finding]]:
    """The findings in each scalar of `data`. Positions count characters of the scalar, as text."""
    if type(data) is str and as_data(data) is data:
        found = [] if _is_media(data) else scanner.scan(data, only, sensitivity=sensitivity)
        return {("", data): found} if found else {}
    places = [place for place in dict.fromkeys(scalars(data)) if _is_read(*place)]
    texts = [str(value) for _, value in places]
    by_place = _scanned(scanner, places, texts, only, sensitivity)
    names = dict(_named_values(data)) if any(key in _PAIR_KEYS for key, _ in places) else {}
    for place, text in zip(places, texts, strict=True):
        name = names.get(place, place[0])
        if name and (named := kind_of_field(name)) and named[0] in only and holds_real_value(name, text):
            others = [finding for finding in by_place[place] if finding.category != named[0]]
            exact = [
                finding
                for finding in by_place[place]
                if finding[2:] == (0, len(text)) and finding not in others
            ]
            whole = Finding(named[0], named[1], 0, len(text))
            inner = [finding for finding in by_place[place] if finding.category == named[0] == "pii"]
            if not exact:
                by_place[place] = with_whole(inner, whole) + others
    for place, text in zip(places, texts, strict=True) if scanner.custom.categories else ():
        for whole in scanner.custom.in_field(place[0], text, only):
            by_place[place] = with_whole(by_place[place], whole)
    return by_place


def _scanned(
    scanner: Scanner,
    places: list[Place],
    texts: list[str],
    only: Collection[Category],
    sensitivity: Sensitivity | None,
) -> dict[Place, list[Finding]]:
    """What one scan of all the texts finds in each."""
    parts, starts, position = [], [], 0
    for (key, _), text in zip(places, texts, strict=True):
        is_labelled = key and (len(text) <= _LONGEST_LABELLED or key.lower().endswith("cookie"))
        label = f"{key[:_LONGEST_LABELLED]}: " if is_labelled else ""
        parts.append(label + text)
        starts.append(position + len(label))
        position += len(label) + len(text) + 2
    by_place: dict[Place, list[Finding]] = defaultdict(list)
    for finding in scanner.scan("\n\n".join(parts), only, sensitivity=sensitivity):
        category, kind, start, end = finding
        reached = [*range(max(bisect_right(starts, start) - 1, 0), bisect_right(starts, end - 1))]
        if finding.is_takeover and len(reached) > 1:
            keys = _injected_keys(scanner, [places[index] for index in reached], sensitivity)
            reached = [index for index in reached if places[index][0] in keys]
        for index in reached:
            first, last = max(start - starts[index], 0), min(end - starts[index], len(texts[index]))
            if first < last:
                by_place[places[index]].append(Finding(category, kind, first, last))
    return by_place


def _named_values(data: Any) -> Iterator[tuple[Place, str]]:
    """Each value of a pair such as `{"name": "DB_PASSWORD", "value": ...}` whose name is a sensitive one."""
    pending = [data]
    while pending:
        item = as_data(pending.pop())
        if type(item) is list:
            pending += item
        elif type(item) is dict:
            pending += item.values()
            names = (item[key] for key in item.keys() & _NAME_KEYS if type(item[key]) is str)
            if name := next(filter(kind_of_field, names), None):
                values = item.keys() & _VALUE_KEYS
                yield from (((key, item[key]), name) for key in values if type(item[key]) in (str, int))
            # A row such as `frame.loc["prod"]` cannot be told from a column, so its fields are read as pairs.
            if len(item) == 2 and type(label := item.get("index")) is str and kind_of_field(label):
                yield from ((one, label) for one in item.items() if one[0] != "index" and type(one[1]) is str)


def _injected_keys(scanner: Scanner, places: list[Place], sensitivity: Sensitivity | None) -> set[str]:
    """A passage runs on past its field's end. The fields after it count only if the injection needs them."""

    def is_injected(texts: list[str]) -> bool:
        found = scanner.scan("\n\n".join(texts), ("injection",), sensitivity=sensitivity)
        return any(finding.is_takeover for finding in found)

    alone = {key for key, value in places if is_injected([str(value)])}
    if alone and not is_injected([str(value) for key, value in places if key not in alone]):
        return alone
    return {key for key, _ in places}


def _is_read(key: str, value: Any) -> bool:
    if type(value) is str:
        return value != "" and (len(value) <= _LONGEST_LABELLED or not _is_media(value))
    return type(value) is int or kind_of_field(key) is not None


def _is_media(text: str) -> bool:
    """An image, a recording or a PDF in base64, which is bounded and labelled but never decoded."""
    start = _MEDIA.match(text)
    return start is not None and _BASE64.fullmatch(text, start.end()) is not None
