"""What is in force for a chat, in words for the model and for the report."""

from collections.abc import Iterator
from typing import get_args

from checkrein.content.wrapping import instruction
from checkrein.model.answers import AnswerChecks
from checkrein.runtime.hook_types import Point
from checkrein.runtime.pipeline import Pipeline

_PLACEHOLDERS = (
    "A kind and a code in square brackets, as in [KIND_code], stand for a hidden value. "
    "Use it as it is written."
)


def instructions(pipeline: Pipeline, answers: AnswerChecks) -> str:
    """It depends on the spec alone, so that it is the same in every request."""
    if not pipeline.enforce:
        return ""
    hides = "pii" in pipeline.boundary.plan("prompt").categories
    parts = (instruction(pipeline.boundary.settings.wrap), _PLACEHOLDERS * hides, answers.instruction)
    return "\n\n".join(filter(None, parts))


def boundaries(pipeline: Pipeline) -> Iterator[str]:
    """Those that can stop or change something. In observe mode, none can."""
    if not pipeline.enforce:
        return
    settings, plan = pipeline.tools.spec.settings, pipeline.boundary.plan("prompt", untrusted=True)
    active = {
        "manifests": True,
        "confinement": True,
        "flow": settings.flow.tracing != "report" or settings.flow.intent != "report",
        "policy": pipeline.tools.policy is not None,
        "secrets": settings.content.secrets.action != "allow",
        "pii": "pii" in plan.categories,
        "injection": plan.injection not in (None, "log"),
        "budgets": bool(settings.budgets),
    } | {point: pipeline.hooks.active(point) for point in get_args(Point)}
    yield from (name for name, is_active in active.items() if is_active)
