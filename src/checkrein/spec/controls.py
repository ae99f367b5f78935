"""How often, how much and how many times: limits, budgets, idempotency and the breaker."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field

from checkrein.spec.section import Section, Text, Tighter

# Counters are 64-bit integers, of billionths for money and of millionths for amounts.
MAX_MONEY = 10**9
MAX_COUNT = 10**12

UNITS = ("calls", "amount", "money", "tokens", "seconds")

Per = Literal["turn", "run", "principal", "agent", "tenant", "all"]
Every = Literal["second", "minute", "hour", "day", "month"]
Money = Annotated[float, Field(ge=0, le=MAX_MONEY, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Quantity = Annotated[float, Field(ge=0, le=MAX_COUNT, allow_inf_nan=False)]


class Allowance(Section):
    """What limits and budgets share.

    `per` says who has an allowance of their own, and `every` how often it is renewed.
    """

    per: Annotated[Per | None, Tighter.NEITHER] = None
    every: Annotated[Every | None, Tighter.HIGHER] = None
    calls: Annotated[Count | None, Tighter.LOWER] = None

    @property
    def holder(self) -> Per:
        return self.per or ("all" if self.every else "run")


A = TypeVar("A", bound=Allowance)


def caps_something(allowance: A) -> A:
    units = [unit for unit in UNITS if unit in type(allowance).model_fields]
    if allowance.model_fields_set.isdisjoint(units):
        raise ValueError("Nothing is capped.", f"Set one of: {', '.join(units)}.")
    return allowance


class Limit(Allowance):
    """A cap on one tool's calls, and on the sum of their `amount`."""

    amount: Annotated[Quantity | None, Tighter.LOWER] = None


class SharedLimit(Limit):
    """A cap on one server's tools together, or on all tools."""

    server: Annotated[Text | None, Tighter.NEITHER] = None


class Budget(Allowance):
    """What tools and models may use up together. A soft budget only reports."""

    money: Annotated[Money | None, Tighter.LOWER] = None
    tokens: Annotated[Count | None, Tighter.LOWER] = None
    seconds: Annotated[Quantity | None, Tighter.LOWER] = None
    soft: Annotated[bool, Tighter.LOWER] = False


class Price(Section):
    """Money for a million tokens. Those of a kind with no price of its own are plain input or output."""

    input: Annotated[Money, Tighter.HIGHER]
    output: Annotated[Money, Tighter.HIGHER]
    cache_read: Annotated[Money | None, Tighter.NEITHER] = None
    cache_write: Annotated[Money | None, Tighter.NEITHER] = None
    cache_write_1h: Annotated[Money | None, Tighter.NEITHER] = None
    reasoning: Annotated[Money | None, Tighter.NEITHER] = None


class Idempotency(Section):
    """What makes two calls the same, and what becomes of the second."""

    key: Annotated[Annotated[list[Text], Field(min_length=1)] | None, Tighter.FEWER] = None
    scope: Annotated[Literal["run", "principal", "tenant"], Tighter.HIGHER] = "run"
    duplicate: Annotated[Literal["replay", "deny"], Tighter.HIGHER] = "deny"
    expire_seconds: Annotated[int, Field(ge=1, le=366 * 86400), Tighter.HIGHER] = 86400
    running_seconds: Annotated[int, Field(ge=1, le=366 * 86400), Tighter.HIGHER] = 300


class Breaker(Section):
    """Refuses a tool that has failed this many times in a row within `seconds`."""

    failures: Annotated[int, Field(ge=1, le=1_000_000), Tighter.LOWER] = 5
    seconds: Annotated[int, Field(ge=1, le=86400), Tighter.HIGHER] = 60
    per: Annotated[Per, Tighter.NEITHER] = "run"
