"""A meter is one cap on one unit. Rate limits, blast radius, budgets and the breaker are all meters."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from checkrein.controls.units import from_parts, to_parts
from checkrein.core.caller import Claim
from checkrein.core.decision import Reason, Verdict
from checkrein.spec.controls import UNITS, Allowance, Budget, Per
from checkrein.spec.load import Spec
from checkrein.spec.nodes import KeyPath
from checkrein.store import counters
from checkrein.store.counters import Counter
from checkrein.store.session import Session

Usage = Mapping[str, int]  # parts of each unit

_SLIDING = {"second": 1, "minute": 60, "hour": 3600}
_SLOTS = 60  # of a sliding window; each is one row


class Meter:
    """`every` is a sliding window in seconds, a calendar `day` or `month` in UTC, or None for never."""

    def __init__(
        self, name: str, unit: str, cap: int, per: Per, every: int | str | None, reason: Reason
    ) -> None:
        self.unit, self.cap, self.per, self.reason = unit, cap, per, reason
        self._every = every
        # Without the cap, so that changing it forgets nothing.
        self.id = json.dumps([name, unit, per, every])
        self.is_deadline = unit == "seconds" and per == "run" and every is None

    def counters(self, claim: Claim, now: float) -> list[Counter]:
        expires = self._expiry(now)
        return [Counter(self.id, json.dumps(who), expires, run) for who, run in _holders(self.per, claim)]

    def is_passed(self, session: Session, claim: Claim, more: int, now: float) -> bool:
        if self.is_deadline:
            return to_parts("seconds", now - claim.started) + more > self.cap
        return any(counters.used(session, one, now) + more > self.cap for one in self.counters(claim, now))

    def _expiry(self, now: float) -> float:
        if self._every is None:
            return math.inf
        if isinstance(self._every, int):
            return (math.floor(now * _SLOTS / self._every) + 1 + _SLOTS) * self._every / _SLOTS
        today = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self._every == "day":
            return (today + timedelta(days=1)).timestamp()
        return (today.replace(day=1) + timedelta(days=31)).replace(day=1).timestamp()


def _holders(per: Per, claim: Claim) -> list[tuple[dict[str, object], str | None]]:
    """Who is charged, and the run if it is one. Callers that name no one share a single allowance."""
    if per == "run":
        return [({"run": run}, run) for run in claim.runs]
    if per == "turn":
        return [({"run": claim.runs[-1], "turn": claim.turn}, claim.runs[-1])]
    names = {"all": (), "principal": ("tenant", "principal")}.get(per, (per,))
    return [({name: getattr(claim, name) for name in names}, None)]


def meters_of(spec: Spec, name: str, path: KeyPath, allowance: Allowance) -> list[Meter]:
    """One meter for each unit that `allowance` caps."""
    kind = "budget" if isinstance(allowance, Budget) else "limit"
    verdict = Verdict.ALLOW if isinstance(allowance, Budget) and allowance.soft else Verdict.DENY
    per, every = allowance.holder, allowance.every
    scope = ("" if per == "all" else f" per {per}") + (f" every {every}" if every else "")
    window = every and _SLIDING.get(every, every)
    shadowed = not {name, f"{kind}s"}.isdisjoint(spec.settings.shadow.checks)
    meters = []
    for unit in UNITS:
        if (written := getattr(allowance, unit, None)) is not None:
            cap = to_parts(unit, written)
            reason = Reason(
                verdict,
                f"{kind}.{unit}",
                f"This call would pass a {kind} ({unit}: {from_parts(unit, cap):f}{scope}).",
                f"{'Try again later' if every else 'Do not repeat it'}, or raise it under `{name}`.",
                spec.locate(*path, unit),
            )
            meters.append(Meter(name, unit, cap, per, window, reason.in_shadow() if shadowed else reason))
    return meters


def budget_meters(spec: Spec) -> dict[str, list[Meter]]:
    budgets = spec.settings.budgets.items()
    return {name: meters_of(spec, f"budgets.{name}", ("budgets", name), budget) for name, budget in budgets}


def objections(
    session: Session, meters: Iterable[Meter], claim: Claim, usage: Usage, now: float
) -> list[Reason]:
    """A call that uses none of a unit passes, even where it is all spent. Every call takes some time."""
    usage = {"seconds": 1, **usage}
    used = [meter for meter in meters if usage.get(meter.unit)]
    counters.lock(session, (one for meter in used for one in meter.counters(claim, now)))
    return [meter.reason for meter in used if meter.is_passed(session, claim, usage[meter.unit], now)]


@dataclass(frozen=True, slots=True)
class Charge:
    """What was taken in advance, and from which counters."""

    taken: list[tuple[str, Counter]]
    usage: Usage
    began: float

    @classmethod
    def take(
        cls, session: Session, meters: Iterable[Meter], claim: Claim, usage: Usage, now: float
    ) -> "Charge":
        taken = [
            (meter.unit, counter)
            for meter in meters
            if not meter.is_deadline
            for counter in meter.counters(claim, now)
        ]
        for unit, counter in taken:
            if more := usage.get(unit):
                counters.add(session, counter, more, now)
        return cls(taken, usage, now)

    def settle(self, session: Session, spent: Usage, now: float) -> None:
        """Correct the units in `spent`, in the period that they were taken from, and add the time."""
        spent = {"seconds": to_parts("seconds", round(max(now - self.began, 0), 3)), **spent}
        changes = [
            (counter, more)
            for unit, counter in self.taken
            if unit in spent and (more := spent[unit] - self.usage.get(unit, 0))
        ]
        counters.lock(session, (counter for counter, _ in changes))
        for counter, more in changes:
            counters.add(session, counter, more, now)
