"""The values that comparisons with constants leave open to a term."""

import math
from dataclasses import dataclass
from typing import Any

from checkrein.policy.syntax import Node
from checkrein.policy.values import SORTS

MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

# A scalar with its sort, since Python takes true for 1.
Scalar = tuple[str, Any]


@dataclass(frozen=True, slots=True)
class Constraint:
    """A bound is a number and a nudge: (5, 1) lies just above 5, and (5, -1) just below."""

    only: frozenset[Scalar] | None = None
    never: frozenset[Scalar] = frozenset()
    low: tuple[float, int] = (-math.inf, 0)
    high: tuple[float, int] = (math.inf, 0)

    def __and__(self, other: "Constraint") -> "Constraint":
        lists = [limit.only for limit in (self, other) if limit.only is not None]
        only = frozenset.intersection(*lists) if lists else None
        return Constraint(
            only, self.never | other.never, max(self.low, other.low), min(self.high, other.high)
        )

    def admits(self, scalar: Scalar) -> bool:
        if scalar in self.never or (self.only is not None and scalar not in self.only):
            return False
        if scalar[0] == "number":
            return self.low <= (scalar[1], 0) <= self.high
        return (self.low, self.high) == (ANY.low, ANY.high)

    def is_empty(self) -> bool:
        if self.only is not None:
            return not any(map(self.admits, self.only))
        return not self.admits(("number", self.low[0])) if self.low == self.high else self.low > self.high

    def covers(self, other: "Constraint") -> bool:
        if other.only is not None:
            return all(self.admits(scalar) for scalar in other.only if other.admits(scalar))
        return (
            self.only is None
            and self.low <= other.low
            and other.high <= self.high
            and not any(map(other.admits, self.never))
        )


ANY = Constraint()


def own_limit(term: Node) -> Constraint:
    """What is known of a term with no condition on it."""
    return Constraint(only=_scalars([term.value])) if term.kind == "const" else ANY


def as_constraint(condition: Node) -> tuple[Node, Constraint] | None:
    """The term that a condition compares with a constant, and what it leaves open."""
    if condition.kind == "not" and len(inner := condition.args[0].args) == 1 and inner[0].name == "in":
        found = as_constraint(inner[0])
        return (found[0], Constraint(never=found[1].only)) if found and found[1].only else None
    if condition.kind != "test" or condition.name not in (*MIRRORED, "in"):
        return None
    name, (term, constant) = condition.name, condition.args
    if constant.kind != "const" and name != "in":
        name, term, constant = MIRRORED[name], constant, term
    value = constant.value
    scalars = _scalars(value if name == "in" and type(value) is list else [value])
    if constant.kind != "const" or scalars is None:
        return None
    if name in ("=", "in", "!="):
        return term, Constraint(never=scalars) if name == "!=" else Constraint(only=scalars)
    if SORTS[type(value)] != "number":
        return None
    bound = (value, {">": 1, "<": -1}.get(name, 0))
    return term, Constraint(low=bound) if name in (">", ">=") else Constraint(high=bound)


def _scalars(values: list[Any]) -> frozenset[Scalar] | None:
    """None for null, containers and mixed sorts, which compare by other laws."""
    sorts = {SORTS[type(value)] for value in values}
    if len(sorts) > 1 or not sorts <= {"text", "number", "boolean"}:
        return None
    return frozenset((SORTS[type(value)], value) for value in values)
