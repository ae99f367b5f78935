"""The dependency graph of a policy's predicates, and the recursion that it forbids."""

from collections.abc import Iterator, Mapping
from enum import IntEnum

from checkrein.core.errors import Problem
from checkrein.policy.custom import Customs
from checkrein.policy.syntax import HEADS, Node, Rule


class Sign(IntEnum):
    """Whether more rows make a rule hold more often, less often, or either."""

    MORE = 1
    LESS = -1
    EITHER = 0


def uses(rule: Rule) -> Iterator[tuple[Node, tuple[Sign, ...]]]:
    """Each named predicate and function in a rule, with the negations and aggregates around it."""
    pending: list[tuple[Node, tuple[Sign, ...]]] = [(node, ()) for node in (*rule.head.args, *rule.body)]
    for node, around in pending:
        if node.kind in ("atom", "test", "apply"):
            yield node, around
        more = (Sign.LESS,) if node.kind == "not" else (Sign.EITHER,) if node.kind == "aggregate" else ()
        pending += [(arg, around + more) for arg in node.args]


def groups_in_order(
    rules: Mapping[str, list[Rule]], customs: Customs, problems: list[Problem]
) -> tuple[list[tuple[str, ...]], frozenset[str]]:
    """The helpers' strongly connected components, dependencies first, and the names that recur."""
    needs = {
        name: {
            node.name
            for rule in rules[name]
            for node, _ in uses(rule)
            if node.kind == "atom" and node.name in rules
        }
        for name in rules
        if name not in HEADS
    }
    groups = _components(needs)
    for group in groups:
        members = set(group)
        problems += [
            rule.problem(
                f"`{rule.head.name}` depends on itself through `not` or an aggregate over `{node.name}`.",
                "Define what is negated or counted without it.",
                node,
            )
            for name in group
            for rule in rules[name]
            for node, around in uses(rule)
            if around and node.kind == "atom" and node.name in members
        ]
    problems += _guesses_that_grant(rules, customs)
    return groups, frozenset(
        name for group in groups for name in group if len(group) > 1 or name in needs[name]
    )


def _components(needs: Mapping[str, set[str]]) -> list[tuple[str, ...]]:
    """Kosaraju's algorithm, without recursion."""
    needed_by: dict[str, list[str]] = {name: [] for name in needs}
    for name, others in needs.items():
        for other in sorted(others):
            needed_by[other].append(name)
    finished, visited = [], set()
    stack = [(name, False) for name in sorted(needs)]
    while stack:
        name, done = stack.pop()
        if done:
            finished.append(name)
        elif name not in visited:
            visited.add(name)
            stack += [(name, True), *((other, False) for other in needed_by[name])]
    groups = []
    for root in reversed(finished):
        if root in visited:
            visited.remove(root)
            group = [root]
            for name in group:
                reached = sorted(needs[name] & visited)
                visited.difference_update(reached)
                group += reached
            groups.append(tuple(group))
    return groups


def _guesses_that_grant(rules: Mapping[str, list[Rule]], customs: Customs) -> Iterator[Problem]:
    """A guess may only add to what `deny` and `ask` object to."""
    pending = [(head, Sign.MORE if head in ("deny", "ask") else Sign.EITHER) for head in HEADS]
    for name, sign in pending:
        for rule in rules.get(name, ()):
            for node, around in uses(rule):
                here = sign
                for turn in around:
                    here = Sign(here * turn)
                if node.kind == "atom":
                    if node.name in rules and (node.name, here) not in pending:
                        pending.append((node.name, here))
                elif here is not Sign.MORE and customs.is_probabilistic(node.name):
                    yield rule.problem(
                        f"`{node.name}` is probabilistic, and here it could lead to a grant.",
                        "Use it only in `deny` and `ask` rules, outside any `not` or aggregate.",
                        node,
                    )
