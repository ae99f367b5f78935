"""Policies that are added to a spec's own. They can object to more, and can change nothing else."""

from collections.abc import Mapping
from dataclasses import replace

from checkrein.core.errors import Problem
from checkrein.policy.resolve import RESERVED
from checkrein.policy.syntax import CONFIRMED, HEADS, Node, Rule
from checkrein.spec.load import Spec


def confined(spec: Spec, own: list[Rule], added: list[list[Rule]], problems: list[Problem]) -> list[Rule]:
    """The added rules. A helper whose name is in use elsewhere gets another, so it feeds no rule but its source's."""
    settings = spec.settings.policy
    taken = {*settings.facts, *settings.run_facts, *_names(own), CONFIRMED.name}
    rules = list[Rule]()
    for source in added:
        problems += [
            rule.problem("An added policy can only object.", "Move this rule to the spec's policy.")
            for rule in source
            if rule.head.name in ("allow", "trust")
        ]
        helpers = {rule.head.name for rule in source}.difference(HEADS, RESERVED)
        # No policy can spell a name with an apostrophe.
        names = {name: f"{name}'{len(rules)}" for name in helpers & taken}
        taken |= _names(source)
        rules += [
            replace(rule, head=_renamed(rule.head, names), body=_each_renamed(rule.body, names))
            for rule in source
        ]
    return rules


def _names(rules: list[Rule]) -> set[str]:
    return {node.name for rule in rules for node in (rule.head, *rule.walk()) if node.kind == "atom"}


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    name = names.get(node.name, node.name) if node.kind == "atom" else node.name
    return Node(node.kind, name, _each_renamed(node.args, names), node.line, node.value)


def _each_renamed(nodes: tuple[Node, ...], names: Mapping[str, str]) -> tuple[Node, ...]:
    return tuple(_renamed(node, names) for node in nodes)
