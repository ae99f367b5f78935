"""The doctor: what is weak or broken in a guard. It reads the store, creates none, and contacts nothing else."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from checkrein.review.checkup.machine import permissions, sandboxes
from checkrein.review.checkup.models import model_findings
from checkrein.review.checkup.state import broken_chain, read_state
from checkrein.review.checkup.weakenings import weakenings
from checkrein.runtime.findings.finding import DoctorFinding, listed, settled
from checkrein.runtime.findings.startup import static_findings
from checkrein.runtime.guard import Guard
from checkrein.spec.checks import tool_references
from checkrein.spec.models import Settings
from checkrein.store import BrokenChain

__all__ = ["DoctorFinding", "Protection", "examine", "is_ready", "protection", "with_chain"]

Protection = Literal["full", "weakened", "off"]


def examine(guard: Guard, *, models: Collection[str] = (), chain: bool = True) -> list[DoctorFinding]:
    """Every finding, the gravest first. `chain=False` skips the one check whose time grows with the log."""
    settings = guard.spec.settings
    # Before the store is opened, which may correct its files' modes.
    found = [*permissions(guard)]
    state = read_state(guard, chain=chain)
    found += [
        *state.findings,
        *weakenings(guard.spec),
        *static_findings(guard.tools),
        *_unseen_tools(guard),
        *model_findings(settings, [*settings.doctor.models, *models], state.models),
        *sandboxes(guard),
    ]
    return settled([*found, *_unused_acknowledgements(settings, found)], guard.spec)


def is_ready(findings: Iterable[DoctorFinding]) -> bool:
    """Security readiness: no error, unless the spec acknowledges it."""
    return not any(finding.counts_from("error") for finding in findings)


def protection(findings: Iterable[DoctorFinding]) -> Protection:
    """How much of the profile is enforced. A weakening counts though it is acknowledged."""
    codes = {finding.code for finding in findings if finding.severity != "note"}
    return "off" if "observe_mode" in codes else "weakened" if codes & {"weakened", "shadowed"} else "full"


def with_chain(findings: list[DoctorFinding], fault: BrokenChain | None) -> list[DoctorFinding]:
    """The findings of `examine(chain=False)`, with what a separate verification has found."""
    if fault is None:
        return findings
    return [broken_chain(fault), *(one for one in findings if one.code != "broken_chain")]


def _unseen_tools(guard: Guard) -> Iterator[DoctorFinding]:
    settings = guard.spec.settings
    references = tool_references(settings.tools, settings.agents)
    if unseen := {name: path for path, name in references if name not in guard.tools}:
        message = f"The spec names {listed(unseen)} without a manifest, so the findings leave that out."
        fix = "Add the manifests, or run the doctor with --guard if decorators declare them."
        yield DoctorFinding("unseen_tool", "warning", "tools", message, fix, next(iter(unseen.values())))


def _unused_acknowledgements(settings: Settings, found: list[DoctorFinding]) -> Iterator[DoctorFinding]:
    used = {(finding.code, finding.subject) for finding in found}
    for code, subjects in settings.doctor.acknowledged.items():
        for subject in subjects:
            if (code, subject) not in used:
                yield DoctorFinding(
                    "unused_acknowledgement",
                    "note",
                    subject,
                    f"There is no `{code}` finding about `{subject}` to acknowledge.",
                    "Correct the entry, or remove it before it hides a new finding.",
                    ("doctor", "acknowledged", code, subject),
                )
