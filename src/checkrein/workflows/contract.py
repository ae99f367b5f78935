"""Validates data against the application's type annotations."""

import inspect
import json
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from checkrein.core.errors import UsageError
from checkrein.spec.load import Spec
from checkrein.spec.retention import Validation, Workflows
from checkrein.workflows.errors import InvalidData

_MOST_FAULTS = 5


def permitted(own: Validation | None, spec: Spec) -> Validation | None:
    """A step's own setting beats the spec's, but may not fall below a locked one."""
    order = get_args(Validation)
    if own in order[: order.index(spec.settings.workflows.validation)]:
        spec.refuse_loosening(("workflows", "validation"), f"`validation={own!r}`")
    return own


class Shape:
    """One value's type. `subject` names the value in errors."""

    def __init__(self, subject: str, annotation: Any, own: Validation | None, settings: Workflows) -> None:
        if own not in (None, *get_args(Validation)):
            raise UsageError("`validation` is strict, subset or off.")
        mode = own or settings.validation
        self._subject, self._strict, self._limit = subject, mode == "strict", settings.max_payload_bytes
        self._adapter: TypeAdapter[Any] = TypeAdapter(Any if mode == "off" else annotation)
        self._schema = json.dumps(self._adapter.json_schema())
        if '"writeOnly": true' in self._schema:
            raise UsageError(f"{subject} has a secret type, which would be stored as asterisks. Use `str`.")

    def dump(self, value: object) -> Any:
        """The JSON data to store for a valid value."""
        return json.loads(self._encode(self.load(value)))

    def load(self, value: object) -> Any:
        """A validated copy, of the declared type."""
        try:
            return self._adapter.validate_json(
                self._encode(value), strict=True, extra="forbid" if self._strict else "ignore"
            )
        except ValidationError as error:
            faults = [self._describe(fault["loc"], fault["type"]) for fault in error.errors()[:_MOST_FAULTS]]
        raise InvalidData(f"{self._subject} does not fit its type: {'; '.join(faults)}.")

    def _encode(self, value: object) -> bytes:
        try:
            encoded = to_json(value, round_trip=True)
        except ValueError:
            raise InvalidData(f"{self._subject} cannot be written as JSON.") from None
        if len(encoded) > self._limit:
            raise InvalidData(f"{self._subject} is larger than `workflows.max_payload_bytes`.")
        return encoded

    def _describe(self, path: tuple[int | str, ...], fault: str) -> str:
        """A key that the type does not declare is content, and is left out."""
        parts = [
            str(part) if type(part) is int or f"{json.dumps(part)}:" in self._schema else "*" for part in path
        ]
        return f"{fault} at `{'.'.join(parts)}`" if parts else fault


class Contract:
    """The shapes of a function's parameters and result."""

    def __init__(
        self, name: str, function: Callable[..., Any], own: Validation | None, settings: Workflows
    ) -> None:
        hints, self._signature = get_type_hints(function, include_extras=True), inspect.signature(function)
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in self._signature.parameters.values()):
            raise UsageError(f"`{name}` must name each of its parameters.")
        self.inputs = {
            key: Shape(f"`{key}` of `{name}`", hints.get(key, Any), own, settings)
            for key in self._signature.parameters
        }
        self.output = Shape(f"The output of `{name}`", hints.get("return", Any), own, settings)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        """Validated copies of the arguments."""
        bound = self._signature.bind(*args, **kwargs)
        bound.arguments.update({key: self.inputs[key].load(value) for key, value in bound.arguments.items()})
        return bound
