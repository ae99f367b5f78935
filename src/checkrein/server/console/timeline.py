"""A stored run as steps in order: its events, the calls that were stopped, and people's answers."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import merge
from typing import Any, NamedTuple

from checkrein.core.approval import ApprovalRequest
from checkrein.core.graph import CLEAN, UNTRUSTED, Labels
from checkrein.core.values import strings
from checkrein.runtime import replay
from checkrein.runtime.guard import Guard
from checkrein.runtime.public import DETECTED
from checkrein.runtime.replay import Entry
from checkrein.server.access import HIDDEN
from checkrein.store.record import time_of

# The reasons that may object to what a run has read.
_BY_FLOW = ("flow.", "policy.", DETECTED)


@dataclass(slots=True, eq=False)
class Step:
    """`kind` is an event's, or `stopped`, `answer` or `record`. A `source` brought untrusted content in."""

    kind: str
    name: str
    time: float
    agent: str | None = None
    labels: Labels = CLEAN
    args: Mapping[str, Any] | None = field(default=None, repr=False)
    content: Any = field(default=None, repr=False)
    inputs: Sequence["Step"] = field(default=(), repr=False)
    record: Mapping[str, Any] = field(default_factory=dict)
    waiting: ApprovalRequest | None = None
    source: bool = False
    number: int = 0


class Trail(NamedTuple):
    """The `path` from `sources` to a stopped call, and the call's `values` that do not trace."""

    sources: Collection[Step] = ()
    path: Collection[Step] = ()
    values: Sequence[str] = ()


def steps_of(
    guard: Guard,
    entries: Iterable[Entry],
    records: Iterable[Mapping[str, Any]],
    waiting: Iterable[ApprovalRequest],
) -> list[Step]:
    """Once a run's entries are erased, its records alone tell the story."""
    events = _events(guard, entries)
    recorded = _recorded(records, {request.id: request for request in waiting}, every=not events)
    steps = list(merge(events, recorded, key=lambda step: step.time))
    ends: dict[Step, None] = {}
    for number, step in enumerate(steps, 1):
        step.number = number
        if step.kind == "stopped":
            step.inputs = tuple(ends)  # a record does not say which events the call followed
        elif not step.record:
            for earlier in step.inputs:
                ends.pop(earlier, None)
            ends[step] = None
    return steps


def trail_to(stopped: Step, steps: Sequence[Step]) -> Trail:
    """The steps that lead from an untrusted source to this call, if what the run had read stopped it.

    While the call waits its values are known, and the sources that hold one of them are singled out.
    """
    objections = [reason for reason in stopped.record.get("reasons", ()) if reason["verdict"] != "allow"]
    if not any(reason["code"].startswith(_BY_FLOW) for reason in objections):
        return Trail()
    before = {stopped}
    for step in reversed(steps):
        if step in before:
            before.update(step.inputs)
    sources = {step for step in before if step.source}
    origins = stopped.waiting.origins if stopped.waiting else ()
    untraced = [one.value for one in origins if not one.traces and one.value not in ("", HIDDEN)]
    sources = {step for step in sources if _holds(step, untraced)} or sources
    path = set(sources)
    for step in steps:
        if step in before and not path.isdisjoint(step.inputs):
            path.add(step)
    return Trail(sources, path, untraced)


def _holds(step: Step, values: Sequence[str]) -> bool:
    text = "\n".join(strings(step.content)).casefold()
    return any(value.casefold() in text for value in values)


def _events(guard: Guard, entries: Iterable[Entry]) -> list[Step]:
    steps = list[Step]()
    for entry, event in replay.events(guard, [*entries]):
        inputs = [steps[id - 1] for id in event.inputs]
        first = UNTRUSTED in event.labels and not any(UNTRUSTED in step.labels for step in inputs)
        step = Step(event.kind, event.name, event.time, event.agent, event.labels, inputs=inputs)
        step.args, step.content = event.args if event.kind == "call" else None, event.content
        step.source = first or UNTRUSTED in entry.labels or (event.kind, event.name) == ("message", "context")
        steps.append(step)
    return steps


def _recorded(
    records: Iterable[Mapping[str, Any]], waiting: Mapping[str, ApprovalRequest], *, every: bool
) -> Iterator[Step]:
    asked = set()
    for record in records:
        step = Step(
            "record", record.get("tool", ""), time_of(dict(record)), record.get("agent"), record=record
        )
        if record["type"] == "approval":
            step.kind = "answer"
        elif record["type"] != "decision":
            continue
        elif record["verdict"] != "allow" and record.get("enforced") and "call" not in record:
            step.kind = "stopped"
            if record["verdict"] == "ask" and (approval := record.get("approval")):
                if approval in asked:  # an agent repeats its call for as long as it waits
                    continue
                asked.add(approval)
                step.waiting = waiting.get(approval)
                step.args = step.waiting.args if step.waiting else None
        elif not every:
            continue
        yield step
