"""JSON values: private copies of arguments and results, and ways to look inside them."""

import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import orjson

from checkrein.core.objects import Unreadable as Unreadable
from checkrein.core.objects import contents, private_contents

MAX_ARGUMENT_BYTES = 4 * 2**20
MAX_ARGUMENT_DEPTH = 64
MAX_RESULT_BYTES = 16 * 2**20
MAX_RESULT_DEPTH = 200

Reader = Callable[[Any], object]  # one step from an object toward JSON

_JSON_ONLY = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_EXACT_TYPES = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_SUBCLASS
_LARGE_ARGUMENTS = f"are larger than {MAX_ARGUMENT_BYTES >> 20} MB"
_CONTAINERS = (dict, list, tuple)
_ENCODER_DEPTH = 255  # at which the encoder itself refuses


def copy_arguments(args: object) -> tuple[dict[str, Any], bytes]:
    """A private copy of a call's arguments, and its encoding. Text is read as JSON."""
    if type(args) is not dict:
        args = _as_object(args)
    if _least_size(args, {}) > MAX_ARGUMENT_BYTES:
        raise Unreadable(_LARGE_ARGUMENTS)
    try:
        encoded = orjson.dumps(args, option=_JSON_ONLY)
    except orjson.JSONEncodeError:
        _refuse_non_json(args, 1)
        raise Unreadable("hold a value that is not JSON") from None
    if len(encoded) > MAX_ARGUMENT_BYTES:
        raise Unreadable(_LARGE_ARGUMENTS)
    copy: dict[str, Any] = orjson.loads(encoded)
    # The encoder writes NaN as null, which the comparison notices.
    if copy != args or (len(encoded) > 2 * MAX_ARGUMENT_DEPTH and _brackets(encoded) > MAX_ARGUMENT_DEPTH):
        _refuse_non_json(args, 1)
    return copy, encoded


def _as_object(args: object) -> dict[Any, Any]:
    if isinstance(args, Unreadable):  # an entry point could not even translate them
        raise args
    if isinstance(args, str | bytes):
        if len(args) > MAX_ARGUMENT_BYTES:
            raise Unreadable(_LARGE_ARGUMENTS)
        try:
            args = orjson.loads(args)
        except orjson.JSONDecodeError:
            raise Unreadable("are not valid JSON") from None
    if not isinstance(args, Mapping):
        raise Unreadable("are not a JSON object")
    return dict(args)


def _least_size(value: Any, sizes: dict[int, int], depth: int = 0) -> int:
    """No more than the encoding's size. The encoder cannot be stopped, and crashes if memory runs out.

    It reserves several times a text's size, and writes a shared value, as from YAML's aliases, at each mention.
    """
    kind = type(value)
    if kind not in _CONTAINERS or depth > _ENCODER_DEPTH:
        return len(value) if kind is str or kind is bytes else 0
    if (size := sizes.get(id(value))) is None:
        sizes[id(value)] = 0  # the encoder refuses a cycle
        size = 2 * len(value)
        for item in (*value, *value.values()) if kind is dict else value:
            if type(item) is str:
                size += len(item)
            elif type(item) is not int:
                size += _least_size(item, sizes, depth + 1)
        sizes[id(value)] = size
    return size


def _brackets(encoded: bytes) -> int:
    return encoded.count(b"{") + encoded.count(b"[")


def _refuse_non_json(value: object, depth: int) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise Unreadable("hold NaN or an infinity")
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise Unreadable("hold an integer wider than 64 bits")
    if isinstance(value, str) and value != well_formed(value):
        raise Unreadable("hold a lone surrogate, which is not Unicode text")
    if isinstance(value, dict | list | tuple):
        if depth > MAX_ARGUMENT_DEPTH:
            raise Unreadable(f"nest deeper than {MAX_ARGUMENT_DEPTH} levels")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _refuse_non_json(item, depth + 1)


def same_numbers(encoded: bytes) -> Any:
    """JSON text as data in which 20.0 is 20, since both are the same payment."""

    def whole_if_possible(text: str) -> float:
        number = float(text)
        return int(number) if number.is_integer() else number

    return json.loads(encoded, parse_float=whole_if_possible)


