"""The built-in predicates, and the fields of an event.

A source is given an atom's arguments, None for those not yet bound, and yields at least the matching rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import orjson

from checkrein.core.graph import Event
from checkrein.core.values import as_data
from checkrein.policy.frame import Frame
from checkrein.policy.order import EVENT, NEW
from checkrein.policy.syntax import ACTIONS, EVENT_KINDS
from checkrein.policy.values import Unknown

Source = Callable[[Frame, Sequence[Any]], Iterable[tuple[Any, ...]]]

_NO_ORIGIN = Unknown("origin")


def _text(event: Event) -> str | None:
    if event.content is None or type(event.content) is str:
        return event.content
    return orjson.dumps(event.content).decode()


# None is unknown.
FIELDS: dict[str, Callable[[Event], Any]] = {
    "args": lambda event: event.args,
    "result": lambda event: as_data(event.content) if event.kind == "result" else None,
    "text": _text,
    "agent": lambda event: event.agent,
    "principal": lambda event: event.principal,
    "metadata": lambda event: event.metadata,
    "tool": lambda event: None if event.kind == "message" else event.name,
    "role": lambda event: event.name if event.kind == "message" else None,
    "id": lambda event: event.id,
    "time": lambda event: event.time,
}


def direct_inputs(frame: Frame) -> list[Event]:
    """The events that the action will have an `edge` from."""
    inputs, graph = frame.call.inputs, frame.memory.graph
    return list(graph.resolve(graph.ends) if inputs is None else inputs)


def _among(frame: Frame, event: object) -> Iterable[Event]:
    return (event,) if type(event) is Event else frame.memory.graph.events


def _of_kind(kind: str) -> Source:
    def rows(frame: Frame, args: Sequence[Any]) -> Iterable[tuple[Any, ...]]:
        event, name = args
        if type(event) is Event:
            return ((event, event.name),) if event.kind == kind else ()
        return ((each, each.name) for each in frame.memory.by_name[kind, name if type(name) is str else None])

    return rows


def _action(kind: str) -> Source:
    return lambda frame, args: (frame.action.row,) if frame.action.kind == kind else ()


def _earlier(frame: Frame, args: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    inputs, graph = frame.call.inputs, frame.memory.graph
    for event in _among(frame, args[0]):
        frame.tick()
        if inputs is None or any(event is source or graph.reaches(event, source) for source in inputs):
            yield (event,)


def _pairs(related: Callable[[Frame, Event, Event], bool], direct: bool) -> Source:
    def rows(frame: Frame, args: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        events, (ancestor, later) = frame.memory.graph.events, args
        start = ancestor.id if type(ancestor) is Event else 0
        for event in (later,) if type(later) is Event else map(events.__getitem__, range(start, len(events))):
            ids = (start,) if start else event.inputs if direct else range(1, event.id)
            for id_ in ids:
                frame.tick()
                if related(frame, events[id_ - 1], event):
                    yield events[id_ - 1], event

    return rows


def _labels(frame: Frame, args: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    for event in _among(frame, args[0]):
        frame.tick()
        for label in event.labels:
            yield event, label


SOURCES: dict[str, Source] = {
    **{name: _of_kind(kind) for name, kind in EVENT_KINDS.items()},
    **{name: _action(name) for name in ACTIONS},
    "earlier": _earlier,
    "edge": _pairs(lambda frame, source, event: source.id in event.inputs, direct=True),
    "reaches": _pairs(lambda frame, source, event: frame.memory.graph.reaches(source, event), direct=False),
    "label": _labels,
    "role": lambda frame, args: zip(frame.memory.caller.roles),
    "origin": lambda frame, args: ((args[0], frame.memory.origin(frame.call, args[0]) or _NO_ORIGIN),),
    EVENT: lambda frame, args: zip(_among(frame, args[0])),
    NEW: lambda frame, args: (frame.new,),
}


def precedes(frame: Frame, first: dict[int, int], earliest: int, anchor: Event | None) -> bool:
    """Whether one of the events in `first` is an ancestor of `anchor`; None is the action."""
    graph = frame.memory.graph
    if anchor is not None:
        return graph.follows_any(anchor, first, earliest, anchor.id - 1)
    if frame.call.inputs is None:
        return True
    for source in frame.call.inputs:  # noqa: SIM110 - a generator would double the cost of a check
        if graph.follows_any(source, first, earliest, source.id):
            return True
    return False
