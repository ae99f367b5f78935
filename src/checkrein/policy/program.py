"""A policy that is known to make sense: its rules and facts, and what each predicate depends on."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from checkrein.core.errors import Problem, SpecError
from checkrein.policy.added import confined
from checkrein.policy.builtins import FUNCTIONS
from checkrein.policy.custom import Customs
from checkrein.policy.dependencies import Sign, groups_in_order, uses
from checkrein.policy.locked import lock_problems
from checkrein.policy.order import Unsafe, order
from checkrein.policy.parser import parse
from checkrein.policy.resolve import RESERVED, Resolver, is_custom
from checkrein.policy.shadowed import mark_shadowed
from checkrein.policy.syntax import ACTIONS, HEADS, SUBJECTS, UNRESERVED, Node, Rule, variables
from checkrein.policy.typos import impossible_values, misspelt_heads
from checkrein.spec.digest import text_digest
from checkrein.spec.load import PolicySource, Spec
from checkrein.spec.nodes import KeyPath

MAX_FILE_BYTES = 4 * 2**20
MAX_CONDITIONS = 100
MAX_ARITY = 32
MAX_NESTED_AGGREGATES = 3

Row = tuple[Any, ...]


class BindingTime(IntEnum):
    """What must be known before something can be evaluated."""

    POLICY = 0
    RUN = 1
    HISTORY = 2
    ACTION = 3


@dataclass(slots=True)
class Program:
    """A checked policy.

    `groups` holds the helper predicates that recur through each other, each after those that it uses.
    """

    rules: dict[str, list[Rule]]
    facts: dict[str, list[Row]]
    run_facts: frozenset[str]
    arities: dict[str, int | None]
    groups: list[tuple[str, ...]]
    recursive: frozenset[str]
    levels: dict[str, BindingTime]
    customs: Customs
    digest: str
    sources: tuple[PolicySource, ...] = ()  # the spec's own

    def level(self, nodes: Iterable[Node]) -> BindingTime:
        return max(
            (self._level(inner) for node in nodes for inner in node.walk()), default=BindingTime.POLICY
        )

    def _level(self, node: Node) -> BindingTime:
        if node.kind == "given":
            return BindingTime.RUN if node.name in ("principal", "tenant") else BindingTime.ACTION
        if node.kind not in ("atom", "seen"):
            return BindingTime.ACTION if is_custom(node) else BindingTime.POLICY
        if node.name in (*ACTIONS, "earlier", "origin"):
            return BindingTime.ACTION
        if node.name in SUBJECTS or (node.name.startswith("$") and node.name not in self.levels):
            return BindingTime.HISTORY
        return BindingTime.RUN if node.name == "role" else self.levels.get(node.name, BindingTime.POLICY)


def written_rules(spec: Spec) -> list[Rule]:
    """The rules as they parse. Their names are not looked up, so the application's own need not be known."""
    problems = list[Problem]()
    parsed = [_parse(source, problems) for source in _sources(spec, problems)]
    _raise_any(problems)
    rules = mark_shadowed(spec, parsed, problems)
    _raise_any(problems)
    return rules


def load_program(spec: Spec, customs: Customs) -> Program:
    """Read and check the spec's policy. Nothing is evaluated. Raises SpecError with every fault found."""
    settings, problems = spec.settings.policy, list[Problem]()
    sources = tuple(spec.policy_as_read or _sources(spec, problems))
    parsed = [_parse(source, problems) for source in sources]
    added = [_parse(source, problems) for source in spec.added_policies]
    _raise_any(problems)
    problems += lock_problems(spec, parsed)
    written = mark_shadowed(spec, parsed, problems)
    written += confined(spec, written, added, problems)
    facts = {name: [as_row(row) for row in rows] for name, rows in settings.facts.items()}
    arities = _arities(written, facts, spec, problems)
    problems += (*_unusable_customs(customs, arities), *misspelt_heads(written))
    resolved = []
    for rule in written:
        faults = list(_oversized(rule))
        rule = rule if faults else Resolver(rule, arities, customs, faults).resolve()
        problems += faults or impossible_values(rule)
        resolved += [] if faults else [rule]

    rules: dict[str, list[Rule]] = defaultdict(list)
    for rule in resolved:
        if (
            not rule.body
            and rule.head.name not in HEADS
            and all(arg.kind == "const" for arg in rule.head.args)
        ):
            facts.setdefault(rule.head.name, []).append(tuple(arg.value for arg in rule.head.args))
        else:
            rules[rule.head.name].append(rule)
            problems += _unsafe(rule)
    groups, recursive = groups_in_order(rules, customs, problems)
    _raise_any(problems)
    if settings.default == "allow" or written:  # otherwise everything is denied, which nobody can miss
        _raise_any(_empty_sources(sources, parsed))
    digest = text_digest(repr([text for text, _, _ in (*sources, *spec.added_policies)]))
    run_facts = frozenset(settings.run_facts)
    levels = dict.fromkeys(run_facts, BindingTime.RUN)
    program = Program(
        dict(rules), facts, run_facts, arities, groups, recursive, levels, customs, digest, sources
    )
    for group in groups:
        level = program.level(
            node for name in group for rule in rules[name] for node in (rule.head, *rule.body)
        )
        levels.update(
            dict.fromkeys(group, max(level, BindingTime.RUN) if run_facts.intersection(group) else level)
        )
    return program


