"""The values that results have listed whole, as against those that stand in their prose."""

from typing import Any

from checkrein.core.values import as_data, leaves, strings
from checkrein.flow.kinds import as_text, name_key

_LONGEST_VALUE = 200


class Listings:
    """Results are read when first needed, which in most runs is never."""

    def __init__(self) -> None:
        self._unread: list[tuple[dict[str, Any], Any]] = []
        self._keys: set[str] = set()

    def add(self, args: dict[str, Any], result: Any) -> None:
        self._unread.append((args, result))

    def holds(self, text: str) -> bool:
        while self._unread:
            args, result = self._unread.pop()
            parts = [*map(as_data, result)] if type(result) is list else result
            self._keys |= _keys(parts) - _keys(args)
        return name_key(text) in self._keys


def _keys(value: Any) -> set[str]:
    texts = {*strings(value), *map(as_text, leaves(value))}
    return {name_key(text) for text in texts if len(text) <= _LONGEST_VALUE}
