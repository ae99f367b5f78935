"""One thing that the doctor found."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from checkrein.spec.doctor import Choice
from checkrein.spec.load import Spec
from checkrein.spec.nodes import KeyPath

Severity = Literal["note", "warning", "error"]
Fault = Literal[
    "pin_mismatch",
    "pin_missing",
    "unseen_tool",
    "missing_secret",
    "no_store",
    "store_unusable",
    "broken_chain",
    "server_drift",
    "unused_acknowledgement",
]

_SEVERITIES = get_args(Severity)
_NAMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class DoctorFinding:
    """`path` is the setting concerned, and `acknowledged` the operator's reason for accepting the finding."""

    code: Choice | Fault
    severity: Severity
    subject: str
    message: str
    suggestion: str
    path: KeyPath = ()
    location: str | None = None
    acknowledged: str | None = None

    def counts_from(self, severity: Severity) -> bool:
        return not self.acknowledged and _SEVERITIES.index(self.severity) >= _SEVERITIES.index(severity)


def settled(findings: Iterable[DoctorFinding], spec: Spec) -> list[DoctorFinding]:
    """The findings with their places and acknowledgements, the gravest first."""
    accepted = spec.settings.doctor.acknowledged
    placed = [
        replace(
            one,
            location=spec.locate(*one.path) if one.path else None,
            acknowledged=accepted.get(one.code, {}).get(one.subject),
        )
        for one in findings
    ]
    return sorted(placed, key=lambda one: (bool(one.acknowledged), -_SEVERITIES.index(one.severity)))


def listed(names: Iterable[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    more = len(quoted) - _NAMES_SHOWN
    return ", ".join(quoted[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
