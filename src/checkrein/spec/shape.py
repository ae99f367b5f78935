"""Checks a layer against the models, and words each fault for the person who wrote it."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from checkrein.spec.models import Document
from checkrein.spec.nodes import Fault, KeyPath
from checkrein.spec.spelling import did_you_mean, suggest

EMPTY = "The value is empty."
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", list: "a list"}
_YAML_1_1_BOOLEANS = {"yes": "true", "y": "true", "on": "true", "no": "false", "n": "false", "off": "false"}


def shape_faults(data: dict[str, Any], *, partial: bool) -> Iterator[Fault]:
    """A `partial` layer may leave required keys to another layer."""
    yield from _empty_values(data, ())
    try:
        Document.model_validate(data)
    except ValidationError as failure:
        errors = [(_path(error["loc"]), error) for error in failure.errors()]
    else:
        return
    # Every choice of a union reports. The one that got furthest is the one that was meant.
    parents = {path[:end] for path, _ in errors for end in range(len(path))}
    for path, error in errors:
        if error["type"] == "extra_forbidden":
            yield Fault(path, "Unknown key.", suggest(str(path[-1]), _keys(_types_at(path[:-1]))))
        elif error["type"] == "missing":
            if not partial:
                yield Fault(path, "This key is required.", f"Set it to {_describe(_types_at(path))}.")
        elif error["input"] is not None and path not in parents:
            yield _wrong_value(path, error)


def unknown_key(path: KeyPath) -> tuple[str, str] | None:
    """The message and the suggestion, if no spec could have this path."""
    for end, step in enumerate(path):
        if not _types_at(path[: end + 1]):
            return f"Unknown key `{step}`.", suggest(str(step), _keys(_types_at(path[:end])))
    return None


def _empty_values(value: object, path: KeyPath) -> Iterator[Fault]:
    """An empty value is never read as "not set", which for `tools:` would mean every tool."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str | int):
                yield from _empty_values(item, (*path, step))
    elif value is None and (types := _types_at(path)) not in ([], [Any]):
        wanted = _describe(types).replace("a list", "a list ([] for none)")
        wanted = wanted.replace("a mapping", "a mapping ({} for none)")
        yield Fault(path, EMPTY, f"Write {wanted}, or remove it.")


def _wrong_value(path: KeyPath, error: ErrorDetails) -> Fault:
    value, context = error["input"], error.get("ctx", {})
    if error["type"] == "value_error":
        return Fault(path, *context["error"].args)
    if error["type"] != "literal_error" and not error["type"].endswith("_type"):
        return Fault(path, "The value is out of bounds.", f"{error['msg'].replace('Input', 'It', 1)}.")
    types = _types_at(path)
    found = f"{value!r:.60}" if not isinstance(value, dict | list) else _describe([type(value)])
    if isinstance(value, str) and "://" in value:
        found = "a URL"  # which may hold a credential
    return Fault(path, f"Expected {_describe(types)}, but found {found}.", _repair(value, types))


def _repair(value: object, types: list[Any]) -> str:
    origins = [get_origin(option) or option for option in types]
    if isinstance(value, str):
        if bool in origins and (meant := _YAML_1_1_BOOLEANS.get(value.lower())):
            return f"`{value}` is text in YAML 1.2: write `{meant}`."
        if bool in origins and value.lower() in ("true", "false"):
            return f"Write `{value.lower()}` without quotes."
        if Literal in origins and (close := did_you_mean(value, get_args(types[origins.index(Literal)]))):
            return close
        if list in origins:
            return "Put the items in brackets: [a, b]."
        if int in origins:
            return "Write digits only, without quotes."
    elif str in origins and isinstance(value, int | float):
        return "Put it in quotes."
    return f"Write {_describe(types)}."


def _describe(types: list[Any]) -> str:
    return " or ".join(
        f"one of {', '.join(get_args(option))}"
        if get_origin(option) is Literal
        else _NAMES.get(get_origin(option) or option, "a mapping")
        for option in types
    )


def _options(annotation: Any) -> list[Any]:
    """The types that an annotation admits, apart from None."""
    if get_origin(annotation) is Annotated:
        return _options(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [option for member in get_args(annotation) for option in _options(member)]
    return [] if annotation is NoneType else [annotation]


def _keys(types: list[Any]) -> dict[str, Any]:
    return {
        field.alias or name: field.annotation
        for option in types
        if isinstance(option, type) and issubclass(option, BaseModel)
        for name, field in option.model_fields.items()
    }


def _inside(types: list[Any], step: str | int) -> list[Any]:
    for option in types:
        if get_origin(option) is (list if isinstance(step, int) else dict):
            return _options(get_args(option)[-1])
    return _options(_keys(types).get(str(step), NoneType))


def _types_at(path: KeyPath) -> list[Any]:
    types: list[Any] = [Document]
    for step in path:
        types = _inside(types, step)
    return types


def _path(location: KeyPath) -> KeyPath:
    """Pydantic's location without the labels that it adds for dictionary keys and union choices."""
    path: list[str | int] = []
    types: list[Any] = [Document]
    steps = iter(location)
    for step in steps:
        if step != "[key]":
            path.append(step)
            types = _inside(types, step)
            if len(types) > 1:
                next(steps, None)
    return tuple(path)
