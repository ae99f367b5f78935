"""How a tool's results are screened, and what the findings mean for a run."""

from dataclasses import replace
from functools import partial

from checkrein.content.boundary import Boundary, Plan, Processed
from checkrein.content.cleaning import clean
from checkrein.content.injection import SENSITIVITY_OF
from checkrein.core.finding import REQUEST
from checkrein.core.graph import INJECTION
from checkrein.spec.models import Manifest


def result_plan(boundary: Boundary, manifest: Manifest, *, untrusted: bool, unattended: bool) -> Plan:
    plan, settings = boundary.plan("result", untrusted=untrusted), boundary.settings.injection
    if manifest.category and not settings.sensitivity:
        plan = replace(plan, sensitivity=SENSITIVITY_OF[manifest.category])
    if manifest.clean_result:
        plan = replace(plan, rewrite=(partial(clean, how=manifest.clean_result), *plan.rewrite))
    # Nobody could approve what follows a warning, so the agent is spared the field and carries on.
    return (
        replace(plan, injection="record")
        if unattended and plan.injection in ("warn", "redact", "block")
        else plan
    )


def labels_for(done: Processed, plan: Plan, *, released: bool) -> set[str]:
    """What a text's findings add to its event. Unless `released`, the model may have seen it untreated."""
    seen = plan.injection in ("warn", "redact") or (not released and plan.injection != "log")
    if done.injected and seen:
        return done.exposed | {INJECTION}
    requested = plan.injection != "log" and any(finding.kind == REQUEST for finding in done.findings)
    return done.exposed | {REQUEST} if requested else done.exposed


def quarantine_seconds(boundary: Boundary, done: Processed | None) -> int | None:
    return boundary.settings.injection.quarantine_seconds if done and done.injected else None
