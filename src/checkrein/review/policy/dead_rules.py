"""Rules that nothing uses, and rules that cannot hold."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from checkrein.policy.dependencies import uses
from checkrein.policy.program import Program
from checkrein.policy.syntax import ACTIONS, EVENT_KINDS, HEADS, Node, Rule, var
from checkrein.review.policy.clauses import Clause, alternatives, clause
from checkrein.review.policy.finding import LintFinding
from checkrein.review.policy.implication import follows
from checkrein.spec.models import Settings

_NO_HEAD = Node("atom")
_ORDERS = {"=": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}


def dead_rules(
    program: Program, settings: Settings, clauses: Mapping[Rule, list[Clause]]
) -> Iterator[tuple[Rule, LintFinding]]:
    """A rule with alternatives is dead only if all of them are."""
    used, empty = _used(program), _empty(program, clauses)
    for rule, own in clauses.items():
        name = rule.head.name
        if name not in used:
            message = f"No `deny`, `ask`, `allow` or `trust` rule uses `{name}`."
            yield rule, LintFinding.at(rule, "unreachable", message, "Use it or remove it.")
        elif name == "allow" and settings.policy.default == "allow":
            message = "An `allow` rule changes nothing while the default is to allow."
            yield (
                rule,
                LintFinding.at(rule, "unreachable", message, "Set `policy.default: deny`, or remove it."),
            )
        else:
            faults = [
                next(_out_of_reach(rule, one, settings, empty), None)
                or next(_contradictions(rule, one), None)
                for one in own
            ]
            if faults[0] and all(faults):
                yield rule, faults[0]


def _used(program: Program) -> set[str]:
    used, waiting = set(HEADS), list(HEADS)
    while waiting:
        rules = program.rules.get(waiting.pop(), ())
        new = {node.name for rule in rules for node, _ in uses(rule) if node.kind == "atom"} - used
        used |= new
        waiting += new
    return used


def _empty(program: Program, clauses: Mapping[Rule, list[Clause]]) -> set[str]:
    """The predicates with no facts, and no rule that can give a first row."""
    empty = {name for name in program.arities if not program.facts.get(name)} - program.run_facts
    for group in program.groups:
        while filled := {
            name
            for name in empty.intersection(group)
            for rule in program.rules[name]
            for one in clauses[rule]
            if not any(atom.name in empty for atom in _atoms(one))
        }:
            empty -= filled
    return empty


def _atoms(one: Clause) -> list[Node]:
    return [node for node in one.conditions if node.kind == "atom"]


def _out_of_reach(rule: Rule, one: Clause, settings: Settings, empty: set[str]) -> Iterator[LintFinding]:
    for atom in _atoms(one):
        if atom.name in empty:
            suggestion = "Give it a fact, or list it under `policy.run_facts`."
            yield LintFinding.at(rule, "unreachable", f"`{atom.name}` never has a row.", suggestion, atom)
        tool = str(atom.args[0].value) if atom.name == "call" else ""
        if tool in settings.tools and not settings.tools[tool].enabled:
            message = f"`{tool}` is disabled, so its calls never reach the policy."
            yield LintFinding.at(rule, "unreachable", message, "Enable the tool, or remove the rule.", atom)
    for first, second in combinations([atom for atom in _atoms(one) if atom.name in ACTIONS], 2):
        if _differ(first, second):
            message = f"No action is both `{first}` and `{second}`."
            yield LintFinding.at(rule, "unreachable", message, "For either, write `( a ; b )`.", second)


def _contradictions(rule: Rule, one: Clause) -> Iterator[LintFinding]:
    for nodes in _conflicts(one):
        message = f"`{', '.join(map(str, nodes))}` is never true."
        if rule.head.name in ("deny", "ask"):
            message += " The rule can fire only on an unknown value."
        yield LintFinding.at(rule, "contradictory", message, "Correct it. For either, write `( a ; b )`.")


def _conflicts(one: Clause) -> Iterator[list[Node]]:
    """Conditions that cannot be true together."""
    for term, limit in one.limits.items():
        if limit.is_empty():
            yield one.comparisons[term]
    for first, second in combinations([atom for atom in _atoms(one) if atom.name in EVENT_KINDS], 2):
        if first.args[0] == second.args[0] and _differ(first, second):
            yield [first, second]
    for first, second in combinations([node for node in one.conditions if node.name in _ORDERS], 2):
        if not _orders(first, first.args) & _orders(second, first.args):
            yield [first, second]
    holding = Clause(_NO_HEAD, one.conditions, one.limits)
    for node in one.conditions:
        if node.kind == "not":
            fixed = {name: var(name) for name in node.variables if "#" not in name}
            denied = alternatives(node.args[0].args)
            if any(follows(clause(_NO_HEAD, body), holding, fixed) for body in denied):
                yield [node.args[0], node]


def _orders(comparison: Node, pair: tuple[Node, ...]) -> set[str]:
    """How the first of `pair` may stand to the second."""
    orders = _ORDERS[comparison.name]
    if comparison.args == pair:
        return set(orders)
    return set(orders.translate(str.maketrans("<>", "><")) if comparison.args == pair[::-1] else "<=>")


def _differ(first: Node, second: Node) -> bool:
    return first.name != second.name or any(
        a.kind == b.kind == "const" and a != b for a, b in zip(first.args, second.args, strict=True)
    )
