"""count, sum, min and max. Over rows that may not hold, the result is a range."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator
from math import inf
from typing import Any, NamedTuple, Protocol

from checkrein.policy.frame import Frame, Getter, Lookup, Step, holds
from checkrein.policy.order import Names, order
from checkrein.policy.relation import Row
from checkrein.policy.syntax import Body, Node
from checkrein.policy.terms import Terms
from checkrein.policy.values import SORTS, Unknown, between, bounds, cause, key_of

_FOLDS: dict[str, tuple[Callable[[float, float], float], float]] = {
    "count": (operator.add, 0),
    "sum": (operator.add, 0),
    "min": (min, inf),
    "max": (max, -inf),
}


class Total(NamedTuple):
    low: float
    high: float
    doubt: Unknown | None = None


class Fold:
    def __init__(self, node: Node) -> None:
        self.name, self._mismatch = node.name, Unknown(f"the types in {node.name} {{ }}")
        self._combine, neutral = _FOLDS[node.name]
        self.empty = Total(neutral, neutral)

    def share(self, terms: tuple[Any, ...], doubt: Unknown | None) -> Total:
        """What one distinct tuple adds."""
        if unknown := next((term for term in terms if isinstance(term, Unknown)), None):
            doubt = doubt or unknown
        low, high = (1, 1) if self.name == "count" else bounds(terms[0]) or (-inf, inf)
        if unknown and self.name in ("count", "sum"):  # one unknown tuple may stand for many
            low, high = -inf if low < 0 else low, inf if high > 0 else high
        if doubt:
            return Total(min(low, self.empty.low), max(high, self.empty.high), doubt)
        return Total(low, high, None if low == high else self._mismatch)

    def add(self, total: Total, share: Total) -> Total:
        combine = self._combine
        return Total(
            combine(total.low, share.low), combine(total.high, share.high), total.doubt or share.doubt
        )

    def result(self, total: Total) -> Any:
        return (
            between(total.low, total.high, total.doubt or self._mismatch)
            if total.low <= total.high
            else cause(self._mismatch)
        )


class Tally:
    """The running total of a list of rows that only grows, and the same for each chain up to each event."""

    def __init__(self, fold: Fold, rows: list[Row], columns: list[int], doubt: Unknown | None) -> None:
        self._fold, self._rows, self._columns, self._doubt = fold, rows, columns, doubt
        self._counted = 0
        self._total = fold.empty
        self._chains: dict[int, tuple[list[int], list[Total]]] = {}

    def total(self, horizon: Callable[[int], int] | None) -> Total:
        fold = self._fold
        for row in self._rows[self._counted :]:
            share = fold.share(tuple(row.values[column] for column in self._columns), self._doubt)
            self._total = fold.add(self._total, share)
            ids, totals = self._chains.setdefault(next(iter(row.first)), ([], [fold.empty]))
            ids.append(row.earliest)
            totals.append(fold.add(totals[-1], share))
            self._counted += 1
        if horizon is None:
            return self._total
        total = fold.empty
        for chain, (ids, totals) in self._chains.items():
            total = fold.add(total, totals[bisect_right(ids, horizon(chain))])
        return total


class BodyCompiler(Protocol):
    """What compiles the conditions inside an aggregate."""

    terms: Terms

    def body(self, body: Body, bound: Names, outside: Names, then: Step) -> Step: ...

    def lookup(self, node: Node, bound: Names) -> Lookup: ...


class Aggregates:
    """Compiles aggregates.

    `event_columns` has the views whose rows arrive in order, each with the column of its event, if any.
    """

    def __init__(self, compiler: BodyCompiler, event_columns: dict[str, int | None]) -> None:
        self._compiler, self._event_columns = compiler, event_columns

    def compile(self, node: Node, bound: Names) -> Getter:
        enumerated = self._enumerated(node, bound)
        return self._tallied(node, bound, enumerated) or enumerated

    def _enumerated(self, node: Node, bound: Names) -> Getter:
        fold, (terms, body), slot = Fold(node), node.args, f"${id(node)}"
        getters = [self._compiler.terms.value(term, bound | body.variables) for term in terms.args]

        def collect(frame: Frame) -> bool:
            values = tuple(get(frame) for get in getters)
            key = tuple((SORTS.get(type(value)), key_of(value)) for value in values)
            if frame.doubt is None or key not in frame.vars[slot]:
                frame.vars[slot][key] = values, frame.doubt
            return False

        search = self._compiler.body(body.args, bound, terms.variables, collect)

        def get(frame: Frame) -> Any:
            frame.vars[slot] = solutions = dict[Any, Any]()
            holds(frame, search)
            total = fold.empty
            for values, doubt in solutions.values():
                total = fold.add(total, fold.share(values, doubt))
            return fold.result(total)

        return get

    def _tallied(self, node: Node, bound: Names, enumerated: Getter) -> Getter | None:
        """For an aggregate over one view, whose every row is one tuple."""
        if (shape := tally_shape(node, bound, self._event_columns)) is None:
            return None
        (keys, last), fold, slot = shape, Fold(node), f"${id(node)}"
        lookup = self._compiler.lookup(last, bound.union(*(key.variables for key in keys)))
        columns = [last.args.index(term) for term in node.args[0].args]
        anchored, by_event = last.kind == "seen", self._event_columns[last.name] is not None

        def add_up(frame: Frame) -> bool:
            for total in totals(frame):
                frame.vars[slot] = fold.add(frame.vars[slot], total)
            return False

        def totals(frame: Frame) -> Iterator[Total]:
            graph, tallies, inputs = frame.memory.graph, frame.memory.tallies, frame.call.inputs

            def horizon(chain: int) -> int:
                return max([graph.horizon(source, chain) for source in inputs or ()], default=0)

            for rows, doubt in lookup.find(frame):
                key = (fold, id(rows), doubt or frame.doubt)
                if key not in tallies:
                    tallies[key] = Tally(fold, rows, columns, key[2])
                yield tallies[key].total(horizon if anchored and inputs is not None else None)

        search = self._compiler.body(keys, bound, last.variables, add_up)

        def get(frame: Frame) -> Any:
            if anchored and not by_event and frame.call.inputs is not None:
                return enumerated(frame)
            frame.vars[slot] = fold.empty
            holds(frame, search)
            return fold.result(frame.vars[slot])

        return get


def tally_shape(
    node: Node, bound: Names, views: dict[str, int | None]
) -> tuple[tuple[Node, ...], Node] | None:
    """The conditions that give an aggregate's keys, and its one lookup, if running totals can serve it."""
    terms, body = node.args
    *keys, last = [part for part, _ in order(body.args, bound, bound | terms.variables)[0]] or [node]
    if last.name not in views or any(key.kind != "test" or key.name == "in" for key in keys):
        return None
    columns = last.args[:-1] if last.kind == "seen" else last.args
    keyed = bound.union(*(key.variables for key in keys))
    fits = all(term in columns for term in terms.args) and last.variables <= keyed | terms.variables
    return (tuple(keys), last) if fits and (last.kind == "atom" or last.args[-1].kind != "var") else None
