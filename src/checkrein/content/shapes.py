"""Walks and replaces the strings and numbers in a nested value, keeping its types and structure."""

import copy
import dataclasses
import json
import re
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import orjson

from checkrein.core.values import Unreadable, as_data

# Given the nearest key above a scalar ("" for a key itself, or at the top) and the scalar.
Change = Callable[[str, Any], Any]

_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|-?\d[\d.eE+-]*|[{}]')


def map_scalars(value: Any, change: Change, key: str = "") -> Any:
    """A copy of as much of `value` as changes. Objects of other types stay as they are."""
    if isinstance(value, str) or type(value) in (int, float):
        return change(key, value)
    if isinstance(value, bytes | bytearray):
        text = value.decode(errors="surrogateescape")
        new = change(key, text)
        return value if new is text else type(value)(new.encode(errors="surrogateescape"))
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
        changed = [map_scalars(item, change, name) for item, name in zip(value, keys, strict=False)]
        if all(new is old for new, old in zip(changed, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(changed)
    return _map_fields(value, change)


def _map_fields(value: Any, change: Change) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "model_copy") and not isinstance(value, type):
        fields = dict(value)
    else:
        return value
    changed = {
        name: new for name, old in fields.items() if (new := map_scalars(old, change, name)) is not old
    }
    if not changed:
        return value
    if hasattr(value, "model_copy"):
        return value.model_copy(update=changed)
    clone = copy.copy(value)
    for name, new in changed.items():
        object.__setattr__(clone, name, new)
    return clone


def within_json(change: Change, key: str, text: Any) -> Any:
    """Apply `change` to a scalar, or to each scalar in it if it is JSON text, whose formatting is kept."""
    if as_data(text) is text:
        return change(key, text)
    keys = [key]

    def changed(found: re.Match[str]) -> str:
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

    new = _JSON_TOKEN.sub(changed, text)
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
