"""Finds typos that leave a rule valid but unable to fire."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import get_args

from checkrein.core.errors import Problem
from checkrein.core.graph import INJECTION, PRIVATE, UNTRUSTED
from checkrein.parse.http_request import header_name
from checkrein.policy.builtins import SQL_FUNCTIONS
from checkrein.policy.resolve import is_custom
from checkrein.policy.syntax import HEADERS, HEADS, ORIGIN_LEVELS, Node, Rule
from checkrein.spec.models import Effect, Risk
from checkrein.spec.spelling import slip_of, suggest

_CHOICES = {"origin": ORIGIN_LEVELS, "message": ("user", "assistant", "system", "context")}
_TOOL_CHOICES = {"tool.effect": get_args(Effect), "tool.risk": get_args(Risk)}


def impossible_values(rule: Rule) -> Iterator[Problem]:
    yield from _unfolded_names(rule)
    for node in rule.walk():
        for text, choices in _closed_places(node):
            if text not in choices:
                yield rule.problem(f"`{text}` can never stand here.", suggest(text, choices), node)
        label = node.args[-1].value if node.kind == "atom" and node.name == "label" else None
        if type(label) is str and (meant := slip_of(label, (UNTRUSTED, PRIVATE, INJECTION))):
            yield rule.problem(f"Unknown label `{label}`.", f"Did you mean `{meant}`?", node)


def _unfolded_names(rule: Rule) -> Iterator[Problem]:
    """Names of tables, statements and headers come in lower case, so no other spelling equals one."""
    tests = [node for node in rule.walk() if node.kind == "test" and node.name in ("=", "!=", "in")]
    folds = {node.args[0]: fold for node in tests if node.name == "in" and (fold := _folding(node.args[1]))}
    for node in tests:
        for own, other in (node.args, node.args[::-1]):
            fold = _folding(other) or (folds.get(other) if other.kind == "var" else None)
            for text in own.value if type(own.value) is list else [own.value]:
                if fold and type(text) is str and fold(text) != text:
                    yield rule.problem(f"`{text}` can never stand here.", f"Write `{fold(text)}`.", node)


def _folding(names: Node) -> Callable[[str], str] | None:
    if names.kind != "apply" or is_custom(names):
        return None
    if names.name in SQL_FUNCTIONS:
        return str.lower
    return header_name if names.name == "keys" and names.args == (HEADERS,) else None


def _closed_places(node: Node) -> Iterator[tuple[str, Collection[str]]]:
    """Each constant in `node` that must be one of a few, and those few."""
    if node.kind == "atom" and node.name in _CHOICES and node.args[-1].kind == "const":
        yield str(node.args[-1].value), _CHOICES[node.name]
    elif node.kind == "atom" and node.name == "request" and type(method := node.args[0].value) is str:
        yield method, (method.upper(),)
    elif node.kind == "test" and node.name in ("=", "!=", "in") and node.args[1].kind == "const":
        values = node.args[1].value
        for value in values if type(values) is list else [values]:
            if choices := _TOOL_CHOICES.get(str(node.args[0])):
                yield str(value), choices


def misspelt_heads(rules: list[Rule]) -> Iterator[Problem]:
    used = {node.name for rule in rules for node in rule.walk() if node.kind == "atom"}
    for rule in rules:
        if rule.head.name not in used and (meant := slip_of(rule.head.name, HEADS)):
            yield rule.problem(f"Nothing uses `{rule.head.name}`.", f"Did you mean `{meant}`?")


def misspelt_tools(rules: Mapping[str, list[Rule]], known: Collection[str]) -> Iterator[Problem]:
    for rule in (rule for group in rules.values() for rule in group):
        for node in rule.walk():
            names_tool = node.kind == "atom" and node.name in ("call", "result", "attempt")
            if names_tool and type(name := node.args[-1].value) is str and (meant := slip_of(name, known)):
                yield rule.problem(f"Unknown tool `{name}`.", f"Did you mean `{meant}`?", node)