def as_row(row: Any) -> Row:
    return tuple(row) if isinstance(row, list | tuple) else (row,)


def _sources(spec: Spec, problems: list[Problem]) -> Iterator[tuple[str, str, int]]:
    """Each text, with its file and first line. A path is relative to the spec file that names it."""
    settings = spec.settings.policy
    for index, name in enumerate(settings.files):
        where = ("policy", "files", index)
        path = Path((spec.locate(*where) or "").rpartition(":")[0]).parent / name
        try:
            with path.open(encoding="utf-8-sig") as stream:
                text = stream.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            problems.append(spec.problem(where, f"Cannot read `{path}`: {cause}.", "Check the file."))
            continue
        if len(text) > MAX_FILE_BYTES:
            problems.append(spec.problem(where, f"`{path}` is larger than 4 MiB.", "Split it."))
        else:
            yield text, str(path), 1
    if settings.rules:
        file, _, line = (spec.locate("policy", "rules") or "policy.rules:1").rpartition(":")
        yield settings.rules, file, int(line)


def _parse(source: tuple[str, str, int], problems: list[Problem]) -> list[Rule]:
    try:
        return parse(*source)
    except SpecError as error:
        problems += error.problems
        return []


def _empty_sources(sources: Iterable[PolicySource], parsed: list[list[Rule]]) -> list[Problem]:
    """A policy that was emptied by accident would turn its denials into allows."""
    suggestion = "Restore its rules, or remove its entry under `policy`."
    return [
        Problem(file, line, "", "The policy holds no rules or facts.", suggestion)
        for (_, file, line), rules in zip(sources, parsed, strict=True)
        if not rules
    ]


def _arities(
    rules: list[Rule], facts: Mapping[str, list[Row]], spec: Spec, problems: list[Problem]
) -> dict[str, int | None]:
    """A predicate's first fact or head sets its arity; for one with neither, its first use does."""
    arities: dict[str, int | None] = {}
    declared: list[tuple[str, KeyPath]] = [(name, ("facts", name)) for name in facts]
    declared += [(name, ("run_facts", index)) for index, name in enumerate(spec.settings.policy.run_facts)]
    for name, path in declared:
        lengths = {len(row) for row in facts.get(name, ())}
        if name in RESERVED or name in HEADS or not (name.isidentifier() and name[0].islower()):
            problems.append(spec.problem(("policy", *path), f"`{name}` cannot name facts.", "Rename it."))
        elif len(lengths) > 1:
            problems.append(spec.problem(("policy", *path), "The rows differ in length.", "Make them equal."))
        arities[name] = min(lengths, default=None)
    for rule in rules:
        if arities.get(rule.head.name) is None:
            arities[rule.head.name] = len(rule.head.args)
    for rule in rules:
        for node, _ in uses(rule):
            if arities.get(node.name, 0) is None:
                arities[node.name] = len(node.args)
    return arities


def _unusable_customs(customs: Customs, arities: Mapping[str, int | None]) -> Iterator[Problem]:
    names = [*customs.predicates, *customs.functions]
    for name in dict.fromkeys(names):
        function = customs.callable(name)
        is_built_in = name in (*RESERVED, *FUNCTIONS, *HEADS) and name not in UNRESERVED
        if names.count(name) > 1 or name in arities or is_built_in:
            yield Problem(
                "<customs>", None, name, "The policy has this name already.", "Register it under another."
            )
        elif not callable(function) or inspect.iscoroutinefunction(function):
            yield Problem(
                "<customs>", None, name, "This is not a plain function.", "Deciding is synchronous."
            )


def _oversized(rule: Rule) -> Iterator[Problem]:
    nodes = [rule.head, *rule.walk()]
    if sum(node.kind in ("atom", "test") for node in nodes[1:]) > MAX_CONDITIONS:
        yield rule.problem(
            f"The rule has more than {MAX_CONDITIONS} conditions.", "List the values as facts."
        )
    if any(node.kind == "atom" and len(node.args) > MAX_ARITY for node in nodes):
        yield rule.problem(f"A predicate has more than {MAX_ARITY} arguments.", "Put some in a list.")
    if any(around.count(Sign.EITHER) > MAX_NESTED_AGGREGATES for _, around in uses(rule)):
        yield rule.problem(f"Aggregates nest more than {MAX_NESTED_AGGREGATES} deep.", "Use a helper rule.")


def _unsafe(rule: Rule) -> Iterator[Problem]:
    # The value in question is given to a `trust` rule.
    given = frozenset(arg.name for arg in rule.head.args if arg.kind == "var" and rule.head.name == "trust")
    try:
        order(
            (*rule.body, Node("test", "has", (Node("apply", "[]", rule.head.args),), rule.line)), given, given
        )
        if given - variables(rule.body):
            raise Unsafe(rule.head, given)
    except Unsafe as fault:
        names = ", ".join(f"`{name}`" for name in fault.names)
        suggestion = "Bind it with a predicate, `=` or `in` outside any `not`, and in every alternative."
        yield rule.problem(f"Unsafe variable: nothing gives {names} a value.", suggestion, fault.node)


def _raise_any(problems: list[Problem]) -> None:
    if problems:
        raise SpecError(dict.fromkeys(problems))
