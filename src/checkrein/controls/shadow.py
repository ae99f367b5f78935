"""Turns the objections of shadowed checks into notes of what they would have done."""

from collections.abc import Sequence

from checkrein.core.decision import Reason
from checkrein.core.errors import SpecError
from checkrein.spec.load import Spec
from checkrein.spec.shadow import CHECKS, METERS
from checkrein.spec.spelling import suggest


class Shadowing:
    """Limits, budgets, breakers and policy rules are shadowed one by one, where they are compiled."""

    def __init__(self, spec: Spec) -> None:
        names = spec.settings.shadow.checks
        self._codes = frozenset(
            code for name in names if name in CHECKS for code in CHECKS[name].codes.split()
        )
        for index, name in enumerate(names):
            section, _, key = name.partition(".")
            if section in METERS and key and key not in (known := getattr(spec.settings, section)):
                fault = f"`{section}` has no entry `{key}`."
                raise SpecError([spec.problem(("shadow", "checks", index), fault, suggest(key, known))])

    def apply(self, reasons: Sequence[Reason]) -> Sequence[Reason]:
        if not self._codes:
            return reasons
        return [reason.in_shadow() if reason.code in self._codes else reason for reason in reasons]
