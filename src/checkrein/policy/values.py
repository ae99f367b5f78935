"""Values, and truth that may be unknown.

A `Truth` is True, False, or the `Unknown` that left the matter open.
"""

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any

from checkrein.core.graph import Event


class Unknown:
    """A missing field, or a value of the wrong type. `what` is the policy's text for it, never content.

    An `unread` value is there but could not be read, so it is not even known to lack a field.
    """

    __slots__ = ("unread", "what")

    def __init__(self, what: str, *, unread: bool = False) -> None:
        self.what, self.unread = what, unread

    def __repr__(self) -> str:
        return "unknown"


class Range(Unknown):
    """A number known only to lie between two bounds: an aggregate over rows that may not hold."""

    __slots__ = ("high", "low")

    def __init__(self, what: str, low: float, high: float) -> None:
        self.what, self.unread, self.low, self.high = what, False, low, high

    def __repr__(self) -> str:
        return f"between {self.low} and {self.high}"


Truth = bool | Unknown

# Values compare only within a sort. An unknown one is of no sort.
SORTS: dict[type, str] = {
    str: "text",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "list",
    dict: "object",
    Event: "event",
}
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def cause(mismatch: Unknown, *values: object) -> Unknown:
    """The first of `values` that is unknown, else `mismatch`."""
    for value in values:
        if isinstance(value, Unknown):
            return value
    return mismatch


def key_of(value: Any) -> Hashable:
    """What stands for a value in an index, among others of its sort."""
    return _inner_key(value) if type(value) is list or type(value) is dict else value


def _inner_key(value: Any) -> Hashable:
    """At any depth, 1.0 is 1 and true is not."""
    if type(value) is list:
        return tuple(map(_inner_key, value))
    if type(value) is dict:
        return frozenset(zip(value, map(_inner_key, value.values()), strict=True))
    return (bool, value) if type(value) is bool else value


def equal(left: Any, right: Any, mismatch: Unknown) -> Truth:
    sort = SORTS.get(type(left))
    if sort is not None and sort == SORTS.get(type(right)):
        return left == right and (sort not in ("list", "object") or key_of(left) == key_of(right))
    if (a := bounds(left)) and (b := bounds(right)) and (a[1] < b[0] or b[1] < a[0]):
        return False
    return cause(mismatch, left, right)


def unequal(left: Any, right: Any, mismatch: Unknown) -> Truth:
    truth = equal(left, right, mismatch)
    return truth if isinstance(truth, Unknown) else not truth


def ordered(holds: Callable[[Any, Any], bool], left: Any, right: Any, mismatch: Unknown) -> Truth:
    """Numbers by size, text by code point, and events by when they were added."""
    if type(left) is str and type(right) is str:
        return holds(left, right)
    if type(left) is Event and type(right) is Event:
        return holds(left.id, right.id)
    if (a := bounds(left)) and (b := bounds(right)) and (truth := holds(a[0], b[1])) == holds(a[1], b[0]):
        return truth
    return cause(mismatch, left, right)


def member(item: Any, items: Any, mismatch: Unknown, *, closed: bool = False) -> Truth:
    """A scalar is a list of one. In a `closed` list, which the operator wrote, sorts are meant to differ."""
    if type(items) is not list:
        return cause(mismatch, item) if type(items) is dict else equal(item, items, mismatch)
    truths = [equal(item, other, mismatch) for other in items]
    if True in truths:
        return True
    if closed and False in truths and not isinstance(item, Unknown):
        return False
    return next((truth for truth in truths if truth is not False), False)


def bounds(value: Any) -> tuple[float, float] | None:
    if type(value) is int or type(value) is float:
        return value, value
    return (value.low, value.high) if type(value) is Range else None


def between(low: float, high: float, what: Unknown) -> float | Range:
    return low if low == high else Range(what.what, low, high)


def calculate(name: str, left: Any, right: Any, mismatch: Unknown) -> Any:
    a, b = bounds(left), bounds(right)
    if a is None or b is None or (name == "/" and b[0] <= 0 <= b[1]):
        return cause(mismatch, left, right)
    corners = [_ARITHMETIC[name](x, y) for x in a for y in b]
    # An integer past 64 bits becomes a float, so that no rule can grow one without bound.
    corners = [float(corner) if abs(corner) >= 2**63 else corner for corner in corners]
    if any(map(math.isnan, corners)):
        return cause(mismatch, left, right)
    return between(min(corners), max(corners), cause(mismatch, left, right))
