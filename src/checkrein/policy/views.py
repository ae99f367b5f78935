"""Splits the work on past events off a rule, so that it is done once, when each event arrives.

The conditions that concern one event become a view. It keeps only the values that the rest of the rule needs,
so a thousand events that give the same values make one row, which the rule finds by index.
"""

from dataclasses import dataclass
from itertools import count

from checkrein.policy.order import EVENT, Names, Unsafe, binds, order, surroundings
from checkrein.policy.program import BindingTime, Program
from checkrein.policy.syntax import SUBJECTS, Body, Node, Rule, conjunction, show, var, variables

ACTION = Node("given", "action")
_TERMS = "$terms"


@dataclass(frozen=True, slots=True)
class View:
    """A relation that is updated as events arrive.

    `rule` gives rows for the event in the variable `event`.

    It is `punctual` if all of them follow at once on that event's arrival.
    """

    rule: Rule
    event: str
    punctual: bool


class Views:
    def __init__(self, program: Program) -> None:
        self._program, self._numbers = program, count(1)
        self._names: dict[str, str] = {}
        self.views: dict[str, View] = {}
        self.event_columns: dict[str, int | None] = {}

    def optimise(self, rule: Rule, body: Body, given: Names) -> Body:
        better = self._split(rule, body, given, given)
        try:
            order(better, given, given)
        except Unsafe:
            return body
        return better

    def is_settled(self, node: Node, events: Names) -> bool:
        """Whether `node`, once evaluated for these events, can never change."""
        return all(self._is_settled(inner, events) for inner in node.walk())

    def _is_settled(self, node: Node, events: Names) -> bool:
        if node.kind == "seen":
            return self.views[node.name].punctual and node.args[-1].name in events
        if node.kind == "atom" and (node.name in SUBJECTS or node.name == EVENT):
            return node.args[SUBJECTS.get(node.name, 0)].name in events
        return self._program.level([node.with_args(())]) <= BindingTime.RUN

    def _split(self, rule: Rule, body: Body, outside: Names, given: Names) -> Body:
        pairs = zip(body, surroundings(body, outside), strict=True)
        body, done = tuple(self._within(rule, node, shared) for node, shared in pairs), set(given)
        while (event := _next_event(body, done)) is not None:
            done.add(event)
            body = self._factor(rule, body, event, outside, given)
        return body

    def _within(self, rule: Rule, node: Node, shared: Names) -> Node:
        if node.kind in ("not", "or"):
            return node.with_args(
                conjunction(self._split(rule, part.args, shared, shared)) for part in node.args
            )
        if node.kind == "aggregate":
            terms, body = node.args
            parts = self._split(rule, (*body.args, Node("test", _TERMS, terms.args)), shared, shared)
            (kept,) = (part for part in parts if part.name == _TERMS)
            return node.with_args(
                (terms.with_args(kept.args), conjunction(p for p in parts if p is not kept))
            )
        pairs = zip(node.args, surroundings(node.args, shared), strict=True)
        return node.with_args(self._within(rule, arg, near) for arg, near in pairs)

    def _factor(self, rule: Rule, body: Body, event: str, outside: Names, given: Names) -> Body:
        rest, anchor = _take_anchor(list(body), event)
        if anchor and anchor.kind == "var" and anchor.name not in given:
            rest.append(Node("atom", EVENT, (anchor,)))
        inside, known = self._absorb(rest, event, outside | (anchor.variables if anchor else frozenset()))
        hoisted: dict[Node, Node] = {}

        def hoist(node: Node) -> Node | None:
            is_value = node.kind in ("field", "apply") and node.name != "[]" and node.variables
            if is_value and node.variables <= known and self.is_settled(node, frozenset()):
                return hoisted.setdefault(node, var(f"{node}#{next(self._numbers)}h"))
            return None

        rest = [node.replace(hoist) for node in rest]
        inside += [Node("bind", "", (name, term)) for term, name in hoisted.items()]
        needed = variables(rest) | outside
        exports = [var(name) for name in sorted(known & needed)] + list(hoisted.values())
        name = self._register(rule, exports, inside, event)
        return (
            *rest,
            Node("seen", name, (*exports, anchor)) if anchor else Node("atom", name, tuple(exports)),
        )

    def _absorb(self, rest: list[Node], event: str, outside: Names) -> tuple[list[Node], Names]:
        """Move out of `rest` all that follows from the event alone."""
        waiting = list(zip(rest, surroundings(tuple(rest), outside | {event}), strict=True))
        inside, known, progress = list[Node](), frozenset([event]), True
        while progress:
            progress = False
            for node, shared in list(waiting):
                after = binds(node, known, shared) if node.variables & known and node.name != _TERMS else None
                if after is not None and self._belongs(node, known):
                    waiting.remove((node, shared))
                    inside.append(node)
                    known, progress = after, True
        rest[:] = [node for node, _ in waiting]
        return inside, known

    def _belongs(self, node: Node, known: Names) -> bool:
        # With a free variable, these could give a row for each earlier event.
        if (
            node.kind == "seen" or node.name == "reaches" or self._grows(node)
        ) and not node.variables <= known:
            return False
        return all(self.is_settled(part, known) for part in (node.args if self._grows(node) else [node]))

    def _grows(self, node: Node) -> bool:
        """Whether this is an atom on a recursive helper that is kept up to date."""
        return node.kind == "atom" and self._program.levels.get(node.name) is BindingTime.HISTORY

    def _register(self, rule: Rule, exports: list[Node], inside: list[Node], event: str) -> str:
        """Rules that need the same view share it."""
        body = (Node("atom", EVENT, (var(event),)), *sorted(dict.fromkeys(inside), key=show))
        whole = conjunction((*body, Node("atom", "", tuple(exports))))
        seen = dict.fromkeys(node.name for node in whole.walk() if node.kind == "var")
        key = show(whole.substitute({name: var(f"V{index}") for index, name in enumerate(seen)}))
        if key not in self._names:
            self._names[key] = name = f"$view{len(self._names)}"
            head = Node("atom", name, tuple(exports))
            self.views[name] = View(
                Rule(head, body, rule.file, rule.line), event, not any(map(self._grows, body))
            )
            if self.views[name].punctual:
                self.event_columns[name] = exports.index(var(event)) if var(event) in exports else None
        return self._names[key]


def _next_event(body: Body, done: set[str]) -> str | None:
    """An ancestor comes before the event that it leads to, whose view can then ask after it."""
    events, later, sources = set(), set(), set()
    for node in body:
        if node.kind == "atom" and node.name in (*SUBJECTS, "earlier", EVENT):
            places = node.args if node.name == "reaches" else [node.args[SUBJECTS.get(node.name, 0)]]
            events |= {arg.name for arg in places if arg.kind == "var"}
            if node.name == "reaches" and node.args[0].name not in done:
                later.add(node.args[1].name)
            elif node.name == "edge":
                sources.add(node.args[0].name)
    return min(events - done, key=lambda name: (name in sources, name in later, name), default=None)


def _take_anchor(body: list[Node], event: str) -> tuple[list[Node], Node | None]:
    """What the event must be an ancestor of, if anything, and the body without the condition that says so."""
    earlier = Node("atom", "earlier", (var(event),))
    for node in sorted(body, key=show):
        if node.kind == "atom" and node.name == "reaches" and node.args[0] == var(event):
            anchor = node.args[1]
            if anchor.kind == "var" and anchor.name != event:
                implied = [earlier] if earlier.with_args((anchor,)) in body else []
                return [other for other in body if other not in (node, *implied)], anchor
    return [node for node in body if node != earlier], ACTION if earlier in body else None
