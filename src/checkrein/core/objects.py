"""Reads a Python object whole, so that the content checks see all that is released.

A printout such as `str(table)` may leave rows out, so it never stands in for the data.
An object's private data is set aside: it is scanned, but is no part of the JSON that a model is shown.
"""

import inspect
import re
from collections.abc import AsyncIterable, Awaitable, Iterable, Iterator, Mapping, Sequence, Sized
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import lru_cache
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, Generic
from uuid import UUID

from checkrein.core.binary import bytes_as_text
from checkrein.core.tables import Table, table_reader

MAX_ITEMS = 16 * 2**20

# Values whose text is all that they hold.
_SCALARS = (date, time, timedelta, tzinfo, Number, UUID, PurePath, BaseException, type)
_SCALAR_MODULES = (
    "ipaddress",
    "bson.objectid",
    "numpy.dtypes",
    "pandas._libs.",
    "pydantic.networks",
    "pydantic.types",
    "pydantic_core.",
)
_EXPORT_METHODS = ("to_pylist", "to_dicts", "tolist", "to_list", "to_dict", "as_py")
_CONTAINERS = (dict, list, tuple, set, frozenset)
_HTTP_CLIENTS = ("httpx", "httpx2", "requests.models")
_ORM_STATE = "_sa_instance_state"  # SQLAlchemy's bookkeeping about the public attributes
_IMMUTABLE_TYPE = 1 << 8  # a flag that only types written in C have
_COUNTER = 10**6  # no detector finds anything in a smaller number
_WORD = re.compile(r"\w+")


class Unreadable(Exception):
    """A value cannot be checked. The text says why, as the end of a sentence, without quoting it."""


def contents(value: Any, private: list[object] | None = None) -> object:
    """One step from an object toward JSON. Raises Unreadable if part of it would stay unread.

    What the object holds beside that is added to `private`.
    """
    private = [] if private is None else private
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, int):
        return int(value)
    if (text := _scalar_text(value)) is not None:
        return text
    if table := as_table(value):
        data = table.data()
        private.append(_readable(value, {"metadata": [table.metadata(), [] if data else table.names]}))
        return data
    if hasattr(value, "model_dump"):
        private += _excluded_fields(value)
        return _with_printouts(value, value.model_dump())
    if isinstance(value, Mapping):
        return _with_printouts(value, dict(_bounded(value)))
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, set | frozenset | Sequence):
        return _with_printouts(value, list(_bounded(value)))
    return _other_contents(value, private)


def as_table(value: object) -> Table | None:
    kind: type = type(value)
    return read(_bounded(value)) if (read := table_reader(kind)) else None


def private_contents(value: Any) -> object:
    """`contents` within private data, where an object such as a client or a lock is read by its printout."""
    if (text := _scalar_text(value)) is not None:
        return text
    if isinstance(value, _CONTAINERS):
        return dict(value) if isinstance(value, dict) else list(value)
    return repr(value)


def _other_contents(value: object, private: list[object]) -> object:
    if any(kind.__name__ == "Response" and kind.__module__ in _HTTP_CLIENTS for kind in type(value).__mro__):
        return _http_response(value, private)
    try:
        return _object_contents(value)
    except Unreadable:
        if not (public := _public_data(value)):
            raise
    private.append(_readable(value, {k: v for k, v in _attributes(value).items() if k.startswith("_")}))
    return _with_printouts(value, public)


