"""Turns the objections of shadowed checks into notes of what they would have done."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from checkrein.core.action import Action
from checkrein.core.decision import Reason, Shadowed
from checkrein.core.errors import SpecError
from checkrein.runtime.history import History
from checkrein.spec.load import Spec
from checkrein.spec.shadow import CHECKS, METERS
from checkrein.spec.spelling import suggest

Step = Callable[[Action, History], Sequence[Reason]]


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

    def gates(self, gates: Iterable[Step]) -> Iterable[Step]:
        """A shadowed objection must not end the decision, or it would hide those after it."""
        return (partial(self._part, gate, False) for gate in gates) if self._codes else gates

    def checks(self, gates: Iterable[Step], checks: Iterable[Step]) -> Iterator[Step]:
        """What `gates` would have said, then the checks."""
        if not self._codes:
            yield from checks
            return
        yield from (partial(self._part, gate, True) for gate in gates)
        yield from (partial(self._whole, check) for check in checks)

    def _whole(self, step: Step, call: Action, history: History) -> Sequence[Reason]:
        return self.apply(step(call, history))

    def _part(self, step: Step, shadowed: bool, call: Action, history: History) -> Sequence[Reason]:
        return [one for one in self._whole(step, call, history) if isinstance(one, Shadowed) is shadowed]
