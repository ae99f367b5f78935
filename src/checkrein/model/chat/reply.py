"""What `run.chat` returns, and the schema that it must fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args

import orjson
from pydantic import BaseModel, ValidationError

from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.core.hooks import Point
from checkrein.engine.context import RunContext
from checkrein.model.wire.items import Usage
from checkrein.spec.schemas import compile_schema, schema_fault
from checkrein.store.audit import Written
from checkrein.store.record import read_record

Schema = dict[str, Any] | type[BaseModel]

MISFIT = Reason.deny(
    "reply.schema",
    "The reply is not JSON that fits the schema.",
    suggestion="Ask again, or loosen the schema. Masked values are checked as their placeholders.",
)


@dataclass(frozen=True)
class Report:
    """The checks that were in force, and the audit records that one `chat` wrote."""

    boundaries: tuple[str, ...]
    _written: list[Written] = field(repr=False)

    @property
    def audit_ids(self) -> list[int]:
        return [record["seq"] for record in self._records]

    @cached_property
    def decisions(self) -> list[dict[str, Any]]:
        return [record for record in self._records if "verdict" in record]

    @cached_property
    def _records(self) -> list[dict[str, Any]]:
        return [read_record(*row) for row in sorted((one.number(), one.body) for one in self._written)]


@dataclass(frozen=True, slots=True)
class Reply:
    """`messages` is the conversation to continue from. `reasons` and `citations` come from the answer checks."""

    text: str = field(repr=False)
    messages: list[Any] = field(repr=False)
    data: Any = field(repr=False)
    finish: str
    usage: Usage
    reasons: tuple[Reason, ...]
    citations: tuple[int, ...]
    report: Report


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


def boundaries(run: RunContext) -> Iterator[str]:
    """The checks that can stop or change something. In observe mode, none can."""
    if run.mode.observes:
        return
    settings, plan = run.spec.settings, run.boundary.plan("prompt", untrusted=True)
    active = {
        "manifests": True,
        "confinement": True,
        "flow": settings.flow.tracing != "report" or settings.flow.intent != "report",
        "policy": run.tools.policy is not None,
        "secrets": settings.content.secrets.action != "allow",
        "pii": "pii" in plan.categories,
        "injection": plan.injection not in (None, "log"),
        "budgets": bool(settings.budgets),
    } | {point: run.guard.hooks.active(point) for point in get_args(Point)}
    yield from (name for name, is_active in active.items() if is_active)
