"""Why rules fired, and why others did not. A trace holds content, so it is never recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import orjson

from checkrein.core.action import Action
from checkrein.core.decision import Decision
from checkrein.core.errors import LimitPassed
from checkrein.core.graph import Event
from checkrein.policy.engine import Policy, Rules
from checkrein.policy.frame import Frame, Memory, found, holds
from checkrein.policy.near_misses import NearMiss
from checkrein.policy.order import order
from checkrein.policy.syntax import Body, Node, Rule, var
from checkrein.policy.values import Unknown

_DEPTH = 8
_NEAR_MISSES = 3
# With one of these reasons the rules were not reached, or did not end.
_BEFORE_OR_IN_POLICY = (
    "arguments.",
    "manifest.",
    "agent.",
    "schema.",
    "run.",
    "check.failed",
    "policy.limit",
)

Bindings = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Proof:
    """A rule or condition that held, and what made it hold. `unknown` says why it only may have."""

    text: str = field(repr=False)
    location: str | None = None
    steps: tuple["Proof", ...] = ()
    unknown: str | None = None

    def lines(self, depth: int = 0) -> Iterator[str]:
        notes = [
            f"  [{self.location}]" if self.location else "",
            f"  (unknown: {self.unknown})" if self.unknown else "",
        ]
        yield "  " * depth + self.text + "".join(notes)
        for step in self.steps:
            yield from step.lines(depth + 1)


@dataclass(frozen=True, slots=True)
class Trace:
    decision: Decision
    proofs: tuple[Proof, ...] = ()
    near_misses: tuple[NearMiss, ...] = ()

    def __str__(self) -> str:
        lines = [line for proof in self.proofs for line in proof.lines()]
        for miss in self.near_misses:
            head = f"allow {_json(miss.message)}" if miss.message else "allow"
            lines.append(f"{head}  [{miss.location}] lacks {'; '.join(miss.lacks)}")
        return "\n".join(lines) or "No policy rule fired."


def trace(policy: Policy, rules: Rules, call: Action, memory: Memory, decision: Decision) -> Trace:
    """Explain `decision`. Passing a limit while doing so denies, as it would while deciding."""
    if any(reason.code.startswith(_BEFORE_OR_IN_POLICY) for reason in decision.objections):
        return Trace(decision)
    tracer = _Tracer(policy, Frame(memory, call, rules.action))
    try:
        plans = [plan for plan in rules.plans if plan.rule.head.name != "trust"]
        fired = dict.fromkeys(plan.rule for plan in plans if holds(tracer.frame, plan.search))
        proofs = [(rule, tracer.rule(rule, (), {}, ())) for rule in fired]
        kept = [
            proof for rule, proof in proofs if proof and not (proof.unknown and rule.head.name == "allow")
        ]
        misses = []
        if any(reason.code == "policy.no_allow" for reason in decision.reasons):
            own = [*dict.fromkeys(plan.rule for plan in plans if plan.rule.head.name == "allow")]
            misses = policy.near_misses.ranked(own or policy.program.rules.get("allow", []), tracer.frame)
    except LimitPassed as limit:
        return Trace(Decision.of([*decision.reasons, limit.reason()]))
    return Trace(decision, tuple(kept), tuple(misses[:_NEAR_MISSES]))


class _Circular(Exception):
    """This way of proving something leads back to it."""


class _Tracer:
    """Evaluates rules as they were written, so that it can say which events and facts they used."""

    def __init__(self, policy: Policy, frame: Frame) -> None:
        self._policy, self.frame, self._numbers = policy, frame, count()

    def rule(self, rule: Rule, head: Body, bindings: Bindings, path: tuple[str, ...]) -> Proof | None:
        solution, doubt = self._solve((*rule.body, *head), bindings)
        if solution is None:
            return None
        text = " ".join(filter(None, (self._show(rule.head, solution), rule.message and _json(rule.message))))
        if text in path:
            return None  # a proof must not rest on itself
        try:
            steps = tuple(
                proof for node in rule.body for proof in self._condition(node, solution, (*path, text))
            )
        except _Circular:
            return None if path else Proof(text, rule.location, (), doubt.what if doubt else None)
        return Proof(text, rule.location, steps, doubt.what if doubt else None)

    def _condition(self, node: Node, solution: Bindings, path: tuple[str, ...]) -> Iterator[Proof]:
        if node.kind == "or":
            known = {name: solution[name] for name in node.variables if name in solution}
            for branch in node.args:
                if (inner := self._solve(branch.args, known)[0]) is not None:
                    yield from (proof for part in branch.args for proof in self._condition(part, inner, path))
                    return
        text = self._show(node, solution)
        rules = self._policy.program.rules.get(node.name, []) if node.kind == "atom" else []
        if rules and len(path) < _DEPTH:
            names = [f"#arg{next(self._numbers)}" for _ in node.args]
            values = dict(zip(names, (self._value(arg, solution) for arg in node.args), strict=True))
            for rule in sorted(rules, key=self._recurs):
                head = tuple(
                    Node("test", "=", (var(n), arg)) for n, arg in zip(names, rule.head.args, strict=True)
                )
                if proof := self.rule(rule, head, values, path):
                    yield proof
                    return
            if text in path:
                raise _Circular
        yield Proof(text)

    def _recurs(self, rule: Rule) -> bool:
        return any(
            node.kind == "atom" and node.name in self._policy.program.recursive for node in rule.walk()
        )

    def _solve(self, body: Body, bindings: Bindings) -> tuple[Bindings | None, Unknown | None]:
        """A certain solution if there is one, else a possible one and its doubt."""
        best: list[Bindings] = []
        wanted = order(body, frozenset(bindings), frozenset(bindings))[1]

        def keep(frame: Frame) -> bool:
            if frame.doubt is None or not best:
                best.append({name: frame.vars[name] for name in wanted})
            return found(frame)

        search = self._policy.compiler.body(
            self._policy.inliner.body(body), frozenset(bindings), wanted, keep
        )
        self.frame.vars = dict(bindings)
        truth = holds(self.frame, search)
        return best[-1] if best else None, truth if isinstance(truth, Unknown) else None

    def _value(self, term: Node, solution: Bindings) -> Any:
        self.frame.vars = dict(solution)
        inlined = self._policy.inliner.body((Node("test", "has", (term,)),))[0].args[0]
        return self._policy.compiler.terms.value(inlined, frozenset(solution))(self.frame)

    def _show(self, node: Node, solution: Bindings) -> str:
        """The condition with its variables' values, and then those of its fields and aggregates."""
        shown = node.replace(
            lambda inner: (
                Node("const", _json(solution[inner.name]))
                if inner.kind == "var" and inner.name in solution
                else None
            )
        )
        computed = [
            arg for arg in node.args if node.kind == "test" and arg.kind in ("field", "aggregate", "given")
        ]
        values = ", ".join(_json(self._value(arg, solution)) for arg in computed)
        return f"{shown}  % {values}" if values else str(shown)


def _json(value: Any) -> str:
    if type(value) is Event:
        return f"<event {value.id}: {value.kind} {value.name}>"
    if type(value) is list and value and all(type(item) is Event for item in value):
        return f"[{', '.join(map(_json, value))}]"
    text = repr(value) if isinstance(value, Unknown | float) else orjson.dumps(value, default=repr).decode()
    text = text if len(text) <= 200 else f"{text[:200]}…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
