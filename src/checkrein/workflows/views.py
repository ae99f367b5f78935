"""What can be seen of a workflow: masked, then capped."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from dbos import DBOS

from checkrein.workflows.engine import Engine
from checkrein.workflows.errors import Outcome
from checkrein.workflows.sealing import Parcel, unpack

State = Literal["running", "waiting", "done", "failed", "cancelled"]


@dataclass(frozen=True, slots=True)
class Record:
    """A finished `step`, `tool`, `input` or `child`, or an `event`. With an `error`, `value` is its text."""

    number: int
    kind: str
    name: str
    time: float
    error: str | None
    value: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class Snapshot:
    id: str
    name: str
    state: State
    approval_ids: tuple[str, ...]
    awaited_input: str | None
    children: tuple[str, ...]
    error: str | None
    input: Any = field(repr=False)
    output: Any = field(repr=False)


def snapshot(engine: Engine, id: str) -> Snapshot:
    status = engine.status(id)
    outcome = engine.outcome(status)
    waiting = {} if outcome else engine.note(id, "waiting") or {}
    state: State = "waiting" if waiting else "running"
    if outcome:
        state = "cancelled" if status.status == "CANCELLED" else "failed" if "error" in outcome else "done"
    children = [each for each in engine.family(id) if each.rpartition("/child-")[0] == id]
    return Snapshot(
        id,
        status.name,
        state,
        tuple(waiting.get("approvals", ())),
        waiting.get("input"),
        tuple(each for each in children if each.count("/") == id.count("/") + 1),
        outcome.get("error") if outcome else None,
        _shown(engine, {"value": engine.given(status)["input"]}),
        _shown(engine, outcome) if outcome else None,
    )


def records(engine: Engine, id: str, *, events: bool) -> list[Record]:
    """The newest `max_shown_entries`, oldest first."""
    engine.status(id)
    steps = [step for step in engine.ask(DBOS.list_workflow_steps, id) if isinstance(step["output"], Parcel)]
    found = []
    for position, step in enumerate(steps, 1):
        kind, _, name = step["function_name"].partition(":")
        if name and (kind == "event") == events:
            outcome = unpack(step["output"], f"{id}#step-{position}")
            found.append((kind, name, (step["completed_at_epoch_ms"] or 0) / 1000, outcome))
    newest = list(enumerate(found, 1))[-engine.settings.max_shown_entries :]
    return [
        Record(number, kind, name, time, outcome.get("error"), _shown(engine, outcome))
        for number, (kind, name, time, outcome) in newest
    ]


def _shown(engine: Engine, outcome: Outcome) -> Any:
    masked = engine.guard.mask(outcome.get("value", outcome.get("detail")))
    text = masked if isinstance(masked, str) else json.dumps(masked, ensure_ascii=False)
    limit = engine.settings.max_shown_chars
    return masked if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit} more characters)"
