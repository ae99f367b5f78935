"""Compiles values and tests to closures. Policy text never becomes Python source."""

import operator
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from checkrein.core.errors import LimitPassed
from checkrein.core.graph import Event
from checkrein.core.values import MAX_RESULT_DEPTH, snapshot
from checkrein.parse.http_request import UNREAD, header_name
from checkrein.policy.builtins import FUNCTIONS, SQL_FUNCTIONS, TESTS, TEXT_TESTS
from checkrein.policy.custom import Customs, call_within
from checkrein.policy.events import FIELDS, direct_inputs
from checkrein.policy.frame import Frame, Getter
from checkrein.policy.resolve import is_custom
from checkrein.policy.syntax import HEADERS, Node
from checkrein.policy.values import (
    ORDERINGS,
    Truth,
    Unknown,
    calculate,
    cause,
    equal,
    member,
    ordered,
    unequal,
)

Names = frozenset[str]
Test = Callable[[Frame], Truth]

ARGS = Node("given", "args")
_GIVEN: dict[str, Getter] = {
    "args": lambda frame: frame.args if frame.action.kind == "call" else None,
    "tool": lambda frame: frame.action.manifest,
    "principal": lambda frame: frame.memory.caller.principal,
    "tenant": lambda frame: frame.memory.caller.tenant,
    "agent": lambda frame: frame.call.agent,
    "now": lambda frame: frame.memory.clock(),
    "inputs": direct_inputs,
    "confirmed": lambda frame: (
        frame.as_if_confirmed or frame.memory.confirmed(frame.call) if frame.action.kind == "call" else None
    ),
}
_COMPARISONS: dict[str, Callable[[Any, Any, Unknown], Truth]] = {
    "=": equal,
    "!=": unequal,
    "in": member,
    **{name: partial(ordered, holds) for name, holds in ORDERINGS.items()},
}
# Each comparison with its sides swapped.
_MIRRORED = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.gt,
    "<=": operator.ge,
    ">": operator.lt,
    ">=": operator.le,
}


class Terms:
    def __init__(self, customs: Customs, aggregate: Callable[[Node, Names], Getter]) -> None:
        self._customs, self._aggregate = customs, aggregate

    def value(self, node: Node, bound: Names) -> Getter:
        name, unknown = node.name, Unknown(str(node))
        if node.kind == "const":
            constant = node.value
            return lambda frame: constant
        if node.kind == "var":
            return lambda frame: frame.vars[name]
        if node.kind == "given":
            return _given(name, unknown)
        if node.kind == "aggregate":
            return self._aggregate(node, bound)
        if argument := argument_of(node):
            return lambda frame: frame.args.get(argument, unknown)
        parts = [self.value(arg, bound) for arg in node.args]
        if node.kind == "field":
            base, key = parts
            key = _applied(_as_header, [key], unknown) if node.args[0] == HEADERS else key
            return lambda frame: _field(base(frame), key(frame), unknown)
        if name in ("+", "-", "*", "/"):
            left, right = parts
            return lambda frame: calculate(name, left(frame), right(frame), unknown)
        if is_custom(node):
            return self._custom(name, parts, unknown, snapshot)
        if name in _BUILDERS:
            build = _applied(_BUILDERS[name], parts, unknown)
            return lambda frame: _paid_for(frame, build(frame))
        return _applied(FUNCTIONS[name].function, parts, Unknown(str(node), unread=name in SQL_FUNCTIONS))

    def test(self, node: Node, bound: Names) -> Test:
        name, unknown = node.name, Unknown(f"the types in {node}")
        parts = [self.value(arg, bound) for arg in node.args]
        if name == "has":
            (part,) = parts
            return lambda frame: (
                (value := part(frame)) is not None
                and (type(value) is not Unknown or (value.unread and value))
            )
        if name in TESTS:
            return _applied(TESTS[name].function, parts, unknown)
        if name not in _COMPARISONS:
            return self._custom(name, parts, Unknown(str(node)), _as_truth)
        (left, right), compare = parts, _COMPARISONS[name]
        if name in ("=", "!=") and any(arg.kind == "const" and arg.value is None for arg in node.args):
            return _applied(lambda a, b: (a is b) == (name == "="), parts, unknown)
        if name == "in" and node.args[1].kind == "const":
            compare = partial(member, closed=True)
        elif name == "in":
            return lambda frame: member(left(frame), _paid_per_item(frame, right(frame)), unknown)
        return lambda frame: compare(left(frame), right(frame), unknown)

    def _custom(self, name: str, parts: list[Getter], unknown: Unknown, read: Callable[[Any], Any]) -> Getter:
        function, guesses = self._customs.callable(name), self._customs.is_probabilistic(name)

        def call(frame: Frame) -> Any:
            values = [part(frame) for part in parts]
            if any(isinstance(value, Unknown) for value in values):
                return cause(unknown, *values)
            copies = orjson.loads(
                orjson.dumps(values, default=_as_json, option=orjson.OPT_PASSTHROUGH_DATACLASS)
            )
            if guesses:  # it may well be a model on somebody else's machine
                copies = frame.memory.mask(copies)
            try:
                result = call_within(frame.deadline - time.monotonic(), function, copies)
            except TimeoutError:
                raise frame.overdue() from None
            return unknown if result is None else read(result)

        return call


