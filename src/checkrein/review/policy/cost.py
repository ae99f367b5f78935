"""Rules that do more work as a run gets longer, read from the plans that the engine follows."""

from collections.abc import Iterator

from checkrein.policy.aggregates import tally_shape
from checkrein.policy.engine import VALUE, Policy
from checkrein.policy.order import EVENT, Names, binds, order, outputs, surroundings
from checkrein.policy.program import BindingTime
from checkrein.policy.syntax import SUBJECTS, Body, Node, Rule, variables
from checkrein.review.policy.finding import LintFinding
from checkrein.review.policy.subjects import Subjects

# A cause, and what to do about it.
Growth = tuple[str, str]

_FEW_VALUES = ("agent", "tool", "role")
_SCAN = "it searches the run's events", "Tie each event to the action with `=`, or to one that is so tied."
_ROWS = (
    "it tries the values of past events one by one",
    "Add an equality with the action, such as `E.args.id = args.id`, or compare with a `min` or `max`.",
)
_DISTINCT = (
    "for an action with `inputs`, it goes through the distinct values of past events",
    "Drop `earlier` to cover the whole run, or aggregate over the events themselves.",
)


def growing_costs(policy: Policy) -> Iterator[LintFinding]:
    planner = _Planner(policy)
    for plan in policy.plans:
        given = variables(plan.body) & {VALUE}
        if growth := next(planner.body(plan.body, given, given), None):
            yield LintFinding.at(
                plan.rule, "cost", f"This rule slows as a run gets longer: {growth[0]}.", growth[1]
            )


class _Planner:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._subjects = policy, Subjects(policy.program)
        self._tallied: dict[str, int | None] = {name: None for name, v in policy.views.items() if v.punctual}
        self._upkeep: dict[str, Growth | None] = {}
        for group in policy.program.groups:
            causes = [growth for name in group for growth in self._helper(name)]
            self._upkeep |= dict.fromkeys(group, causes[0] if causes else None)
        for name, view in policy.views.items():
            rule = view.rule
            self._upkeep[name] = next(
                self.body(rule.body, frozenset([view.event]), rule.head.variables), None
            )

    def body(self, body: Body, bound: Names, outside: Names) -> Iterator[Growth]:
        for node, shared in order(body, bound, outside | bound)[0]:
            if node.kind in ("atom", "seen"):
                yield from self._lookup(node, bound)
            yield from self._nested(node, bound, shared)
            bound = binds(node, bound, shared) or bound

    def _nested(self, node: Node, bound: Names, shared: Names) -> Iterator[Growth]:
        if node.kind in ("not", "or"):
            for branch in node.args:
                yield from self.body(branch.args, bound, shared)
        elif node.kind != "aggregate":
            for arg, near in zip(node.args, surroundings(node.args, shared), strict=True):
                yield from self._nested(arg, bound, near)
        elif tally := tally_shape(node, bound, self._tallied):
            lookup, view = tally[1], self._policy.views[tally[1].name]
            yield from filter(None, [self._upkeep.get(lookup.name)])
            if lookup.kind == "seen" and view.event not in {arg.name for arg in view.rule.head.args}:
                yield from (_DISTINCT for growth in self._lookup(lookup, bound) if growth is _ROWS)
        else:
            yield from self.body(node.args[1].args, bound, node.args[0].variables)

    def _lookup(self, node: Node, bound: Names) -> Iterator[Growth]:
        yield from filter(None, [self._upkeep.get(node.name)])
        if not (free := outputs(node, bound)):
            return
        if view := self._policy.views.get(node.name):
            # A key such as the agent divides the rows among a few values, each of which gets ever more.
            few = self._few_valued(view.rule)
            many = [arg for arg, own in zip(node.args, view.rule.head.args, strict=False) if own not in few]
            if many and all(arg in free for arg in many):
                yield _ROWS
        elif node.name in (*SUBJECTS, "earlier", EVENT):
            if node.name == "reaches" or node.args[SUBJECTS.get(node.name, 0)] in free:
                yield _SCAN
        elif self._policy.program.levels.get(node.name) is BindingTime.HISTORY and len(free) == len(
            node.args
        ):
            yield _ROWS

    def _few_valued(self, view: Rule) -> set[Node]:
        """A view's variables whose values come from the spec or the facts, and not from content."""
        few: set[Node] = set()
        for node in view.body:
            if node.kind == "atom" and node.name in ("result", "attempt", "message", "label"):
                few.add(node.args[1])
            elif node.kind == "atom" and self._policy.program.level([node]) <= BindingTime.RUN:
                few.update(node.args)
            elif node.name == "in" and node.args[1].kind == "const":
                few.add(node.args[0])
            elif inner := self._policy.views.get(node.name):
                theirs = self._few_valued(inner.rule)
                few.update(
                    a for a, own in zip(node.args, inner.rule.head.args, strict=False) if own in theirs
                )
        for node in view.body:
            for name, term in (node.args, node.args[::-1]) if node.kind == "bind" or node.name == "=" else ():
                of_event = term.kind == "field" and term.args[0].kind == "var"
                if term in few or (of_event and term.args[1].value in _FEW_VALUES):
                    few.add(name)
        return few

    def _helper(self, name: str) -> Iterator[Growth]:
        """The work of a helper that stays a relation."""
        inliner, level = self._policy.inliner, self._policy.program.levels[name]
        for rule in inliner.stored.get(name, ()) if level >= BindingTime.HISTORY else ():
            for body in inliner.alternatives(rule.body):
                if level is BindingTime.ACTION:
                    if any(self.body(body, frozenset(), rule.head.variables)):
                        yield (
                            f"`{name}` is worked out from the whole run at each check",
                            "Keep the action, `earlier` and negated history out of it, or split it.",
                        )
                    continue
                events = variables(self._subjects.of(body))
                if len(events & {arg.name for arg in rule.head.args}) > 1:
                    yield f"`{name}` keeps pairs of events", "For ancestry, use `reaches`."
                for node in body:
                    if node.kind == "atom" and node.name in SUBJECTS:
                        yield from self.body(
                            body, node.args[SUBJECTS[node.name]].variables, rule.head.variables
                        )
