"""Whose limits and budgets a call draws on."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Claim:
    """`runs` is this run's id, then its parents'. `started` and `turn` are those of the outermost."""

    runs: tuple[str, ...]
    started: float
    turn: int
    agent: str | None
    tenant: str | None
    principal: str | None
    owner: str  # the run whose deletion erases what this one stores
