"""One tool's limits, budgets, breaker and idempotency key. Every method runs in the caller's transaction."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from checkrein.controls.idempotency import Keys, Outcome, Review, Taken
from checkrein.controls.meters import Charge, Meter, Usage, budget_meters, meters_of, objections
from checkrein.controls.plan import Plan
from checkrein.controls.units import to_parts
from checkrein.core.action import Action
from checkrein.core.caller import Claim
from checkrein.core.decision import Reason
from checkrein.core.values import select
from checkrein.spec.controls import Breaker
from checkrein.spec.load import Spec
from checkrein.store import counters
from checkrein.store.counters import Counter
from checkrein.store.idempotency import KeyRow
from checkrein.store.session import Session

_DECIMAL = re.compile(r"[0-9]{1,30}(\.[0-9]{1,30})?")
# A withheld result has had its effect, and there is nothing to replay.
_KEY_OUTCOMES: dict[str, Outcome] = {"ok": "ok", "error": "error", "cancelled": "error"}


@dataclass(frozen=True, slots=True)
class Reservation:
    claim: Claim
    charge: Charge
    key: Taken | None

    def encode(self) -> dict[str, Any]:
        """As JSON data, so that another process can settle it."""
        return {
            "claim": asdict(self.claim),
            "taken": [[unit, *counter] for unit, counter in self.charge.taken],
            "usage": {unit: str(parts) for unit, parts in self.charge.usage.items()},  # may pass 64 bits
            "began": self.charge.began,
            "key": self.key and [self.key.was_uncertain, *self.key.row],
        }


class ToolControls:
    def __init__(self, spec: Spec, plan: Plan, clock: Callable[[], float]) -> None:
        name, manifest = plan.name, plan.manifest
        self._clock = clock
        self._meters = [meter for limit in plan.limits for meter in meters_of(spec, *limit)]
        self._meters += [meter for meters in budget_meters(spec).values() for meter in meters]
        # Two of a tool's limits on one unit and period share a counter, which is charged once.
        self._charged = list({meter.id: meter for meter in self._meters}.values())
        self._usage = {"calls": 1, "money": to_parts("money", manifest.cost)}
        summed = manifest.effect != "read" and any(meter.unit == "amount" for meter in self._meters)
        self._amount = manifest.amount if summed else None
        self._breaker = plan.breaker and _breaker_meter(spec, plan, plan.breaker)
        longest_call = (manifest.timeout or 0) * (manifest.retries + 1)
        location = spec.locate("tools", name, "idempotency")
        self._keys = plan.idempotency and Keys(plan.idempotency, longest_call, location)

    def review(self, session: Session, claim: Claim, call: Action) -> Review:
        """Changes nothing. A replay uses nothing up, so no limit stops it."""
        now = self._clock()
        review = self._keys.review(session, claim, call, now) if self._keys else Review([])
        if review.replay is not None:
            return review
        if self._amount and not _amounts(call, self._amount):
            return Review([*review.reasons, _bad_amount(self._amount)])
        review.reasons.extend(objections(session, self._meters, claim, self._usage_of(call), now))
        if self._breaker and self._breaker.is_passed(session, claim, 1, now):
            review.reasons.append(self._breaker.reason)
        return review

    def reserve(self, session: Session, claim: Claim, call: Action, *, key: bool) -> Reservation:
        now = self._clock()
        charge = Charge.take(session, self._charged, claim, self._usage_of(call), now)
        taken = self._keys.take(session, claim, call, now) if self._keys and key else None
        return Reservation(claim, charge, taken)

    @staticmethod
    def decode(kept: dict[str, Any]) -> Reservation:
        claim, key = kept["claim"], kept["key"]
        # JSON has no infinity, so a counter that never expires comes back with null.
        taken = [
            (unit, Counter(meter, holder, expires or math.inf, run))
            for unit, meter, holder, expires, run in kept["taken"]
        ]
        return Reservation(
            Claim(**claim | {"runs": tuple(claim["runs"])}),
            Charge(taken, {unit: int(parts) for unit, parts in kept["usage"].items()}, kept["began"]),
            Taken(KeyRow(*key[1:]), key[0]) if key else None,
        )

    def settle(self, session: Session, reservation: Reservation, outcome: str, result: Any) -> None:
        """`outcome` is the audit log's. A call that failed stays counted, since it may have had its effect first."""
        now, never_ran = self._clock(), outcome == "cancelled"
        if self._keys and reservation.key:
            self._keys.settle(session, reservation.key, _KEY_OUTCOMES.get(outcome, "uncertain"), result, now)
        reservation.charge.settle(
            session, dict.fromkeys(reservation.charge.usage, 0) if never_ran else {}, now
        )
        for counter in (
            self._breaker.counters(reservation.claim, now) if self._breaker and not never_ran else ()
        ):
            if outcome == "ok":
                counters.clear(session, counter)
            else:
                counters.add(session, counter, 1, now)

    def _usage_of(self, call: Action) -> Usage:
        return self._usage | {"amount": sum(_amounts(call, self._amount))} if self._amount else self._usage


def _amounts(call: Action, path: str) -> list[int]:
    """Every amount at `path`, or none at all if one is not a number from zero up."""
    found = [
        item for value in select(call.args, path) for item in (value if type(value) is list else [value])
    ]
    numbers = [Decimal(item) if type(item) is str and _DECIMAL.fullmatch(item) else item for item in found]
    if all(type(number) in (int, float, Decimal) and number >= 0 for number in numbers):
        return [to_parts("amount", number) for number in numbers]
    return []


def _bad_amount(argument: str) -> Reason:
    return Reason.deny(
        "limit.bad_amount",
        f"`{argument}` is capped, and is missing, negative or not a number.",
        suggestion="Pass a number from zero up.",
        argument=argument,
    )


def _breaker_meter(spec: Spec, plan: Plan, breaker: Breaker) -> Meter:
    reason = Reason.deny(
        "breaker.open",
        f"The tool keeps failing, and is paused for up to {breaker.seconds} s.",
        suggestion="Do something else, or try again later.",
        location=spec.locate("tools", plan.name, "breaker")
        if plan.manifest.breaker
        else spec.locate("breaker"),
    )
    reason = reason.in_shadow() if "breaker" in spec.settings.shadow.checks else reason
    return Meter(
        f"tools.{plan.name}.breaker", "failures", breaker.failures, breaker.per, breaker.seconds, reason
    )
