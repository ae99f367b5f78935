"""What is in force for a chat, in words for the model and for the report."""

from collections.abc import Iterator
from typing import get_args

from checkrein.content.wrapping import instruction
from checkrein.core.hooks import Point
from checkrein.engine.context import RunContext
from checkrein.model.answers import AnswerChecks

_PLACEHOLDERS = (
    "A kind and a code in square brackets, as in [KIND_code], stand for a hidden value. "
    "Use it as it is written."
)


def instructions(run: RunContext, answers: AnswerChecks) -> str:
    """It depends on the spec alone, so that it is the same in every request."""
    if run.mode.observes:
        return ""
    hides = "pii" in run.boundary.plan("prompt").categories
    parts = (instruction(run.boundary.settings.wrap), _PLACEHOLDERS * hides, answers.instruction)
    return "\n\n".join(filter(None, parts))


def boundaries(run: RunContext) -> Iterator[str]:
    """Those that can stop or change something. In observe mode, none can."""
    if run.mode.observes:
        return
    settings, plan = run.spec.settings, run.boundary.plan("prompt", untrusted=True)
    active = {
        "manifests": True,
        "confinement": True,
        "flow": settings.flow.tracing != "report" or settings.flow.intent != "report",
        "policy": run.tools.policy is not None,
        "secrets": settings.content.secrets.action != "allow",
        "pii": "pii" in plan.categories,
        "injection": plan.injection not in (None, "log"),
        "budgets": bool(settings.budgets),
    } | {point: run.guard.hooks.active(point) for point in get_args(Point)}
    yield from (name for name, is_active in active.items() if is_active)
