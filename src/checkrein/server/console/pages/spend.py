"""Spend: each budget's holders as bars against its cap."""

import math
from collections import defaultdict
from decimal import Decimal
from typing import Any, NamedTuple

from starlette.responses import Response

from checkrein.controls.budgets import Balance
from checkrein.server.access import OPERATORS
from checkrein.server.console.page import page, render
from checkrein.server.console.text import short_id
from checkrein.server.routing import RequestContext
from checkrein.spec.controls import UNITS, Budget
from checkrein.store import runs

MOST_BARS = 8
_NEARLY_SPENT = 80  # percent
_WIDEST = Decimal(2)  # caps; a soft budget can be passed without end, which would flatten the other bars


class Bar(NamedTuple):
    holder: str
    used: str
    percent: int
    width: float
    tone: str


class Chart(NamedTuple):
    """`cap_at` and the bars' widths are percentages of the chart. `absence` says why it may have no bars."""

    budget: str
    unit: str
    cap: str
    terms: str
    soft: bool
    cap_at: float
    bars: list[Bar]
    more: bool
    absence: str


@page("GET", "/console/spend", roles=OPERATORS, summary="Show spend against budgets")
def spend(context: RequestContext) -> Response:
    tenant, balances = context.token.tenant, defaultdict[tuple[str, str], list[Balance]](list)
    own_runs = (
        set() if tenant is None else context.service.store.read(lambda session: runs.ids_of(session, tenant))
    )

    def is_seen(holder: dict[str, Any]) -> bool:
        return tenant is None or holder.get("tenant") == tenant or holder.get("run") in own_runs

    for one in context.service.guard.budgets.balances(only=is_seen, most=MOST_BARS + 1):
        balances[one.budget, one.unit].append(one)
    charts = [
        _chart(name, budget, unit, balances[name, unit], tenant)
        for name, budget in context.service.guard.spec.settings.budgets.items()
        for unit in UNITS
        if getattr(budget, unit, None) is not None
    ]
    charts.sort(key=lambda chart: -chart.bars[0].percent if chart.bars else 1)
    return render(context, "pages/spend.html", charts=charts)


def _chart(name: str, budget: Budget, unit: str, balances: list[Balance], tenant: str | None) -> Chart:
    """The balances come highest first."""
    cap, shown = Decimal(str(getattr(budget, unit))), balances[:MOST_BARS]
    shares = [one.used / cap if cap else Decimal(one.used > 0) for one in shown]
    span = min(max([Decimal(1), *shares]), _WIDEST)
    bars = []
    for one, share in zip(shown, shares, strict=True):
        percent = math.floor(share * 100)
        tone = "deny" if percent >= 100 else "ask" if percent >= _NEARLY_SPENT else ""
        width = round(float(min(share, span) / span) * 100, 2)
        bars.append(Bar(_holder(one.holder), _figure(unit, one.used), percent, width, tone))
    per = "in all" if budget.holder == "all" else f"per {budget.holder}"
    terms = f"Cap {_figure(unit, cap)} {per}" + (f", every {budget.every}" if budget.every else "")
    cap_at, more = round(100 / float(span), 2), len(balances) > len(shown)
    absence = _absence(budget, unit, tenant)
    return Chart(name, unit, _figure(unit, cap), terms, budget.soft, cap_at, bars, more, absence)


def _absence(budget: Budget, unit: str, tenant: str | None) -> str:
    if unit == "seconds" and budget.holder == "run" and budget.every is None:
        return "This is a deadline for each run, so there is nothing to add up."
    if tenant is not None and budget.holder in ("agent", "all"):
        return "Tenants share this budget, so its use is shown only to a token that has no tenant."
    return "Nothing is counted in this period."


def _holder(holder: dict[str, Any]) -> str:
    if "run" in holder:
        return short_id(holder["run"]) + (f" · turn {holder['turn']}" if "turn" in holder else "")
    names = [name or f"(no {key})" for key, name in holder.items()]
    return " · ".join(names) or "Everyone"


def _figure(unit: str, amount: Decimal) -> str:
    """Money has two decimals, unless that would hide it."""
    if unit == "money" and not 0 < amount < Decimal("0.01"):
        return f"{amount:,.2f}"
    return f"{amount.normalize():,f}"


ROUTES = [spend]
