"""The settings that make a tool need a person even when no check objects."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from checkrein.spec.models import Approvals, Manifest, Risk

_RISKS = (*get_args(Risk), "never")


class Requirement(NamedTuple):
    """With `waiver` as its value, the setting at `path` would not ask."""

    why: str
    path: tuple[str, ...]
    waiver: Any


def requirements(name: str, manifest: Manifest, approvals: Approvals) -> Iterator[Requirement]:
    effect, data_class, risk = manifest.effect, manifest.data_class, manifest.effective_risk
    if manifest.approval == "always":
        yield Requirement("its manifest says so", ("tools", name, "approval"), "auto")
    if effect in approvals.effects:
        effects = [other for other in approvals.effects if other != effect]
        yield Requirement(f"its effect is {effect}", ("approvals", "effects"), effects)
    if data_class in approvals.data_classes:
        classes = [other for other in approvals.data_classes if other != data_class]
        yield Requirement(f"its data class is {data_class}", ("approvals", "data_classes"), classes)
    if _RISKS.index(risk) >= _RISKS.index(approvals.from_risk):
        yield Requirement(f"its risk is {risk}", ("approvals", "from_risk"), _RISKS[_RISKS.index(risk) + 1])
