"""The state of one evaluation, and what it may spend.

A body compiles to a chain of steps. Each calls the next once for every way in which it holds, and a step
that returns True stops the search.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checkrein.core.action import Action
from checkrein.core.caller import Caller
from checkrein.core.errors import LimitPassed
from checkrein.core.graph import Event, RunGraph
from checkrein.policy.relation import Columns, Relation, Row
from checkrein.policy.values import Truth, Unknown

_STEPS_BETWEEN_CHECKS = 50


class EvaluationLimits(NamedTuple):
    steps: int
    milliseconds: int


class Subject(NamedTuple):
    """What is decided: `kind` is call, request or prompt, and `row` holds that predicate's arguments."""

    kind: str
    row: tuple[str, ...]
    manifest: Mapping[str, Any] | None = None


@dataclass(slots=True)
class Memory:
    """What a policy keeps for one run. `origin` gives the trust level of a value in a call.

    `confirmed` says whether the user has agreed to this very call.
    """

    limits: EvaluationLimits
    relations: dict[str, Relation]
    graph: RunGraph = field(default_factory=RunGraph)
    caller: Caller = field(default_factory=Caller)
    clock: Callable[[], float] = time.time
    origin: Callable[[Action, object], str | None] = lambda call, value: None
    confirmed: Callable[[Action], bool] = lambda call: False
    mask: Callable[[Any], Any] = lambda value: value
    by_name: dict[tuple[str, str | None], list[Event]] = field(default_factory=lambda: defaultdict(list))
    tallies: dict[Any, Any] = field(default_factory=dict)
    # Why this no longer reflects the run, after which every decision denies.
    fault: Exception | None = None


Derived = tuple[str, tuple[Any, ...], Unknown | None, Event | None]


class Frame:
    """The defaults are on the class, since a frame is made for every check."""

    doubt: Unknown | None = None  # why the bindings so far may not hold
    possible: Unknown | None = None  # the doubt of a solution already found
    strict = False  # only certain solutions are wanted
    as_if_confirmed = False
    fuel = _STEPS_BETWEEN_CHECKS
    new: tuple[Any, ...] = ()  # the row or event that has just arrived
    scratch: dict[str, Relation] | None = None  # helpers computed for this action
    derived: list[Derived] = []  # noqa: RUF012 - replaced before anything is derived
    _spent = 0

    def __init__(self, memory: Memory, call: Action, action: Subject) -> None:
        self.memory = memory
        self.call = call
        self.action = action
        self.args = call.args
        self.vars: dict[str, Any] = {}
        self.deadline = time.monotonic() + memory.limits.milliseconds / 1000

    def tick(self, steps: int = 1) -> None:
        self.fuel -= steps
        if self.fuel < 0:
            self._spent += _STEPS_BETWEEN_CHECKS - self.fuel
            self.fuel = _STEPS_BETWEEN_CHECKS
            if self._spent > self.memory.limits.steps:
                raise LimitPassed(f"its limit of {self.memory.limits.steps} steps")
            if time.monotonic() > self.deadline:
                raise self.overdue()

    def overdue(self) -> LimitPassed:
        return LimitPassed(f"its deadline of {self.memory.limits.milliseconds} ms")


Step = Callable[[Frame], bool]
Getter = Callable[[Frame], Any]


def given(frame: Frame, truth: Truth | None, then: Step) -> bool:
    """Go on unless `truth` is False. If it is unknown, so is all that follows."""
    if truth is True or truth is None:
        return then(frame)
    if truth is False or frame.strict:
        return False
    if frame.doubt is not None:
        return then(frame)
    frame.doubt = truth
    stop = then(frame)
    frame.doubt = None
    return stop


def found(frame: Frame) -> bool:
    """Ends a search for whether a body holds. After a possible solution, only a certain one matters."""
    if frame.doubt is None:
        return True
    frame.possible, frame.strict = frame.possible or frame.doubt, True
    return False


def holds(frame: Frame, search: Step) -> Truth:
    """Run a search apart from the one in progress."""
    saved = frame.doubt, frame.possible, frame.strict
    frame.doubt, frame.possible, frame.strict = None, None, False
    truth = search(frame) or frame.possible or False
    frame.doubt, frame.possible, frame.strict = saved
    return truth


@contextmanager
def apart(frame: Frame) -> Iterator[None]:
    """Evaluate other rules in the middle of one, within the same limits."""
    saved = frame.vars, frame.new, frame.derived, frame.doubt, frame.possible, frame.strict
    frame.vars, frame.doubt, frame.possible, frame.strict = {}, None, None, False
    yield
    frame.vars, frame.new, frame.derived, frame.doubt, frame.possible, frame.strict = saved


class Lookup(NamedTuple):
    """One compiled use of a relation.

    `probes` give the values of `columns`; `writes` says which variable each other column binds.
    """

    relation: Callable[[Frame], Relation]
    columns: Columns
    probes: list[Getter]
    writes: list[tuple[int, str]]
    mismatch: Unknown

    def find(self, frame: Frame) -> list[tuple[list[Row], Unknown | None]]:
        return self.relation(frame).find(self.columns, [probe(frame) for probe in self.probes], self.mismatch)
