"""The run graph: events, the labels that follow their edges, and ancestry without a walk.

Events are laid on chains, each a path in the graph. A chain logs how far it has seen into each other
chain, and only when that changes, so the logs act as every event's vector clock without a copy per event.
Chain 0, the trunk, holds the events whose inputs are everything before them.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from checkrein.core.errors import UsageError

Labels = frozenset[str]
UNTRUSTED = "untrusted"
PRIVATE = "private"
INJECTION = "injection"
CLEAN: Labels = frozenset()
TRUNK = 0


@dataclass(slots=True, eq=False)
class Event:
    """A message, a call, or a call's result or error. `name` is the role or the tool."""

    kind: Literal["message", "call", "result", "error"]
    name: str
    agent: str | None = None
    labels: Labels = CLEAN
    content: Any = field(default=None, repr=False)
    args: dict[str, Any] | None = field(default=None, repr=False)
    metadata: dict[str, Any] | None = field(default=None, repr=False)
    id: int = 0
    inputs: tuple[int, ...] = ()
    chain: int = TRUNK
    time: float = 0.0
    principal: str | None = None


# The events that an action follows. None stands for everything before it.
Inputs = tuple[Event, ...] | None


@dataclass(slots=True)
class _Chain:
    tip: int = 0
    # For each other chain: the ids here at which more of it became visible, and its newest id then.
    seen: dict[int, tuple[list[int], list[int]]] = field(default_factory=dict)


class RunGraph:
    """One run's events. Ids count from 1."""

    def __init__(self, labels: Labels = CLEAN) -> None:
        self.events: list[Event] = []
        self.labels = self._inherited = labels
        self._chains = [_Chain()]
        self._unread: dict[int, None] = {}

    def inherit(self, labels: Labels) -> None:
        """Every event from now on has these labels, whatever its inputs."""
        self._inherited = join(self._inherited, labels)
        self.labels = join(self.labels, labels)

    @property
    def ends(self) -> list[int]:
        """The events that nothing follows yet. To follow them is to follow everything."""
        return [*self._unread]

    def resolve(self, ids: Iterable[int]) -> tuple[Event, ...]:
        if not isinstance(ids, Iterable):
            raise UsageError("`inputs` is a list of event ids, such as `[run.last]`.")
        found = {}
        for id_ in ids:
            if type(id_) is not int or not 0 < id_ <= len(self.events):
                raise UsageError("`inputs` holds something that is not the id of an event in this run.")
            found[id_] = self.events[id_ - 1]
        return tuple(found.values())

    def labels_of(self, inputs: Inputs) -> Labels:
        if inputs is None:
            return self.labels
        labels = self._inherited
        for event in inputs:
            labels = join(labels, event.labels)
        return labels

    def append(self, event: Event, inputs: Inputs) -> Event:
        """Give `event` its id, its place and its inputs' labels."""
        event.id = len(self.events) + 1
        event.labels = join(self.labels_of(inputs), event.labels)
        if inputs is None:
            event.inputs = tuple(self._unread)
            self._unread.clear()
        else:
            event.inputs = tuple(source.id for source in inputs)
            self._place(event, inputs)
            for id_ in event.inputs:
                self._unread.pop(id_, None)
        self._unread[event.id] = None
        self._chains[event.chain].tip = event.id
        self.labels = join(self.labels, event.labels)
        self.events.append(event)
        return event

    def horizon(self, event: Event, chain: int) -> int:
        """The events of `chain` with an id up to this one are `event` or its ancestors."""
        if event.chain in (chain, TRUNK):
            return event.id
        return max(self._seen(event, chain), self._seen(event, TRUNK))

    def reaches(self, ancestor: Event, event: Event) -> bool:
        return ancestor is not event and ancestor.id <= self.horizon(event, ancestor.chain)

    def follows_any(self, event: Event, first: dict[int, int], earliest: int, limit: int) -> bool:
        """Whether `event` is or follows one of a set of events with an id up to `limit`.

        `first` has the set's first id on each chain, and `earliest` is the least of those.
        """
        if earliest > limit or event.chain == TRUNK:
            return earliest <= limit
        if first.get(event.chain, limit + 1) <= limit or earliest <= self._seen(event, TRUNK):
            return True
        seen = self._chains[event.chain].seen
        return any(first[chain] <= self._seen(event, chain) for chain in first.keys() & seen.keys())

    def _seen(self, event: Event, chain: int) -> int:
        log = self._chains[event.chain].seen.get(chain)
        index = bisect_right(log[0], event.id) if log else 0
        return log[1][index - 1] if log and index else 0

    def _place(self, event: Event, inputs: tuple[Event, ...]) -> None:
        tips = [source for source in inputs if source.chain and self._chains[source.chain].tip == source.id]
        host = next((tip for tip in tips if tip.agent == event.agent), tips[0] if tips else None)
        clock: dict[int, int] = {}
        for source in inputs:
            if source is not host:
                for chain in (source.chain, *self._chains[source.chain].seen):
                    clock[chain] = max(clock.get(chain, 0), self.horizon(source, chain))
        event.chain = host.chain if host else self._free_chain(clock)
        seen = self._chains[event.chain].seen
        for chain, newest in clock.items():
            if chain != event.chain and newest > (seen[chain][1][-1] if chain in seen else 0):
                here, there = seen.setdefault(chain, ([], []))
                here.append(event.id)
                there.append(newest)

    def _free_chain(self, clock: dict[int, int]) -> int:
        """A chain that ends in an ancestor, else a new one."""
        for chain, newest in clock.items():
            if chain != TRUNK and self._chains[chain].tip <= newest:
                return chain
        self._chains.append(_Chain())
        return len(self._chains) - 1


def join(labels: Labels, more: Labels) -> Labels:
    """The union, sharing one set among the many events that have the same labels."""
    return labels if more <= labels else more if labels <= more else labels | more