def _given(name: str, unknown: Unknown) -> Getter:
    if get := _GIVEN.get(name):
        return lambda frame: unknown if (value := get(frame)) is None else value
    part, unread = name.removeprefix("request."), Unknown(f"{name}, which cannot be read", unread=True)

    def of_request(frame: Frame) -> Any:
        value = frame.call.content and getattr(frame.call.content, part)
        return unknown if value is None else unread if value is UNREAD else value

    return of_request


def argument_of(node: Node) -> str | None:
    """The name in `args.name`."""
    plain = node.kind == "field" and node.args[0] == ARGS and node.args[1].kind == "const"
    return node.args[1].value if plain and type(node.args[1].value) is str else None


def shortcut(node: Node) -> tuple[tuple[type, ...], Callable[[Any], bool]] | None:
    """For a test of a value against a constant: types of that value, and the whole test for those."""
    if node.kind != "test" or len(node.args) != 2 or node.args[1].kind != "const":
        return None
    name, constant = node.name, node.args[1].value
    if type(constant) is str and name in TEXT_TESTS:
        return ((str,), test) if (test := TEXT_TESTS[name](constant)) else None
    if name == "in" and type(constant) is list and {*map(type, constant)} == {str}:
        return (str,), frozenset(constant).__contains__
    if name in _MIRRORED and type(constant) in (str, int, float):
        return (str,) if type(constant) is str else (int, float), partial(_MIRRORED[name], constant)
    return ((bool,), partial(operator.is_, constant)) if name == "=" and type(constant) is bool else None


def _applied(function: Callable[..., Any], parts: list[Getter], unknown: Unknown) -> Getter:
    def apply_to_one(frame: Frame) -> Any:
        if isinstance(value := only(frame), Unknown):
            return value
        return unknown if (result := function(value)) is None else result

    def apply(frame: Frame) -> Any:
        values = [part(frame) for part in parts]
        for value in values:
            if isinstance(value, Unknown):
                return value
        return unknown if (result := function(*values)) is None else result

    only = parts[0] if parts else apply
    return apply_to_one if len(parts) == 1 else apply


def _paid_per_item(frame: Frame, items: Any) -> Any:
    frame.tick(len(items) if type(items) is list else 1)
    return items


def _paid_for(frame: Frame, built: Any, depth: int = 0) -> Any:
    """Each nested item costs a step, since `[X, X]` doubles a value at no cost of its own."""
    if depth > MAX_RESULT_DEPTH:
        raise LimitPassed(f"its limit of {MAX_RESULT_DEPTH} levels in a value")
    for item in built.values() if type(built) is dict else built if type(built) is list else ():
        if depth:
            frame.tick()
        if type(item) is list or type(item) is dict:
            _paid_for(frame, item, depth + 1)
    return built


def _field(base: Any, key: Any, unknown: Unknown) -> Any:
    if type(key) is str:
        if type(base) is dict:
            return base.get(key, unknown)
        if type(base) is Event and key in FIELDS:
            return unknown if (value := FIELDS[key](base)) is None else value
    elif type(key) is int and type(base) is list and -len(base) <= key < len(base):
        return base[key]
    return base if type(base) is Unknown and base.unread else unknown


def _as_header(name: object) -> str | None:
    return header_name(name) if type(name) is str else None


def _as_truth(result: object) -> bool:
    if not isinstance(result, bool):
        raise TypeError("A predicate returns True, False or None.")
    return result


def _as_json(event: Event) -> dict[str, Any]:
    return {name: read(event) for name, read in FIELDS.items()}


_BUILDERS: dict[str, Callable[..., Any]] = {
    "[]": lambda *items: list(items),
    "{}": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
}
