"""A compiled policy: it follows each run's events, and decides each action by the rules for it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from checkrein.core.action import Action
from checkrein.core.caller import Caller
from checkrein.core.decision import Reason, Verdict
from checkrein.core.errors import LimitPassed, SpecError, UsageError
from checkrein.core.graph import CLEAN, Event, RunGraph
from checkrein.core.values import snapshot
from checkrein.policy.derive import Derivations
from checkrein.policy.frame import EvaluationLimits, Frame, Memory, Step, Subject, found
from checkrein.policy.inline import Inliner
from checkrein.policy.near_misses import NearMiss, NearMisses
from checkrein.policy.program import BindingTime, Program, as_row
from checkrein.policy.syntax import (
    ACTIONS,
    CONFIRMED,
    HEADS,
    INPUTS,
    SUBJECTS,
    Body,
    Node,
    Rule,
    action_of,
    var,
)
from checkrein.policy.typos import misspelt_tools
from checkrein.policy.values import Unknown
from checkrein.policy.views import Views
from checkrein.spec.models import PolicySettings

_NO_CALL = Action("", {}, b"", None, None, CLEAN)
_NO_SUBJECT = Subject("", ())
# The target that a `trust` rule is asked about.
VALUE = "#value"
_MOST_MESSAGES = 3


@dataclass(frozen=True, slots=True)
class RulePlan:
    """One alternative of a rule, for one `kind` of action and one `tool`. None is any."""

    rule: Rule
    body: Body
    kind: str | None
    tool: str | None
    search: Step
    position: int
    reads_history: bool
    reads_confirmation: bool
    run_facts: frozenset[str]


class Policy:
    """Without `incremental`, nothing is kept up to date, and each check reads the events afresh."""

    def __init__(self, program: Program, settings: PolicySettings, *, incremental: bool = True) -> None:
        self.program = program = replace(program, levels=dict(program.levels))
        self.default = settings.default
        self._limits = EvaluationLimits(settings.max_steps, settings.deadline_ms)
        self.inliner, views = Inliner(program), Views(program)
        self._derivations = Derivations(program, self.inliner, views, incremental=incremental)
        self.compiler, self.views = self._derivations.compiler, views.views
        self.near_misses = NearMisses(program, self.inliner, self.compiler)
        self.plans: list[RulePlan] = []
        self._by_tool: dict[str | None, list[RulePlan]] = defaultdict(list)
        for rule in (rule for head in HEADS for rule in program.rules.get(head, ())):
            for plan in self._plan(rule, views if incremental else None):
                self.plans.append(plan)
                self._by_tool[plan.tool].append(plan)
        for view in self.views.values():
            self._derivations.add_view(view)
        memory = Memory(self._limits, self._derivations.static)
        for stage in self._derivations.stages[BindingTime.POLICY]:
            try:
                self._derivations.compute(Frame(memory, _NO_CALL, _NO_SUBJECT), stage, memory.relations)
            except LimitPassed as limit:
                suggestion = "Bound its recursion, or raise `policy.max_steps` and `policy.deadline_ms`."
                raise SpecError([stage.rule.problem(f"This rule passes {limit}.", suggestion)]) from None

    def rules_for(
        self, kind: str, row: tuple[str, ...], manifest: Mapping[str, Any] | None = None
    ) -> "Rules":
        action = Subject(kind, row, manifest)
        named = self._by_tool.get(action.row[0], ()) if action.kind == "call" else ()
        plans = [*self._by_tool.get(None, ()), *named]
        fitting = [plan for plan in plans if plan.kind in (None, action.kind)]
        fitting.sort(key=lambda plan: plan.position)
        return Rules(action, fitting, self.default == "deny", self.near_misses)

    def require_tools(self, known: Collection[str]) -> None:
        """Raise SpecError where a rule would never fire because it misspells a known tool."""
        if problems := list(misspelt_tools(self.program.rules, known)):
            raise SpecError(problems)

    def start(
        self,
        graph: RunGraph,
        caller: Caller,
        facts: Mapping[str, Any],
        clock: Callable[[], float],
        origin: Callable[[Action, object], str | None],
    ) -> Memory:
        """The memory of a run, up to date with the events that it has."""
        relations = self._derivations.for_run(self.rows_of(facts))
        past, events = graph, graph.events
        if events:  # they arrive one by one, as they did
            (past := copy(graph)).events = []
        memory = Memory(self._limits, relations, past, caller, clock, origin)
        try:
            for stage in self._derivations.stages[BindingTime.RUN]:
                self._derivations.compute(Frame(memory, _NO_CALL, _NO_SUBJECT), stage, memory.relations)
        except LimitPassed as limit:
            memory.fault = limit
        for event in events:
            past.events.append(event)
            self.follow(memory, event)
        memory.graph = graph
        return memory

    def rows_of(self, facts: Mapping[str, Any]) -> dict[str, list[tuple[Any, ...]]]:
        """Raises UsageError unless the facts fit the policy's `run_facts`."""
        if not isinstance(facts, Mapping):
            raise UsageError("`facts` maps each predicate to its rows.")
        return {name: self._rows(name, given) for name, given in facts.items()}

    def follow(self, memory: Memory, event: Event) -> None:
        """Bring a run's memory up to date with its newest event."""
        memory.by_name[event.kind, event.name].append(event)
        memory.by_name[event.kind, None].append(event)
        if (triggered := self._derivations.triggered_by(event)) and memory.fault is None:
            try:
                self._derivations.take(Frame(memory, _NO_CALL, _NO_SUBJECT), event, triggered)
            except Exception as error:  # noqa: BLE001 - the event stands, and every later decision denies
                memory.fault = error

    def _rows(self, name: str, given: Any) -> list[tuple[Any, ...]]:
        if name not in self.program.run_facts:
            raise UsageError(f"The spec's `policy.run_facts` does not list `{name}`.")
        rows = (
            [as_row(row) for row in snapshot(given)]
            if isinstance(given, list | tuple | set | frozenset)
            else None
        )
        if rows is None or any(self.program.arities[name] not in (None, len(row)) for row in rows):
            raise UsageError(
                f"The facts for `{name}` are a list of rows of {self.program.arities[name]} values."
            )
        return rows

    def _plan(self, rule: Rule, views: Views | None) -> Iterator[RulePlan]:
        inlined = self.inliner.rule(rule)
        asked = tuple(Node("test", "=", (var(VALUE), arg)) for arg in inlined.head.args)
        given = frozenset([VALUE] if asked else [])
        predicates, values = self._reads(rule)
        for body in self.inliner.alternatives((*inlined.body, *asked)):
            kind, tool, body = _dispatch(body, inlined.body)
            body = views.optimise(rule, body, given) if views else body
            yield RulePlan(
                rule,
                body,
                kind,
                tool,
                self.compiler.body(body, given, given, found),
                len(self.plans),
                INPUTS in values or not predicates.isdisjoint((*SUBJECTS, "earlier")),
                CONFIRMED in values,
                self.program.run_facts & predicates,
            )

    def _reads(self, rule: Rule) -> tuple[set[str], set[Node]]:
        """The predicates and given values that a rule rests on, through any helpers."""
        rules, reached = [rule], set[str]()
        for each in rules:
            names = {node.name for node in each.walk() if node.kind == "atom"} - reached
            reached |= names
            rules += [other for name in names for other in self.program.rules.get(name, ())]
        return reached, {node for each in rules for node in each.walk() if node.kind == "given"}


