"""How close each `allow` rule came to holding."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from checkrein.policy.frame import Frame, Step, found, holds
from checkrein.policy.inline import Inliner
from checkrein.policy.order import Names, binds, order
from checkrein.policy.program import BindingTime, Program
from checkrein.policy.steps import Compiler
from checkrein.policy.syntax import ACTIONS, Body, Node, Rule, variables

_KEPT_SEARCHES = 1024


@dataclass(frozen=True, slots=True)
class NearMiss:
    """An `allow` rule, and the conditions that it lacks. The least `distance` is the closest."""

    location: str
    lacks: tuple[str, ...]
    message: str = ""
    hint: str = ""
    distance: tuple[int, ...] = field(default=(), repr=False, compare=False)


class NearMisses:
    def __init__(self, program: Program, inliner: Inliner, compiler: Compiler) -> None:
        self._program, self._inliner, self._compiler = program, inliner, compiler
        self._search = lru_cache(_KEPT_SEARCHES)(self._compile)
        self._ordered = lru_cache(_KEPT_SEARCHES)(lambda rule: order(rule.body, frozenset(), frozenset())[0])

    def ranked(self, rules: Iterable[Rule], frame: Frame) -> list[NearMiss]:
        """The closest first: a rule for this action before one for others, then by what it lacks and meets."""
        return sorted((self._measure(rule, frame) for rule in rules), key=lambda miss: miss.distance)

    def _measure(self, rule: Rule, frame: Frame) -> NearMiss:
        met: Body = ()
        lacks = []
        bound: Names = frozenset()
        for node, shared in self._ordered(rule):
            if (after := binds(node, bound, shared)) is None:
                continue  # it needs a value from a condition that is lacking already
            frame.vars = {}
            if holds(frame, self._search((*met, node))) is True:
                met, bound = (*met, node), after
            else:
                lacks.append(node)
        tools = variables(node for node in rule.body if node.kind == "atom" and node.name == "call")
        is_for_others = any(self._picks_action(node, tools) for node in lacks)
        distance = (is_for_others, len(lacks), -len(met))
        return NearMiss(rule.location, tuple(map(str, lacks)), rule.message, rule.hint, distance)

    def _compile(self, body: Body) -> Step:
        return self._compiler.body(self._inliner.body(body), frozenset(), frozenset(), found)

    def _picks_action(self, node: Node, tools: Names) -> bool:
        """Whether a condition only says which tools, or which kind of action, its rule is for."""
        return node.variables <= tools and all(
            (inner.kind, inner.name) == ("given", "tool")
            or (inner.kind == "atom" and inner.name in ACTIONS)
            or self._program.level([inner.with_args(())]) is BindingTime.POLICY
            for inner in node.walk()
        )
