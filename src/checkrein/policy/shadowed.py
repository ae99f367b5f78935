"""Marks the rules that `shadow.rules` names. It names them by their message, or by their file."""

from dataclasses import replace

from checkrein.core.errors import Problem
from checkrein.policy.syntax import Rule
from checkrein.spec.load import Spec
from checkrein.spec.nodes import KeyPath
from checkrein.spec.spelling import suggest


def mark_shadowed(spec: Spec, sources: list[list[Rule]], problems: list[Problem]) -> list[Rule]:
    """Return every rule, with those in shadow mode marked.

    `sources` holds the rules of each of `policy.files`, then those of `policy.rules`.
    """
    files, wanted = spec.settings.policy.files, spec.settings.shadow.rules
    known, marked = set[str](), list[Rule]()
    for position, rules in enumerate(sources):
        file = files[position : position + 1]
        source: KeyPath = ("policy", "files", position) if file else ("policy", "rules")
        for rule in rules:
            names = {rule.message, *file} - {""} if rule.head.name in ("deny", "ask") else set()
            known |= names
            entry = next((index for index, name in enumerate(wanted) if name in names), None)
            if entry is not None and (lock := spec.lock_on(*source)):
                fault = f"The rule at {rule.location} is locked at {lock}."
                problems.append(spec.problem(("shadow", "rules", entry), fault, "Remove this entry."))
            marked.append(rule if entry is None else replace(rule, shadowed=True))
    problems += [
        spec.problem(
            ("shadow", "rules", index),
            "No `deny` or `ask` rule has this message or is in this file.",
            suggest(name, known, "A file is named as it is under `policy.files`."),
        )
        for index, name in enumerate(wanted)
        if name not in known
    ]
    return marked