def _scalar_text(value: object) -> str | None:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes_as_text(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if inspect.isfunction(value) or inspect.isbuiltin(value):
        return f"<function {value.__name__}>"
    is_scalar = isinstance(value, _SCALARS) and not hasattr(value, "dtype")  # numpy's export a number
    is_known = type(value) is object or type(value).__module__.startswith(_SCALAR_MODULES)
    return str(value) if is_scalar or is_known else None


def _object_contents(value: Any) -> object:
    """Its text if that says it all, else its public attributes if they hold it all, else what it exports."""
    attributes = _attributes(value)
    public = {name: item for name, item in attributes.items() if not name.startswith("_")}
    kind: type = type(value)
    if not _has_native_state(kind):
        if "__str__" in _own_printers(kind) and _is_all_in(str(value), attributes, public):
            return _text_with_repr(value, str(value), attributes)
        private = [item for name, item in attributes.items() if name not in public]
        if _is_within(private, repr(public) if private else ""):
            return _with_printouts(value, public) if public else _text_with_repr(value, str(value), ())
    exported = _exported(value)
    texts = [item for item in _members(attributes.values()) if isinstance(item, str | bytes)]
    if texts and not _is_within(texts, repr(exported)):
        raise _not_whole(value)
    return exported


def _public_data(value: object) -> dict[str, Any]:
    """The public attributes of a plain record or, if it has none, those that its properties stand for."""
    kind: type = type(value)
    if _has_native_state(kind) or isinstance(value, Iterable | AsyncIterable | Awaitable):
        return {}
    attributes = _attributes(value)
    public = {name: item for name, item in attributes.items() if not name.startswith("_")}
    return public or {
        name[1:]: item
        for name, item in attributes.items()
        if isinstance(getattr(kind, name[1:], None), property)
    }


def _readable(value: object, private: dict[str, Any]) -> dict[str, Any]:
    """Refuse private data that holds a table or a stream, whose printout leaves most of it out."""
    for item in _members(private.values()):
        if isinstance(item, Iterable) and not (hasattr(item, "model_dump") or _scalar_text(item) is not None):
            raise _not_whole(value)
    return private


def _http_response(response: Any, private: list[object]) -> object:
    """The request is the application's own, and is left out."""
    if not isinstance(body := getattr(response, "_content", None), bytes):  # a stream that is still open
        raise _not_whole(response)
    if (text := response.text) != body.decode(errors="replace"):
        private.append(body)
    has_url = getattr(response, "_request", True) is not None and response.url
    return {
        "status_code": response.status_code,
        "reason": getattr(response, "reason_phrase", None) or getattr(response, "reason", None),
        "url": str(response.url) if has_url else None,
        "headers": dict(response.headers),
        "text": text,
        "history": list(response.history),
    }


def _exported(value: Any) -> object:
    for name in _EXPORT_METHODS:
        if callable(export := getattr(value, name, None)):
            _bounded(value)
            return export()
    if isinstance(value, Iterator) or not (isinstance(value, Iterable) and isinstance(value, Sized)):
        raise _not_whole(value)
    collection = _bounded(value)
    return dict(collection) if hasattr(value, "keys") else list(collection)


def _attributes(value: object) -> dict[str, Any]:
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    attributes = (in_dict or {}) | (in_slots or {})
    attributes.pop(_ORM_STATE, None)
    attributes.pop("__orig_class__", None)
    return attributes


@lru_cache(maxsize=1024)
def _has_native_state(kind: type) -> bool:
    """Whether a base class is written in C or Rust, and so may hold data that no attribute shows."""
    return any(
        base.__flags__ & _IMMUTABLE_TYPE or not (base.__dictoffset__ or "__slots__" in vars(base))
        for base in kind.__mro__
        if base not in (object, SimpleNamespace, Generic)
    )


@lru_cache(maxsize=1024)
def _own_printers(kind: type) -> tuple[str, ...]:
    """Which of `__str__` and `__repr__` were written by hand. Generated ones only repeat the fields."""
    methods = {name: inspect.unwrap(getattr(kind, name)) for name in ("__str__", "__repr__")}
    return tuple(
        name
        for name, method in methods.items()
        if inspect.isfunction(method)
        and not str(method.__module__).startswith("pydantic.")
        and not method.__qualname__.startswith("__create_fn__")
    )


def _with_printouts(value: object, fields: Any) -> Any:
    """`fields`, and each printout of `value` that has words which they lack."""
    kind: type = type(value)
    for name in _own_printers(kind):
        text = getattr(value, name)()
        if _says_more(value, text, repr(fields)):
            fields = (fields if isinstance(fields, dict) else {"root": fields}) | {name: text}
    return fields


def _text_with_repr(value: object, text: str, attributes: Iterable[str]) -> object:
    known = f"{text} {text!r} {' '.join(attributes)} {' '.join(name.lstrip('_') for name in attributes)}"
    kind: type = type(value)
    if "__repr__" in _own_printers(kind) and _says_more(value, shown := repr(value), known):
        return {"__str__": text, "__repr__": shown}
    return text


def _says_more(value: object, printout: str, known: str) -> bool:
    words = _WORD.findall(" ".join((type(value).__qualname__, known, known.replace("\\n", " "))))
    return not {*_WORD.findall(printout)} <= {*words}


def _is_all_in(text: str, attributes: dict[str, Any], public: dict[str, Any]) -> bool:
    """A public number is data however small, since a manifest may call it secret."""
    numbers = (item for item in _members(public.values()) if type(item) in (int, float))
    return _is_within(attributes.values(), text) and all(str(number) in text for number in numbers)


def _is_within(values: Iterable[Any], text: str) -> bool:
    """Whether `text` has all the data in `values`. Flags, counters and functions are not data."""
    return all(
        item is None
        or inspect.isroutine(item)
        or (isinstance(item, int | float) and abs(item) < _COUNTER)
        or (isinstance(item, (str, *_SCALARS)) and (str(item) in text or repr(item)[1:-1] in text))
        for item in _members(values)
    )


def _members(values: Iterable[Any]) -> Iterator[Any]:
    """Everything inside the built-in containers among `values`."""
    pending, seen = list(values), set()
    for item in pending:
        if not isinstance(item, _CONTAINERS):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            pending += [*item, *item.values()] if isinstance(item, dict) else item


def _excluded_fields(model: Any) -> Iterator[object]:
    """A pydantic field with `exclude=True` is missing from the dump, yet printed unless it has `repr=False`."""
    for name, field in getattr(type(model), "model_fields", {}).items():
        item = getattr(model, name, None)
        if field.exclude:
            if field.repr:
                yield _readable(model, {name: item})
        elif not isinstance(item, str | int | float | None):
            for member in _members([item]):
                if hasattr(type(member), "model_dump"):
                    yield from _excluded_fields(member)


def _bounded(value: Any) -> Any:
    """A lazy collection, such as a range, can be far larger than the memory that it takes."""
    size = None if isinstance(value, Sequence | Mapping) else getattr(value, "size", None)  # a row's field
    if (size if isinstance(size, int) else len(value) if isinstance(value, Sized) else 0) > MAX_ITEMS:
        raise Unreadable(f"holds a `{type(value).__name__}` of more than {MAX_ITEMS:,} items")
    return value


def _not_whole(value: object) -> Unreadable:
    return Unreadable(f"holds a `{type(value).__name__}` object, which cannot be read whole")
