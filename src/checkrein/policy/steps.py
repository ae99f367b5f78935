"""Compiles a body to a chain of steps."""

from collections.abc import Callable
from itertools import count
from typing import Any, Protocol

from checkrein.core.graph import Event
from checkrein.policy.aggregates import Aggregates
from checkrein.policy.custom import Customs
from checkrein.policy.events import SOURCES, precedes
from checkrein.policy.frame import Frame, Lookup, Step, found, given, holds
from checkrein.policy.order import Names, binds, order, outputs
from checkrein.policy.relation import Columns, Relation
from checkrein.policy.resolve import is_custom
from checkrein.policy.syntax import Body, Node, var
from checkrein.policy.terms import Terms, Test, argument_of, shortcut
from checkrein.policy.values import Truth, Unknown, cause, equal


class RelationSource(Protocol):
    def __call__(self, name: str, columns: Columns) -> Callable[[Frame], Relation]:
        """How to get at a relation that will be looked up by these columns."""


class Compiler:
    def __init__(
        self, relations: RelationSource, customs: Customs, event_columns: dict[str, int | None]
    ) -> None:
        self._relations = relations
        self._numbers = count()
        self.terms = Terms(customs, Aggregates(self, event_columns).compile)

    def body(self, body: Body, bound: Names, outside: Names, then: Step) -> Step:
        """Compile a rule's conditions. `then` runs once for each solution, with `frame.vars` holding it."""
        planned = []
        for node, shared in order(body, bound, outside | bound)[0]:
            planned.append((node, bound, shared))
            bound = binds(node, bound, shared) or bound
        for node, before, shared in reversed(planned):
            then = self._step(node, before, shared, then)
        return then

    def lookup(self, node: Node, bound: Names) -> Lookup:
        args = node.args[:-1] if node.kind == "seen" else node.args
        free = outputs(node, bound)
        columns = tuple(index for index, arg in enumerate(args) if arg not in free)
        return Lookup(
            self._relations(node.name, columns),
            columns,
            [self.terms.value(args[index], bound) for index in columns],
            [(index, arg.name) for index, arg in enumerate(args) if arg in free],
            Unknown(f"the types in {node}" if node.name[0] != "$" else "a type in the run's history"),
        )

    def _step(self, node: Node, bound: Names, shared: Names, then: Step) -> Step:
        free = outputs(node, bound)
        if len(set(free)) < len(free):
            return self._without_repeats(node, bound, shared, then)
        if node.kind == "or" and not shared <= bound:
            return _each([self.body(branch.args, bound, shared, then) for branch in node.args])
        if node.kind in ("atom", "seen"):
            step = self._source if node.name in SOURCES else self._rows
            return step(node, bound, then)
        if free:
            source = self.terms.value(node.args[1 - node.args.index(free[0])], bound)
            return _BINDERS[node.name](free[0].name, source, Unknown(f"the types in {node}"), then)
        return self._filter(node, bound, then)

    def _without_repeats(self, node: Node, bound: Names, shared: Names, then: Step) -> Step:
        """`p(X, X)` is `p(X, Y), X = Y`."""
        free = outputs(node, bound)
        repeated = next(arg for arg in free if free.count(arg) > 1)
        index, twin = node.args.index(repeated), var(f"{repeated.name}#={next(self._numbers)}")
        then = self._filter(
            Node("test", "=", (repeated, twin)), bound | node.variables | twin.variables, then
        )
        return self._step(
            node.with_args((*node.args[:index], twin, *node.args[index + 1 :])), bound, shared, then
        )

    def _filter(self, node: Node, bound: Names, then: Step) -> Step:
        negated = node.kind == "not" and len(node.args[0].args) == 1
        plain = node.args[0].args[0] if negated else node
        if plain.kind == "atom" and plain.name == "role" and type(role := plain.args[0].value) is str:
            return lambda frame: (role in frame.memory.caller.roles) != negated and then(frame)
        test = self._test(node, bound)

        def general(frame: Frame) -> bool:
            truth = test(frame)
            return truth is not False and given(frame, truth, then)

        # A value that falls back to `general` is worked out twice, so it must be cheap and have no effects.
        quick = None if outputs(plain, bound) else shortcut(plain)
        if quick is None or any(inner.kind == "aggregate" or is_custom(inner) for inner in plain.walk()):
            return general
        (types, passes), argument = quick, argument_of(plain.args[0])
        get = self.terms.value(plain.args[0], bound)

        def on_argument(frame: Frame) -> bool:
            value = frame.args.get(argument)  # type: ignore[arg-type]
            return (passes(value) is not negated and then(frame)) if type(value) in types else general(frame)

        def on_value(frame: Frame) -> bool:
            value = get(frame)
            return (passes(value) is not negated and then(frame)) if type(value) in types else general(frame)

        return on_argument if argument else on_value

    def _test(self, node: Node, bound: Names) -> Test:
        if node.kind == "test":
            return self.terms.test(node, bound)
        searches = [self.body(branch.args, bound, bound, found) for branch in node.args]
        search = searches[0] if len(searches) == 1 else _each(searches)
        if node.kind != "not":
            return lambda frame: holds(frame, search)
        return lambda frame: truth if isinstance(truth := holds(frame, search), Unknown) else not truth

    def _rows(self, node: Node, bound: Names, then: Step) -> Step:
        lookup = self.lookup(node, bound)
        writes, anchored = lookup.writes, node.kind == "seen"
        anchor_name = node.args[-1].name if anchored and node.args[-1].kind == "var" else None

        def step(frame: Frame) -> bool:
            names, doubt = frame.vars, None
            anchor = names[anchor_name] if anchor_name else None
            if anchor_name and type(anchor) is not Event:
                anchor, doubt = None, cause(lookup.mismatch, anchor)
            for rows, row_doubt in lookup.find(frame):
                for row in rows:
                    frame.tick()
                    if frame.strict and (row_doubt or doubt or frame.doubt):
                        break
                    if anchored and not doubt and not precedes(frame, row.first, row.earliest, anchor):
                        continue
                    for index, name in writes:
                        names[name] = row.values[index]
                    if given(frame, row_doubt or doubt, then):
                        return True
            return False

        return step

    def _source(self, node: Node, bound: Names, then: Step) -> Step:
        if node.name == "role" and type(node.args[0].value) is str:
            return self._filter(node, bound, then)
        source, free, mismatch = SOURCES[node.name], outputs(node, bound), Unknown(f"the types in {node}")
        probes = [None if arg in free else self.terms.value(arg, bound) for arg in node.args]
        reads = [index for index, arg in enumerate(node.args) if arg not in free]
        writes = [(index, arg.name) for index, arg in enumerate(node.args) if arg in free]

        def step(frame: Frame) -> bool:
            args = [probe(frame) if probe else None for probe in probes]
            for row in source(frame, args):
                frame.tick()
                truth: Truth = True
                for index in reads:
                    if (same := equal(args[index], row[index], mismatch)) is not True and truth is not False:
                        truth = same
                for index, name in writes:
                    frame.vars[name] = row[index]
                if truth is not False and given(frame, truth, then):
                    return True
            return False

        return step


def _each(steps: list[Step]) -> Step:
    def step(frame: Frame) -> bool:
        frame.tick()
        for alternative in steps:  # noqa: SIM110 - a generator would double the cost of a check
            if alternative(frame):
                return True
        return False

    return step


def _name(name: str, source: Callable[[Frame], Any], mismatch: Unknown, then: Step) -> Step:
    def step(frame: Frame) -> bool:
        frame.vars[name] = source(frame)
        return then(frame)

    return step


def _assign(name: str, source: Callable[[Frame], Any], mismatch: Unknown, then: Step) -> Step:
    def step(frame: Frame) -> bool:
        frame.vars[name] = value = source(frame)
        # A range is a number for certain, though which one is open.
        return given(frame, value, then) if type(value) is Unknown else then(frame)

    return step


def _unpack(name: str, source: Callable[[Frame], Any], mismatch: Unknown, then: Step) -> Step:
    def step(frame: Frame) -> bool:
        items = source(frame)
        for item in items if type(items) is list else (mismatch if type(items) is dict else items,):
            frame.tick()
            frame.vars[name] = item
            if given(frame, item if type(item) is Unknown else None, then):
                return True
        return False

    return step


_BINDERS = {"": _name, "=": _assign, "in": _unpack}
