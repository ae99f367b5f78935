"""Keeps with a stored run the values that a call was stopped for, since no record may hold them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from checkrein.core.action import Action
from checkrein.core.approval import Origin
from checkrein.core.decision import Decision
from checkrein.engine.context import RunContext
from checkrein.engine.tool import DETECTED

_BY_FLOW = ("flow.", "policy.", DETECTED)
_MOST_VALUES = 20
_LONGEST_VALUE = 2000


def concerns_flow(codes: Iterable[str]) -> bool:
    """Whether one of these reasons may object to what the run has read."""
    return any(code.startswith(_BY_FLOW) for code in codes)


def untraced(origins: Iterable[Origin]) -> list[Origin]:
    found = [one for one in origins if not one.traces and 0 < len(one.value) <= _LONGEST_VALUE]
    return found[:_MOST_VALUES]


def keep_untraced(run: RunContext, id: str | None, call: Action, decision: Decision) -> None:
    """`id` is the approval's, or else the decision's."""
    if not (run.stored and concerns_flow(reason.code for reason in decision.objections)):
        return
    with suppress(Exception):  # the call is stopped and recorded, for its own reasons, whatever fails here
        if values := untraced(run.tools.of(call).origins(call, run.state)):
            kept = [replace(one, value=run.boundary.without_secrets(one.value)) for one in values]
            run.keep({f"stop_{id}": [*map(asdict, kept)]})


def kept_untraced(notes: Mapping[str, Any], record: Mapping[str, Any]) -> list[Origin]:
    """What was kept for the decision that has this audit record."""
    kept = notes.get(f"stop_{record.get('id')}") or notes.get(f"stop_{record.get('approval')}", ())
    return [Origin(**fields) for fields in kept]
