"""Quantities as exact whole numbers, so that sums never drift."""

import math
from decimal import Decimal
from fractions import Fraction

from checkrein.core.errors import UsageError
from checkrein.spec.controls import MAX_COUNT, MAX_MONEY

Number = int | float | Decimal

_PARTS = {"calls": 1, "tokens": 1, "failures": 1, "seconds": 10**3, "amount": 10**6, "money": 10**9}


def to_parts(unit: str, value: Number) -> int:
    """A float counts as the decimal that it prints as. What is finer than one part is rounded up."""
    return math.ceil(Fraction(str(value)) * _PARTS[unit])


def from_parts(unit: str, parts: int) -> Decimal:
    return Decimal(parts) / _PARTS[unit]


def checked_money(value: object) -> int:
    if type(value) is bool or not isinstance(value, Number) or not 0 <= _as_float(value) <= MAX_MONEY:
        raise UsageError(f"`money` is a number from 0 to {MAX_MONEY:,}.")
    return to_parts("money", value)


def checked_tokens(name: str, value: object) -> int:
    if type(value) is not int or not 0 <= value <= MAX_COUNT:
        raise UsageError(f"`{name}` is a whole number from 0 to {MAX_COUNT:,}.")
    return value


def _as_float(value: Number) -> int | float:
    """A Decimal that is NaN cannot even be compared."""
    return value if not isinstance(value, Decimal) else float(value) if value.is_finite() else math.nan
