"""Argument schemas: JSON Schema 2020-12, or an earlier draft that the schema names."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from checkrein.spec.nodes import Fault
from checkrein.spec.patterns import Pattern
from checkrein.spec.spelling import slip_of, suggest

_SAME_VALUE = ("allOf", "anyOf", "oneOf", "then", "else")
_EACH_ITEM = ("items", "prefixItems")


def compile_schema(schema: Mapping[str, Any]) -> jsonschema_rs.Validator:
    """A validator that fetches nothing and matches patterns in linear time.

    An earlier draft skips the keywords that it lacks, so it is used only where 2020-12 cannot read the schema.
    """
    try:
        return _compiled(jsonschema_rs.Draft202012Validator, schema)
    except jsonschema_rs.ValidationError:
        if not isinstance(schema.get("$schema"), str):
            raise
        return _compiled(jsonschema_rs.validator_cls_for(dict(schema)), schema)


def _compiled(
    draft: Callable[..., jsonschema_rs.Validator], schema: Mapping[str, Any]
) -> jsonschema_rs.Validator:
    build = partial(
        draft,
        dict(schema),
        offline=True,
        validate_formats=False,
        pattern_options=jsonschema_rs.RegexOptions(),
    )
    try:
        return build()
    except jsonschema_rs.ValidationError as error:
        if not isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Format):
            raise
        return build(keywords={"pattern": Pattern})


def schema_fault(schema: Mapping[str, Any]) -> Fault | None:
    """Why the schema does not compile, with a path inside it."""
    try:
        compile_schema(schema)
    except jsonschema_rs.ValidationError as error:
        path = tuple(error.instance_path)
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
            suggestion = "A `$ref` must point inside this schema, as in `#/$defs/name`; nothing is fetched."
        elif isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Format) or path[-1:] == ("pattern",):
            suggestion = (
                "Check its syntax. Patterns cannot use back-references, "
                "or look-around other than look-aheads right after a first `^`."
            )
        elif path[-1:] == ("type",):
            types = ("array", "boolean", "integer", "null", "number", "object", "string")
            suggestion = suggest(str(error.instance), types)
        else:
            suggestion = "Write it as JSON Schema 2020-12, or name its draft in `$schema`."
        return Fault(path, f"Invalid JSON Schema: {error.message:.300}.", suggestion)
    return None


def missing_argument(schema: dict[str, Any], dotted: str) -> tuple[str, list[str]] | None:
    """The first step of a dotted path that the schema lacks, and the names that it has there."""
    level: list[Any] = [schema]
    for step in dotted.split("."):
        parts = list(_parts(level, schema))
        listed = [part["properties"] for part in parts if "properties" in part]
        level = [properties[step] for properties in listed if step in properties]
        if not level:
            names = [name for properties in listed for name in properties]
            return None if _admits_unlisted(parts) and not slip_of(step, names) else (step, names)
    return None


def _admits_unlisted(parts: list[dict[str, Any]]) -> bool:
    """Whether the schema invites further names, or does not describe the object's names at all."""
    if any(
        part.get("additionalProperties", False) is not False or "patternProperties" in part for part in parts
    ):
        return True
    if any("properties" in part or "additionalProperties" in part for part in parts):
        return False
    types = [part["type"] for part in parts if part.get("type") not in (None, "array", "null")]
    return not types or any("object" in named for named in types)


def _parts(level: list[Any], root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every subschema that describes one value, or its items if it is a list."""
    waiting, seen = list(level), set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            waiting += [part.get(keyword) for keyword in (*_SAME_VALUE, *_EACH_ITEM)]
            if "$ref" in part:
                waiting.append(_follow(part["$ref"], root))


def _follow(reference: str, root: dict[str, Any]) -> object:
    """The target of a JSON Pointer. Any other reference leaves the value undescribed."""
    start, *steps = unquote(reference).split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target
