"""Secrets that a call is given. A tool may repeat one bare, where no scan would know it."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from checkrein.content.document import findings_in
from checkrein.content.fields import kind_of_field
from checkrein.content.placeholders import PLACEHOLDER
from checkrein.content.scanner import Scanner
from checkrein.content.sensitive import has_secret_anchor
from checkrein.core.action import Action


def marks_secrets(schema: object) -> bool:
    """Whether a JSON Schema may call an argument secret."""
    encoded = orjson.dumps(schema, default=str, option=orjson.OPT_NON_STR_KEYS)
    return b'"writeOnly":true' in encoded or b'"format":"password"' in encoded


def declared_secrets(call: Action, schemas: Iterable[dict[str, Any]]) -> list[str]:
    """Each argument that one of `schemas` calls secret."""
    marked = (value for schema in schemas for value in _marked(call.args, [schema], schema))
    return [value for value in marked if not PLACEHOLDER.fullmatch(value)]


def secrets_in(scanner: Scanner, call: Action) -> list[tuple[str, str]]:
    """The kind and value of each secret that a scan finds in the arguments."""
    found = list[tuple[str, str]]()
    # Only a secret that is known by the words around it needs remembering; any other is found again.
    if has_secret_anchor(call.encoded) or _has_secret_name(call.args):
        for (_, value), findings in findings_in(scanner, call.args, {"secret"}, None).items():
            found += [(finding.kind, str(value)[finding.start : finding.end]) for finding in findings]
    return [(kind, value) for kind, value in found if not PLACEHOLDER.fullmatch(value)]


def _has_secret_name(value: Any) -> bool:
    if type(value) is dict:
        return any(map(kind_of_field, value)) or any(map(_has_secret_name, value.values()))
    return type(value) is list and any(map(_has_secret_name, value))


def _marked(value: Any, schemas: list[Any], root: dict[str, Any]) -> Iterator[str]:
    """The texts in `value` that any of `schemas` calls secret."""
    if not (parts := _alternatives(schemas, root)):
        return
    if type(value) is dict:
        children = [
            (child, [_under(part, "properties", key) for part in parts]) for key, child in value.items()
        ]
    else:
        children = (
            [(child, [part.get("items") for part in parts]) for child in value] if type(value) is list else []
        )
    if any(part.get("writeOnly") or part.get("format") == "password" for part in parts):
        if type(value) is str:
            yield value
        children = [(child, [{"writeOnly": True}]) for child, _ in children]
    for child, described in children:
        yield from _marked(child, described, root)


def _alternatives(schemas: list[Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """`schemas` and all that they combine or refer to, each once."""
    found: dict[int, dict[str, Any]] = {}
    while schemas:
        if type(part := schemas.pop()) is not dict or id(part) in found:
            continue
        found[id(part)] = part
        for key in ("anyOf", "oneOf", "allOf"):
            schemas += part[key] if type(part.get(key)) is list else []
        if type(ref := part.get("$ref")) is str and ref.startswith("#"):
            schemas.append(_under(root, *ref.split("/")[1:]))
    return list(found.values())


def _under(node: Any, *keys: str) -> Any:
    for key in keys:
        node = node.get(key) if type(node) is dict else None
    return node
