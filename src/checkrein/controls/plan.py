"""Works out at load which controls apply to a tool. It needs no store."""

from typing import NamedTuple

from checkrein.spec.controls import Breaker, Idempotency, Limit
from checkrein.spec.models import Manifest, Settings
from checkrein.spec.nodes import KeyPath

NamedLimit = tuple[str, KeyPath, Limit]  # with its counters' name, and its place in the spec


class Plan(NamedTuple):
    name: str
    manifest: Manifest
    limits: list[NamedLimit]
    idempotency: Idempotency | None
    breaker: Breaker | None


def own_limits(name: str, manifest: Manifest) -> list[NamedLimit]:
    return [
        (f"tools.{name}.limits", ("tools", name, "limits", index), limit)
        for index, limit in enumerate(manifest.each_limit)
    ]


def shared_limits(settings: Settings) -> dict[str, NamedLimit]:
    return {key: (f"limits.{key}", ("limits", key), limit) for key, limit in settings.limits.items()}


def plan_for(settings: Settings, name: str, manifest: Manifest) -> Plan | None:
    """None if nothing applies."""
    moves_amounts = manifest.amount is not None and manifest.effect != "read"
    shared = shared_limits(settings)
    limits = own_limits(name, manifest) + [
        shared[key]
        for key, limit in settings.limits.items()
        if (limit.server is None or name.startswith(f"{limit.server}__"))
        and (limit.calls is not None or moves_amounts)
    ]
    budgeted = any(
        budget.calls is not None or budget.seconds is not None or (manifest.cost and budget.money is not None)
        for budget in settings.budgets.values()
    )
    plan = Plan(
        name, manifest, limits, settings.idempotency_of(manifest), manifest.breaker or settings.breaker
    )
    return plan if limits or budgeted or plan.idempotency or plan.breaker else None
