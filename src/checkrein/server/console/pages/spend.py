"""Spend: the holders of each budget and limit, as bars against its cap."""

import math
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from pydantic import BaseModel, Field
from starlette.responses import Response

from checkrein.controls.budgets import Balance, Cap
from checkrein.controls.units import from_parts
from checkrein.server.access import OPERATORS
from checkrein.server.console.page import page, render
from checkrein.server.console.pages.tools import seen_tools
from checkrein.server.routing import RequestContext
from checkrein.spec.controls import Budget, SharedLimit
from checkrein.store import runs
from checkrein.store.record import short_run_id

FEWEST_BARS = 8
PAGE_BARS = 50
_NEARLY_SPENT = 80  # percent
_WIDEST = Decimal(2)  # caps; a soft budget can be passed without end, which would flatten the other bars


class Choice(BaseModel):
    """One chart, by its `key`, to page through."""

    cap: str | None = None
    page: int = Field(1, ge=1, le=10**6)


class Bar(NamedTuple):
    holder: str
    used: str
    percent: int
    width: float
    tone: str


class Chart(NamedTuple):
    """`cap_at` and the bars' widths are percentages of the chart. `absence` says why it may have no bars."""

    key: str
    name: str
    kind: str
    unit: str
    cap: str
    terms: str
    soft: bool
    cap_at: float
    bars: list[Bar]
    more: bool
    absence: str


@page("GET", "/console/spend", roles=OPERATORS, summary="Show spend against budgets and limits", query=Choice)
def spend(context: RequestContext) -> Response:
    guard, tenant, asked = context.service.guard, context.token.tenant, context.query
    own_runs = (
        set() if tenant is None else context.service.store.read(lambda session: runs.ids_of(session, tenant))
    )

    def is_seen(holder: dict[str, Any]) -> bool:
        return tenant is None or holder.get("tenant") == tenant or holder.get("run") in own_runs

    caps = guard.budgets.caps({name: one.manifest for name, one in seen_tools(guard, context.token).items()})
    chosen = [cap for cap in caps if _key(cap) == asked.cap][:1]
    skipped = (asked.page - 1) * PAGE_BARS if chosen else 0
    charts = []
    for cap in chosen or caps:
        balances = [*islice(guard.budgets.use_of(cap, is_seen), skipped, skipped + PAGE_BARS + 1)]
        most = PAGE_BARS if chosen else min(max(_nearly_spent(balances), FEWEST_BARS), PAGE_BARS)
        # Many tools have a limit on their calls, and an empty chart for each would bury the rest.
        if balances or chosen or cap.meter.unit != "calls" or isinstance(cap.allowance, Budget):
            charts.append(_chart(cap, balances[:most], len(balances) > most, tenant))
    charts.sort(key=lambda chart: -chart.bars[0].percent if chart.bars else 1)
    is_lost = asked.cap is not None and not chosen
    return render(
        context, "pages/spend.html", charts=charts, page=asked.page if chosen else None, is_lost=is_lost
    )


def _key(cap: Cap) -> str:
    allowance, meter = cap.allowance, cap.meter
    return f"{_kind(cap)}/{cap.name}/{meter.unit}/{meter.cap}/{allowance.holder}/{allowance.every or 'ever'}"


def _kind(cap: Cap) -> str:
    if isinstance(cap.allowance, Budget):
        return "budget"
    return "shared limit" if isinstance(cap.allowance, SharedLimit) else "tool limit"


def _share(balance: Balance) -> Decimal:
    return balance.used / balance.cap if balance.cap else Decimal(balance.used > 0)


def _nearly_spent(balances: Iterable[Balance]) -> int:
    return sum(_share(one) * 100 >= _NEARLY_SPENT for one in balances)


def _chart(cap: Cap, shown: list[Balance], more: bool, tenant: str | None) -> Chart:
    """The balances come highest first."""
    allowance, unit, shares = cap.allowance, cap.meter.unit, [*map(_share, shown)]
    span = min(max([Decimal(1), *shares]), _WIDEST)
    bars = []
    for one, share in zip(shown, shares, strict=True):
        percent = math.floor(share * 100)
        tone = "deny" if percent >= 100 else "ask" if percent >= _NEARLY_SPENT else ""
        width = round(float(min(share, span) / span) * 100, 2)
        bars.append(Bar(_holder(one.holder), _figure(unit, one.used), percent, width, tone))
    most = _figure(unit, from_parts(unit, cap.meter.cap))
    per = "in all" if allowance.holder == "all" else f"per {allowance.holder}"
    return Chart(
        key=_key(cap),
        name=cap.name,
        kind=_kind(cap),
        unit=unit,
        cap=most,
        terms=f"Cap {most} {per}" + (f", every {allowance.every}" if allowance.every else ""),
        soft=isinstance(allowance, Budget) and allowance.soft,
        cap_at=round(100 / float(span), 2),
        bars=bars,
        more=more,
        absence=_absence(cap, tenant),
    )


def _absence(cap: Cap, tenant: str | None) -> str:
    if cap.meter.is_deadline:
        return "This is a deadline for each run, so there is nothing to add up."
    if tenant is not None and cap.allowance.holder in ("agent", "all"):
        return "Tenants share this cap, so its use is shown only to a token that has no tenant."
    return "Nothing is counted in this period."


def _holder(holder: dict[str, Any]) -> str:
    if "run" in holder:
        return short_run_id(holder["run"]) + (f" · turn {holder['turn']}" if "turn" in holder else "")
    names = [name or f"(no {key})" for key, name in holder.items()]
    return " · ".join(names) or "Everyone"


def _figure(unit: str, amount: Decimal) -> str:
    """Money has two decimals, unless that would hide it."""
    if unit == "money" and not 0 < amount < Decimal("0.01"):
        return f"{amount:,.2f}"
    return f"{amount.normalize():,f}"


ROUTES = [spend]
