"""Walks and replaces the strings and numbers in a nested value, keeping its types and structure."""

import copy
import dataclasses
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from operator import is_not
from typing import Any

import orjson

from checkrein.core.binary import bytes_as_text, text_as_bytes
from checkrein.core.objects import as_table
from checkrein.core.tables import Table
from checkrein.core.values import Unreadable, as_data, snapshot

# Given the nearest key above a scalar ("" for a key itself, or at the top) and the scalar.
Change = Callable[[str, Any], Any]

_PLAIN = (str, int, float, bool, type(None))
_LONGEST_MASKED = 2**32  # the value was bounded before its masks lengthened it
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|-?\d[\d.eE+-]*|[{}]')


def map_scalars(value: Any, change: Change, key: str = "") -> Any:
    """A copy of as much of `value` as changes. Objects of other types stay as they are."""
    if isinstance(value, str) or type(value) in (int, float):
        return change(key, value)
    if isinstance(value, bytes | bytearray | memoryview):
        new = change(key, text := bytes_as_text(value))
        return value if new is text else type(value)(text_as_bytes(new, value))
    if isinstance(value, dict):
        items = [
            (map_scalars(name, change), map_scalars(item, change, str(name))) for name, item in value.items()
        ]
        if all(
            new is old
            for pair in zip(items, value.items(), strict=True)
            for new, old in zip(*pair, strict=True)
        ):
            return value
        mapping = copy.copy(value)
        mapping.clear()
        mapping.update(items)
        return mapping
    if isinstance(value, list | tuple | set | frozenset):
        keys = getattr(value, "_fields", None) or repeat(key)
        members = [map_scalars(item, change, name) for item, name in zip(value, keys, strict=False)]
        if all(new is old for new, old in zip(members, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(members)
    if table := as_table(value):
        columns = _changed_columns(table, change, key)
        return table.replaced(columns) if columns else value
    return _map_fields(value, change)


def changed(value: Any, content: Any, change: Change) -> Any:
    """`value`, whose snapshot is `content`, with its scalars changed, also within JSON text."""
    return _in_own_shape(value, content, partial(within_json, change), "")


def _in_own_shape(value: Any, content: Any, change: Change, key: str) -> Any:
    """Plain JSON stands in for a value whose own shape would keep a scalar unchanged."""
    wanted = map_scalars(content, change, key)
    if wanted is content:
        return value
    if value is content:
        return wanted
    shaped = map_scalars(value, change, key)
    got = snapshot(shaped, _LONGEST_MASKED)
    return shaped if got == wanted or _as_texts(got) == _as_texts(wanted) else wanted


def _as_texts(data: Any) -> Any:
    """The numbers in a typed column become text once it holds a mask."""
    return map_scalars(data, lambda _, item: str(item))


def _changed_columns(table: Table, change: Change, key: str) -> dict[int, list[Any]]:
    columns = {}
    for position, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        above = key if table.names == [None] else str(name)
        new = [
            _in_own_shape(cell, cell if type(cell) in _PLAIN else snapshot(cell), change, above)
            for cell in cells
        ]
        if any(map(is_not, new, cells)):
            columns[position] = new
    return columns


def _map_fields(value: Any, change: Change) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "model_copy") and not isinstance(value, type):
        fields = dict(value)
    else:
        return value
    updates = {
        name: new for name, old in fields.items() if (new := map_scalars(old, change, name)) is not old
    }
    if not updates:
        return value
    if hasattr(value, "model_copy"):
        return value.model_copy(update=updates)
    clone = copy.copy(value)
    for name, new in updates.items():
        object.__setattr__(clone, name, new)
    return clone


def within_json(change: Change, key: str, text: Any) -> Any:
    """Apply `change` to a scalar, or to each scalar in it if it is JSON text, whose formatting is kept."""
    if as_data(text) is text:
        return change(key, text)
    keys = [key]

    def rewritten(found: re.Match[str]) -> str:
        piece, colon = found[1] or found[0], found[2] or ""
        if piece == "{":
            keys.append("")
        elif piece == "}":
            keys.pop()
        else:
            old = orjson.loads(piece)
            if colon:
                keys[-1] = old
            if (new := within_json(change, "" if colon else keys[-1], old)) is not old:
                return orjson.dumps(new).decode() + colon
        return found[0]

    new = _JSON_TOKEN.sub(rewritten, text)
    return text if new == text else new


def scalars(data: Any, *, opened: bool = True) -> Iterator[tuple[str, Any]]:
    """The scalars of a JSON value, in reading order. If `opened`, JSON text gives those within it."""
    pending = [("", data)]
    while pending:
        key, item = pending.pop()
        if type(item) is dict:
            for name, inner in reversed(item.items()):
                pending += ((name, inner), ("", name))
        elif type(item) is list:
            pending += [(key, inner) for inner in reversed(item)]
        elif opened and type(item) is str and (inner := as_data(item)) is not item:
            pending.append((key, _with_repeated_keys(item, inner)))
        elif type(item) in (str, int, float):
            yield key, item


def _with_repeated_keys(text: str, data: Any) -> Any:
    """`data`, as parsed from `text`, or an equivalent that also has the values which a repeated key hid."""
    try:
        quotes = orjson.dumps(data).count(b'"')
    except orjson.JSONEncodeError:
        raise Unreadable("holds JSON text that nests too deeply") from None
    if text.count('"') == quotes and "\\u0022" not in text:
        return data
    return json.loads(text, object_pairs_hook=lambda pairs: [{key: item} for key, item in pairs])
