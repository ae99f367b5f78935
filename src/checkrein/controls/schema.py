"""Holds a call's arguments to its tool's JSON Schema."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import orjson
from jsonschema_rs import ValidationError

from checkrein.core.decision import Reason
from checkrein.spec.schemas import compile_schema

_MOST_REASONS = 5
# The parts of a validation error that come from the schema. Its other parts quote the arguments.
_FROM_SCHEMA = ("limit", "options", "pattern", "types", "property", "expected_value", "multiple_of")


class SchemaCheck:
    def __init__(self, schema: dict[str, Any], location: str | None) -> None:
        self._validator = compile_schema(schema)
        self._declared = schema.get("properties", {})
        self._location = location

    def check(self, args: dict[str, Any]) -> Sequence[Reason]:
        if self._validator.is_valid(args):
            return ()
        return list(
            dict.fromkeys(map(self._reason, islice(self._validator.iter_errors(args), _MOST_REASONS)))
        )

    def _reason(self, error: ValidationError) -> Reason:
        first = error.instance_path[0] if error.instance_path else None
        argument = first if isinstance(first, str) and first in self._declared else None
        details = error.kind.as_dict()
        rule = "".join(
            f" ({orjson.dumps(details[key]).decode():.200})" for key in _FROM_SCHEMA if key in details
        )
        # The one keyword that we check ourselves.
        keyword = "pattern" if error.kind.name == "custom" else error.kind.name
        subject = f"`{argument}` does" if argument else "The arguments do"
        return Reason.deny(
            "schema.invalid",
            f"{subject} not meet the schema's `{keyword}` rule{rule}.",
            suggestion="Call the tool with arguments that fit its schema.",
            location=self._location,
            argument=argument,
        )