def well_formed(text: str) -> str:
    """`text` with each lone surrogate replaced."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def snapshot(value: object, limit: int = MAX_RESULT_BYTES) -> Any:
    """What a result or a message says, as a JSON value that later changes to it cannot reach."""
    if type(value) is str and len(value) <= limit // 4:
        return well_formed(value)
    if type(value) not in (dict, list) and isinstance(value, Iterator | AsyncIterator | Awaitable):
        raise Unreadable("is a stream or an awaitable, which cannot be read in advance")
    if _least_size(value, {}) > limit:
        raise _too_large(limit)
    encoded = _encoded(value, contents)
    if len(encoded) > limit:
        raise _too_large(limit)
    return orjson.loads(encoded)


def private_data(value: object) -> list[Any]:
    """What the objects in `value` hold beside its snapshot, as JSON. `str(value)` may show it."""
    found: list[object] = []
    if type(value) is not str:
        _encoded(value, partial(contents, private=found))
    if found and _least_size(found, {}) > MAX_RESULT_BYTES:
        raise _too_large(MAX_RESULT_BYTES)
    return found and orjson.loads(_encoded(found, private_contents))


def _encoded(value: object, read: Reader) -> bytes:
    try:
        return orjson.dumps(value, default=read, option=_EXACT_TYPES)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(value, 1, read))


def _too_large(limit: int) -> Unreadable:
    return Unreadable(f"is larger than {limit / 2**20:.3g} MB")


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else orjson.dumps(snapshot(value)).decode()


def _encodable(value: object, depth: int, read: Reader) -> object:
    if depth > MAX_RESULT_DEPTH:
        raise Unreadable(f"nests deeper than {MAX_RESULT_DEPTH} levels")
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float):
        return float(value)
    if value is None or (isinstance(value, int) and value.bit_length() < 64):
        return value
    if type(value) is dict:
        entries = {
            _key_text(key, depth, read): _encodable(item, depth + 1, read) for key, item in value.items()
        }
        if len(entries) < len(value):
            raise Unreadable("holds a `dict` with two keys that are the same as text")
        return entries
    if type(value) is list:
        return [_encodable(item, depth + 1, read) for item in value]
    return _encodable(str(value) if isinstance(value, int) else read(value), depth + 1, read)


def _key_text(key: object, depth: int, read: Reader) -> str:
    return well_formed(
        str(key if isinstance(key, str | int | float | None) else _encodable(key, depth + 1, read))
    )


def as_data(value: Any) -> Any:
    """JSON text counts as its value."""
    if type(value) is str and value.lstrip()[:1] in ("{", "["):
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError:
            pass
    return value


def leaves(value: Any, *, skip: Collection[str] = ()) -> list[Any]:
    """Every string, number and boolean inside `value`, except under the keys in `skip`."""
    found, pending = [], [value]
    for item in pending:
        if type(item) is dict:
            pending += [inner for key, inner in item.items() if key not in skip] if skip else item.values()
        elif type(item) is list:
            pending += item
        elif item is not None:
            found.append(item)
    return found


def strings(value: Any) -> list[str]:
    """Every string inside `value`, keys too."""
    found, pending = [], [value]
    for item in pending:
        if type(item) is str:
            found.append(item)
        elif type(item) is dict:
            found += item
            pending += item.values()
        elif type(item) is list:
            pending += item
    return found


def select(value: Any, path: str) -> list[Any]:
    """The values at a dotted path. Lists are stepped through, `*` is every value, and `.` is `value`."""
    if type(value) is dict and path in value:
        return [value[path]]
    found = [value]
    for step in filter(None, path.split(".")):
        found = [inner for item in found for inner in _step(as_data(item), step)]
    return found


def _step(value: Any, step: str) -> Iterator[Any]:
    if step == "*":
        yield from value.values() if type(value) is dict else value if type(value) is list else ()
        return
    pending = [value]
    for item in pending:
        if type(item) is list:
            pending += item
        elif type(item) is dict and step in item:
            yield item[step]