def _dispatch(body: Body, whole: Body) -> tuple[str | None, str | None, Body]:
    """The kind of action and the tool that an alternative of `whole` is for, and what is left to check."""
    actions = [node for node in body if node.kind == "atom" and node.name in ACTIONS]
    for node in actions:
        if node.name == "call" and type(tool := node.args[0].value) is str:
            return "call", tool, tuple(other for other in body if other != node)
    if actions:
        return actions[0].name, None, body
    inner = [inner for node in whole for inner in node.walk()]
    kinds = {*filter(None, map(action_of, inner))}
    named = {node.name for node in inner if node.kind == "atom" and node.name in ACTIONS}
    return kinds.pop() if len(kinds) == 1 and named <= kinds else None, None, body


class Rules:
    """The rules that can apply to one tool, to requests or to prompts."""

    def __init__(
        self, action: Subject, plans: list[RulePlan], needs_allow: bool, near_misses: NearMisses
    ) -> None:
        self.action, self.plans, self._needs_allow = action, plans, needs_allow
        self._near_misses = near_misses
        self._objecting = [plan for plan in plans if plan.rule.head.name in ("deny", "ask")]
        self._allowing = [plan for plan in plans if plan.rule.head.name == "allow"]
        self.objects_by_history = any(
            plan.reads_history and not plan.rule.shadowed for plan in self._objecting
        )
        self.trusting = [plan for plan in plans if plan.rule.head.name == "trust"]
        deciding = [plan for plan in (*self._objecting, *self._allowing) if not plan.rule.shadowed]
        self.reads_confirmation = any(plan.reads_confirmation for plan in deciding)
        self.run_facts = frozenset().union(*(plan.run_facts for plan in deciding))
        self._trusting_facts = frozenset().union(*(plan.run_facts for plan in self.trusting))
        self._explains = any(plan.rule.message or plan.rule.hint for plan in self._allowing)

    def check(self, call: Action, memory: Memory, as_if_confirmed: bool = False) -> Sequence[Reason]:
        if memory.fault is not None:
            raise memory.fault.with_traceback(None)
        frame, plan = Frame(memory, call, self.action), None
        frame.as_if_confirmed = as_if_confirmed
        fired: dict[Rule, Reason] = {}
        try:
            for plan in self._objecting:
                if (certain := plan.search(frame)) or frame.possible:
                    if certain or plan.rule not in fired:
                        fired[plan.rule] = _objection(plan.rule, None if certain else frame.possible)
                    frame.possible, frame.strict = None, False
            if self._needs_allow:
                frame.strict = True
                for plan in self._allowing:
                    if plan.search(frame):
                        break
                else:
                    return [*fired.values(), self._no_allow(frame) if self._explains else _NO_ALLOW]
        except LimitPassed as limit:
            return [*fired.values(), limit.at(plan.rule.location if plan else None).reason()]
        if monotonic() > frame.deadline:
            raise frame.overdue()
        return list(fired.values()) if fired else ()

    def _no_allow(self, frame: Frame) -> Reason:
        """With the words of the `allow` rule that came closest, or of each that ties for it."""
        rules = [*dict.fromkeys(plan.rule for plan in self._allowing)]
        misses = [NearMiss(rules[0].location, (), rules[0].message, rules[0].hint)]
        if len(rules) > 1:
            misses = []
            with suppress(Exception):  # a limit, or the application's code: the denial stands, unexplained
                misses = self._near_misses.ranked(rules, frame)
        closest = [one for one in misses if one.distance == misses[0].distance and (one.message or one.hint)]
        if not (closest := closest[:_MOST_MESSAGES]):
            return _NO_ALLOW
        return Reason.deny(
            _NO_ALLOW.code,
            _joined([_NO_ALLOW.message, *(one.message for one in closest)]),
            suggestion=_joined([one.hint for one in closest]) or _NO_ALLOW.suggestion,
            location=closest[0].location,
        )

    def can_trust(self, lost_facts: Collection[str]) -> bool:
        """A row that is gone may have been what kept a target from being trusted."""
        return bool(self.trusting) and self._trusting_facts.isdisjoint(lost_facts)

    def trust(self, call: Action, memory: Memory) -> Callable[[str], bool]:
        """Whether a `trust` rule vouches for a target. All the questions about one call share one limit."""
        frame = Frame(memory, call, self.action)
        frame.strict = True

        def trusts(text: str) -> bool:
            # A target that is a number reaches the flow checks as text.
            for value in (text, int(text)) if re.fullmatch("0|[1-9][0-9]{0,17}", text) else (text,):
                frame.vars[VALUE] = value
                for plan in self.trusting:
                    try:
                        if plan.search(frame):
                            return True
                    except LimitPassed as limit:
                        raise limit.at(plan.rule.location) from None
            return False

        return trusts


def _joined(texts: list[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, texts)))


def _objection(rule: Rule, doubt: Unknown | None) -> Reason:
    verdict = Verdict(rule.head.name)
    message = rule.message or f"A policy rule {'denies' if verdict is Verdict.DENY else 'asks about'} this."
    message += f" (unknown: {doubt.what})" if doubt else ""
    reason = Reason(
        verdict, f"policy.{verdict}", message, rule.hint or f"See the rule at {rule.location}.", rule.location
    )
    return reason.in_shadow() if rule.shadowed else reason


_NO_ALLOW = Reason.deny(
    "policy.no_allow",
    "No policy rule allows this.",
    suggestion="`checkrein check --trace` shows the `allow` rules that came closest.",
)
