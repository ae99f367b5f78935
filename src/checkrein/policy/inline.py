"""Puts helpers' bodies in place of their uses, so that the optimiser sees each rule whole."""

from dataclasses import replace
from itertools import count

from checkrein.policy.program import BindingTime, Program
from checkrein.policy.syntax import Body, Node, Rule, conjunction, var, variables

# A helper that would grow past this is computed as a relation instead, so nesting cannot blow a rule up.
_MOST_CONDITIONS = 24
_MOST_ALTERNATIVES = 32


class Inliner:
    """Inlines helper rules.

    `stored` has the inlined rules of the helpers that remain relations, and `facts` renames some facts.

    Where a predicate has both facts and rules, the facts become a relation that one more rule reads.
    """

    def __init__(self, program: Program) -> None:
        self._program, self._numbers = program, count(1)
        self._inlined: dict[str, list[Rule]] = {}
        self.stored: dict[str, list[Rule]] = {}
        self.facts: dict[str, str] = {}
        for group in program.groups:
            for name in group:
                rules = [self.rule(rule) for rule in program.rules[name]] + self._from_facts(name)
                size = sum(
                    node.kind in ("atom", "test", "not", "or") or 8 * (node.kind == "aggregate")
                    for rule in rules
                    for node in rule.walk()
                )
                keep = (
                    name in program.recursive
                    or program.levels[name] is BindingTime.POLICY
                    or size > _MOST_CONDITIONS
                )
                (self.stored if keep else self._inlined)[name] = rules

    def rule(self, rule: Rule) -> Rule:
        return replace(
            rule, head=rule.head.with_args(map(self._within, rule.head.args)), body=self.body(rule.body)
        )

    def body(self, body: Body) -> Body:
        parts: list[Node] = []
        for node in map(self._within, body):
            if node.kind != "atom" or node.name not in self._inlined:
                parts.append(node)
            elif len(branches := [self._use(rule, node) for rule in self._inlined[node.name]]) == 1:
                parts += branches[0]
            else:
                parts.append(Node("or", "", tuple(map(conjunction, branches)), node.line))
        return tuple(parts)

    def alternatives(self, body: Body) -> list[Body]:
        """The body, split at each `;` that involves the run's history or the kind of action."""
        done, pending = list[Body](), [body]
        while pending:
            body = pending.pop()
            for index, node in enumerate(body):
                atoms = [inner for inner in node.walk() if inner.kind == "atom"] if node.kind == "or" else []
                room = len(done) + len(pending) + len(node.args) <= _MOST_ALTERNATIVES
                if room and self._program.level(atom.with_args(()) for atom in atoms) >= BindingTime.HISTORY:
                    pending += [(*body[:index], *branch.args, *body[index + 1 :]) for branch in node.args]
                    break
            else:
                done.append(body)
        return done

    def _within(self, node: Node) -> Node:
        return node.replace(lambda inner: conjunction(self.body(inner.args)) if inner.kind == "and" else None)

    def _use(self, rule: Rule, use: Node) -> Body:
        number = next(self._numbers)
        names = {name: var(f"{name}#{number}i") for name in variables((rule.head, *rule.body))}
        passed, pairs = set(), []
        for own, arg in zip(rule.head.args, use.args, strict=True):
            if own.kind == "var" and own.name not in passed and arg.kind == "var":
                names[own.name] = arg
                passed.add(own.name)
            else:
                pairs.append((own, arg))
        equalities = [Node("test", "=", (own.substitute(names), arg), use.line) for own, arg in pairs]
        return (*(node.substitute(names) for node in rule.body), *equalities)

    def _from_facts(self, name: str) -> list[Rule]:
        program = self._program
        if name not in program.facts and name not in program.run_facts:
            return []
        self.facts[name] = relation = f"{name}/facts"
        program.levels[relation] = BindingTime.RUN if name in program.run_facts else BindingTime.POLICY
        first = program.rules[name][0]
        head = first.head.with_args(var(f"V{index}") for index in range(len(first.head.args)))
        return [replace(first, head=head, body=(Node("atom", relation, head.args),))]
