"""Keeps a run to its principal's records."""

from collections.abc import Sequence

from checkrein.core.action import Action
from checkrein.core.decision import Reason, Verdict
from checkrein.engine.state import RunState
from checkrein.flow.owners import OwnRecords, names_only
from checkrein.spec.load import Spec
from checkrein.spec.models import Owner


class OwnerCheck:
    """What one tool's `owner` says of its calls and results."""

    def __init__(self, name: str, owner: Owner, spec: Spec) -> None:
        self._argument, location = owner.argument, spec.locate("tools", name, "owner")
        sign = "nothing" if owner.field == "." else f"no `{owner.field}`"
        self._nobody = Reason.deny(
            "owner.no_principal",
            f"The records of `{name}` have owners, and the run acts for nobody.",
            suggestion="Pass `principal=` to `guard.run`.",
            location=location,
        )
        self._another = Reason.deny(
            "owner.other_principal",
            f"`{owner.argument}` must name the user whom this run acts for, and nobody else.",
            suggestion="Use the signed-in user's own id.",
            location=location,
        )
        self._refused = Reason.deny(
            "owner.other_record",
            f"The result of `{name}` is withheld: {sign} in it shows that it is this user's.",
            suggestion="Ask only for the user's own records.",
            location=location,
        )
        self._trimmed = Reason(
            Verdict.ALLOW,
            "owner.records_left_out",
            f"Records whose `{owner.field}` is not this user were left out of the result of `{name}`.",
            suggestion="Have the tool return only the user's own records.",
            location=location,
        )

    def __call__(self, call: Action, state: RunState) -> Sequence[Reason]:
        if not (principal := state.caller.principal):
            return (self._nobody,)
        is_another = self._argument and not names_only(call.args, self._argument, principal)
        return (self._another,) if is_another else ()

    def reason(self, own: OwnRecords) -> Reason:
        return self._refused if own.is_refused else self._trimmed
