"""Changes the scalars inside a value, and keeps its shape."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

# Given the nearest key above a scalar ("" for a key itself, or at the top) and the scalar.
Change = Callable[[str, Any], Any]


def map_scalars(value: Any, change: Change, key: str = "") -> Any:
    """A copy of as much of `value` as changes. Objects of other types stay as they are."""
    if isinstance(value, str) or type(value) is int:
        return change(key, value)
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


def scalars(data: Any) -> Iterator[tuple[str, Any]]:
    """What `map_scalars` would be asked about in a JSON value, in reading order."""
    pending = [("", data)]
    while pending:
        key, item = pending.pop()
        if type(item) is dict:
            for name, inner in reversed(item.items()):
                pending += ((name, inner), ("", name))
        elif type(item) is list:
            pending += [(key, inner) for inner in reversed(item)]
        elif type(item) is str or type(item) is int:
            yield key, item
