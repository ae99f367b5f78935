"""Budgets for work that is not a tool call, and what has been used of every budget and limit."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from checkrein.controls.hold import Cost, Hold, usage_of
from checkrein.controls.plan import own_limits, shared_limits
from checkrein.controls.prices import Pricing, Tokens, pricing_of, refuses_unpriced
from checkrein.controls.units import from_parts
from checkrein.core.caller import Claim
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import StoreError, UsageError
from checkrein.spec.controls import Allowance, Budget
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.controls.meters import Charge, Meter, Usage
    from checkrein.store.session import Session


@dataclass(frozen=True, slots=True)
class Balance:
    """One holder's use of one unit of a budget in the current period, with unsettled holds."""

    budget: str
    unit: str
    holder: dict[str, Any]
    used: Decimal
    cap: Decimal


class Cap(NamedTuple):
    """One unit of a budget or a limit. `name` is its key in the spec, or its tool's."""

    name: str
    allowance: Allowance
    meter: "Meter"


class Quote(NamedTuple):
    """The most that one call may use. `reasons` say if its model has no price."""

    usage: "Usage"
    pricing: Pricing | None
    reasons: list[Reason]


class Budgets:
    def __init__(self, spec: Spec, store: Store, clock: Callable[[], float]) -> None:
        self._spec, self._store, self._clock = spec, store, clock

    def quote(self, model: str | None, cost: Cost, url: str | None = None) -> Quote:
        """`url` is where the model is served. Without a budget of money, no price is looked up."""
        if not isinstance(model, str | None):
            raise UsageError("`model` is a name.")
        pricing, reasons = None, []
        if model is not None and any(meter.unit == "money" for meter in self._every_meter):
            pricing = pricing_of(model, self._spec.settings.prices, self._clock(), url)
            reasons = [] if pricing else [self._unpriced()]
        usage = {"calls": 1, **usage_of(cost, pricing)}
        # With no estimate, a call still needs something to be left of each unit that it will use.
        if model is not None and not usage.get("tokens"):
            usage["tokens"] = 1
        if pricing and not usage.get("money") and pricing(Tokens(1, 1)):
            usage["money"] = 1
        return Quote(usage, pricing, reasons)

    def objections(self, session: "Session", claim: Claim, quote: Quote) -> list[Reason]:
        from checkrein.controls.meters import objections

        return quote.reasons + objections(session, self._every_meter, claim, quote.usage, self._clock())

    def take(self, session: "Session", claim: Claim, quote: Quote, decision: Decision) -> Hold:
        from checkrein.controls.meters import Charge

        charge = Charge.take(session, self._every_meter, claim, quote.usage, self._clock())
        return Hold(decision.reasons, quote.pricing, lambda spent: self._settle(charge, spent))

    def balances(
        self, *, only: Callable[[dict[str, Any]], bool] = lambda holder: True, most: int | None = None
    ) -> list[Balance]:
        """Every holder that has used something. A run's own wall time is not stored, and is left out.

        `only` picks holders, and `most` keeps the highest of them for each unit of a budget.
        """
        return [
            one
            for cap in self.caps({})
            if isinstance(cap.allowance, Budget)
            for one in islice(self.use_of(cap, only), most)
        ]

    def caps(self, manifests: Mapping[str, Manifest]) -> list[Cap]:
        """Each unit of every budget and shared limit, and of these tools' own limits."""
        from checkrein.controls.meters import meters_of

        spec, settings = self._spec, self._spec.settings
        caps = [Cap(name, settings.budgets[name], m) for name, meters in self._meters.items() for m in meters]
        limits = [*shared_limits(settings).items()]
        limits += [(name, limit) for name, one in manifests.items() for limit in own_limits(name, one)]
        return caps + [
            Cap(name, limit[-1], meter) for name, limit in limits for meter in meters_of(spec, *limit)
        ]

    def use_of(self, cap: Cap, only: Callable[[dict[str, Any]], bool]) -> Iterator[Balance]:
        """The holders that `only` picks, highest first."""
        from checkrein.store import counters

        meter, unit = cap.meter, cap.meter.unit
        for text, used in self._store.read(
            lambda session: counters.holders(session, meter.id, self._clock())
        ):
            if only(holder := json.loads(text)):
                yield Balance(cap.name, unit, holder, from_parts(unit, used), from_parts(unit, meter.cap))

    @cached_property
    def _meters(self) -> "dict[str, list[Meter]]":
        from checkrein.controls.meters import budget_meters

        return budget_meters(self._spec)

    @cached_property
    def _every_meter(self) -> "list[Meter]":
        return [meter for meters in self._meters.values() for meter in meters]

    def _settle(self, charge: "Charge", spent: "Usage") -> None:
        if charge.taken:
            # The call has happened, so its answer must not be lost. The hold then goes on counting in full.
            with suppress(StoreError):
                self._store.write(lambda session: charge.settle(session, spent, self._clock()))

    def _unpriced(self) -> Reason:
        return Reason(
            Verdict.DENY if refuses_unpriced(self._spec.settings) else Verdict.ALLOW,
            "budget.unpriced_model",
            "The model has no known price.",
            "Add it under `prices` in the spec. A free model has `{input: 0, output: 0}`.",
        )
