"""Keeps later rules and facts from undoing a lock. They may object to more, and grant nothing that it holds."""

import os
from collections.abc import Collection, Iterator

from checkrein.core.errors import Problem
from checkrein.policy.dependencies import uses
from checkrein.policy.syntax import HEADS, Rule
from checkrein.spec.load import Spec
from checkrein.spec.locks import Lock


def lock_problems(spec: Spec, sources: list[list[Rule]]) -> Iterator[Problem]:
    """Find the rules and facts that would undo a lock.

    `sources` holds the rules of each of `policy.files`, then those of `policy.rules`.
    """
    for lock in spec.locks:
        earlier, later = _sides(spec, lock, sources)
        grants = {"trust"} if lock.binds(("trusted",)) else set()
        if lock.binds(("policy", "default")) and lock.settings.policy.default == "deny":
            grants.add("allow")
        held = _used_by(HEADS if any(path[0] == "policy" for path in lock.paths) else grants, earlier)
        held |= {name for name in lock.settings.policy.facts if lock.fixes(("policy", "facts", name))}
        held = {name for name in held if not lock.frees(("policy", "facts", name))}
        for rule in later:
            if rule.head.name in grants | held:
                yield rule.problem(f"This rule would hollow out {lock}.", _way_out(rule.head.name))
        then, now = lock.settings.policy, spec.settings.policy
        for name in sorted(held):
            message = f"To change the rows of `{name}` would hollow out {lock}."
            if then.facts.get(name) != now.facts.get(name):
                yield spec.problem(("policy", "facts", name), message, _way_out(name))
            if name in now.run_facts and name not in then.run_facts:
                yield spec.problem(
                    ("policy", "run_facts", now.run_facts.index(name)), message, _way_out(name)
                )


def _sides(spec: Spec, lock: Lock, sources: list[list[Rule]]) -> tuple[list[Rule], list[Rule]]:
    """The rules that were there when the lock was set, and the others."""
    then, inline = lock.settings.policy, spec.settings.policy.rules
    files = [os.path.realpath(file) for file in spec.policy_files]
    # With one of its sources gone, what is left of a policy may grant more than the whole did.
    whole = {*then.files} <= {*files} and then.rules in (None, inline)
    known = [file in then.files for file in files] + [then.rules is not None] * bool(inline)
    sides: tuple[list[Rule], list[Rule]] = [], []
    for rules, was_there in zip(sources, known, strict=True):
        sides[not (whole and was_there)].extend(rules)
    return sides


def _used_by(heads: Collection[str], rules: list[Rule]) -> set[str]:
    reached = [*heads]
    for name in reached:
        found = {node.name for rule in rules if rule.head.name == name for node, _ in uses(rule)}
        reached += found.difference(reached)
    return {*reached}.difference(HEADS)


def _way_out(name: str) -> str:
    if name in HEADS:
        return "Have it added to that file's policy."
    return f"Use another name, or have `policy.facts.{name}` listed under `unlocked` in that file."
