"""A compiled policy: it follows each run's events, and decides each action by the rules for it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from checkrein.policy.program import BindingTime, Program, as_row
from checkrein.policy.syntax import ACTIONS, HEADS, SUBJECTS, Body, Node, Rule, var
from checkrein.policy.typos import misspelt_tools
from checkrein.policy.values import Unknown
from checkrein.policy.views import Views
from checkrein.spec.models import PolicySettings

_NO_CALL = Action("", {}, b"", None, None, CLEAN)
_NO_SUBJECT = Subject("", ())
# The target that a `trust` rule is asked about.
VALUE = "#value"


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


class Policy:
    """Without `incremental`, nothing is kept up to date, and each check reads the events afresh."""

    def __init__(self, program: Program, settings: PolicySettings, *, incremental: bool = True) -> None:
        self.program = program = replace(program, levels=dict(program.levels))
        self.default = settings.default
        self._limits = EvaluationLimits(settings.max_steps, settings.deadline_ms)
        self.inliner, views = Inliner(program), Views(program)
        self._derivations = Derivations(program, self.inliner, views, incremental=incremental)
        self.compiler, self.views = self._derivations.compiler, views.views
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
        return Rules(action, sorted(fitting, key=lambda plan: plan.position), self.default == "deny")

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
        """The memory of a run that has no events yet."""
        if not isinstance(facts, Mapping):
            raise UsageError("`facts` maps each predicate to its rows.")
        rows = {name: self._rows(name, given) for name, given in facts.items()}
        memory = Memory(self._limits, self._derivations.for_run(rows), graph, caller, clock, origin)
        try:
            for stage in self._derivations.stages[BindingTime.RUN]:
                self._derivations.compute(Frame(memory, _NO_CALL, _NO_SUBJECT), stage, memory.relations)
        except LimitPassed as limit:
            memory.fault = limit
        return memory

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
                self._reads_history(rule),
            )

    def _reads_history(self, rule: Rule) -> bool:
        rules, reached = [rule], set[str]()
        for each in rules:
            names = {node.name for node in each.walk() if node.kind == "atom"} - reached
            reached |= names
            rules += [other for name in names for other in self.program.rules.get(name, ())]
        return not reached.isdisjoint((*SUBJECTS, "earlier"))


def _dispatch(body: Body, whole: Body) -> tuple[str | None, str | None, Body]:
    """The kind of action and the tool that an alternative of `whole` is for, and what is left to check."""
    actions = [node for node in body if node.kind == "atom" and node.name in ACTIONS]
    for node in actions:
        if node.name == "call" and type(tool := node.args[0].value) is str:
            return "call", tool, tuple(other for other in body if other != node)
    if actions:
        return actions[0].name, None, body
    inner = [inner for node in whole for inner in node.walk()]
    of_call = any(node.kind == "given" and node.name in ("args", "tool") for node in inner)
    of_other = any(node.kind == "atom" and node.name in ("request", "prompt") for node in inner)
    return "call" if of_call and not of_other else None, None, body


class Rules:
    """The rules that can apply to one tool, to requests or to prompts."""

    def __init__(self, action: Subject, plans: list[RulePlan], needs_allow: bool) -> None:
        self.action, self.plans, self._needs_allow = action, plans, needs_allow
        self._objecting = [plan for plan in plans if plan.rule.head.name in ("deny", "ask")]
        self._allowing = [plan for plan in plans if plan.rule.head.name == "allow"]
        self.objects_by_history = any(
            plan.reads_history and not plan.rule.shadowed for plan in self._objecting
        )
        self.trusting = [plan for plan in plans if plan.rule.head.name == "trust"]

    def check(self, call: Action, memory: Memory) -> Sequence[Reason]:
        if memory.fault is not None:
            raise memory.fault.with_traceback(None)
        frame, plan = Frame(memory, call, self.action), None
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
                    return [*fired.values(), _NO_ALLOW]
        except LimitPassed as limit:
            return [*fired.values(), limit.at(plan.rule.location if plan else None).reason()]
        if monotonic() > frame.deadline:
            raise frame.overdue()
        return list(fired.values()) if fired else ()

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
