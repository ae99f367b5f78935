"""The schema that a reply must fit."""

from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.spec.schemas import compile_schema, schema_fault

Schema = dict[str, Any] | type[BaseModel]

MISFIT = Reason.deny(
    "reply.schema",
    "The reply is not JSON that fits the schema.",
    suggestion="Ask again, or loosen the schema. Masked values are checked as their placeholders.",
)


class Shape:
    def __init__(self, schema: Schema) -> None:
        self._model = schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None
        json_schema = self._model.model_json_schema() if self._model else schema
        if not isinstance(json_schema, dict) or schema_fault(json_schema):
            raise UsageError("`schema` is a valid JSON Schema, or a pydantic model.")
        self.schema, self._validator = json_schema, compile_schema(json_schema)

    def read(self, text: str) -> tuple[Any] | None:
        """The data, or None if the text does not fit."""
        try:
            if self._model:
                return (self._model.model_validate_json(text),)
            return (data,) if self._validator.is_valid(data := orjson.loads(text)) else None
        except (ValidationError, orjson.JSONDecodeError):
            return None
