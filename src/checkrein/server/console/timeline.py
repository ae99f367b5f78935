"""A stored run as steps in order: its events, the calls that were stopped, and people's answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import merge
from typing import Any

from checkrein.core.approval import ApprovalRequest
from checkrein.core.graph import CLEAN, UNTRUSTED, Labels
from checkrein.runtime.replay import Replay
from checkrein.store.record import time_of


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
    event: int = 0  # its id, if it is one
    call: "Step | None" = field(default=None, repr=False)  # of a result or an error

    @property
    def answer(self) -> str:
        """Of an `answer`, which is also the kind of a request's expiry."""
        return str(self.record.get("answer", "expired"))


def steps_of(
    replay: Replay, records: Iterable[Mapping[str, Any]], waiting: Iterable[ApprovalRequest]
) -> list[Step]:
    """Once a run's entries are erased, its records alone tell the story."""
    events = _events(replay)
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


def _events(replay: Replay) -> list[Step]:
    steps = list[Step]()
    for entry, event in replay.events:
        inputs = [steps[id - 1] for id in event.inputs]
        first = UNTRUSTED in event.labels and not any(UNTRUSTED in step.labels for step in inputs)
        step = Step(event.kind, event.name, event.time, event.agent, event.labels, inputs=inputs)
        step.args, step.content = event.args if event.kind == "call" else None, event.content
        step.source = first or UNTRUSTED in entry.labels or (event.kind, event.name) == ("message", "context")
        step.event, step.call = event.id, steps[call - 1] if (call := replay.calls.get(event.id)) else None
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
        if record["type"] in ("approval", "expiry"):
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
