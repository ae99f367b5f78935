"""A tool's output schema, against which clients validate each result.

Only its types and field names are listed. Its prose is not pinned, and a mask would break its rules for values.
"""

import re
from typing import Any

from checkrein.core.values import as_text
from checkrein.runtime.mcp.jsonrpc import Json
from checkrein.spec.schemas import compile_schema, schema_fault

_NAME = re.compile(r"[\w.$@-]{1,64}", re.ASCII)
_REFERENCE = re.compile(rf"#(?:/{_NAME.pattern}){{0,16}}", re.ASCII)
_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_MISFIT = (
    "Checkrein: the call itself succeeded, so do not repeat a side effect. "
    "This is marked as an error only because the checked result no longer fits the tool's output schema."
)


def listed_shape(schema: Any) -> Json | None:
    """A schema that admits all that `schema` does. None unless it describes an object, as every revision allows."""
    shape = _shape(schema)
    return shape if shape.get("type") == "object" and not schema_fault(shape) else None


def fitted(result: Json, shape: Json) -> Json:
    """A changed result. If it has lost its shape, a client would discard it, unless it is marked as an error."""
    structured = result.get("structuredContent")
    if structured is not None and compile_schema(shape).is_valid(structured):
        return result
    rest = {key: value for key, value in result.items() if key != "structuredContent"}
    if result.get("isError") or type(blocks := result.get("content")) is not list:
        return rest
    texts = [_MISFIT] if blocks or structured is None else [as_text(structured), _MISFIT]
    return rest | {"content": [*blocks, *({"type": "text", "text": text} for text in texts)], "isError": True}


def _shape(schema: Any) -> Json:
    if type(schema) is not dict or schema.get("nullable"):
        return {}
    shape = _names(schema)
    kind, reference = schema.get("type"), schema.get("$ref")
    if all(one in _TYPES for one in (kind if type(kind) is list else [kind])):
        shape["type"] = kind
    if type(reference) is str and _REFERENCE.fullmatch(reference):
        shape["$ref"] = reference
    if type(schema.get("items")) is dict and "prefixItems" not in schema:
        shape["items"] = _shape(schema["items"])
    # Without their rules for values, several choices of a `oneOf` may fit.
    for key, listed_as in ("oneOf", "anyOf"), ("anyOf", "anyOf"), ("allOf", "allOf"):
        if type(schema.get(key)) is list:
            shape[listed_as] = list(map(_shape, schema[key]))
    return shape


def _names(schema: Json) -> Json:
    shape: Json = {
        key: {name: _shape(part) for name, part in schema[key].items() if _NAME.fullmatch(name)}
        for key in ("properties", "$defs", "definitions")
        if type(schema.get(key)) is dict
    }
    if type(required := schema.get("required")) is list:
        shape["required"] = [name for name in required if type(name) is str and _NAME.fullmatch(name)]
    return shape
