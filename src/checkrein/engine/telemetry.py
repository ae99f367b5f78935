"""Each decision as an OpenTelemetry event. It holds part of the audit record, and so no content."""

import logging
import sys
from functools import cache
from types import ModuleType
from typing import Any

EVENT = "gen_ai.evaluation.result"

_ATTRIBUTES = {
    "verdict": "gen_ai.evaluation.score.label",
    "tool": "gen_ai.tool.name",
    "agent": "gen_ai.agent.name",
    "run": "gen_ai.conversation.id",
    "tenant": "checkrein.tenant",
    "call": "checkrein.call",
    "enforced": "checkrein.enforced",
    "approval": "checkrein.approval",
    "spec": "checkrein.spec",
}


def emit(entry: dict[str, Any]) -> None:
    """Never raises, and loads nothing into an application that does not use OpenTelemetry's logs."""
    if not (api := _api()):
        return
    try:
        logger = _logger(api)
        if logger.enabled(event_name=EVENT):
            logger.emit(event_name=EVENT, attributes=_attributes(entry))
    except Exception as error:  # noqa: BLE001 - the application's exporter must not change a decision
        _warn_once(type(error).__name__)


def _api() -> Any:
    # The module is `_logs` before 1.46, and Google's ADK holds its users to those versions.
    return sys.modules.get("opentelemetry.logs") or sys.modules.get("opentelemetry._logs")


def _attributes(entry: dict[str, Any]) -> dict[str, Any]:
    attributes = {name: entry[field] for field, name in _ATTRIBUTES.items() if entry.get(field) is not None}
    attributes["gen_ai.evaluation.name"] = "checkrein"
    attributes["checkrein.reasons"] = [reason.code for reason in entry.get("reasons", ())]
    return attributes


@cache
def _logger(api: ModuleType) -> Any:
    return api.get_logger("checkrein")


@cache
def _warn_once(error: str) -> None:
    logging.getLogger("checkrein.telemetry").warning("Decisions are not reaching OpenTelemetry: %s.", error)
