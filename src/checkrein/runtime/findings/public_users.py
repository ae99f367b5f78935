"""Findings about an agent that anyone can prompt: what it can do beyond each user's own records."""

from collections.abc import Iterator
from typing import Literal

from checkrein.engine.tool import Tool
from checkrein.runtime.findings.finding import DoctorFinding, Severity, listed
from checkrein.spec.controls import Limit
from checkrein.spec.models import Manifest, Settings

Concern = Literal["open", "uncapped", "capped_per_run", "other_targets", "private"]

# The severity, what the agent can do, and the fix.
_CONCERNS: dict[Concern, tuple[Severity, str, str]] = {
    "open": ("error", "use {}", "Tie each to the user's own records with `owner`, take it away"),
    "uncapped": (
        "error",
        "spend with {}, with no limit on the total",
        "Add a limit such as `{per: principal, every: day, amount: 100}` to each",
    ),
    "capped_per_run": (
        "warning",
        "spend with {}, up to a limit that each new run renews",
        "Add a limit with `per: principal` to each",
    ),
    "other_targets": (
        "warning",
        "act on the user's own records with {}, which also takes a target that need not be theirs",
        "Check that any value there is harmless, or have a tool with an `owner` return that kind",
    ),
    "private": (
        "warning",
        "read private data with {}",
        "Give each an `owner`, or `private: false` if anyone may read it",
    ),
}
_REACH_THE_MACHINE = {"path", "cwd", "command", "sql"}


def public_findings(agent: str, reach: list[Tool], settings: Settings) -> Iterator[DoctorFinding]:
    concerns = {tool.name: [*_concerns(tool, settings)] for tool in reach}
    for concern, (severity, can, fix) in _CONCERNS.items():
        if names := [name for name, found in concerns.items() if concern in found]:
            yield DoctorFinding(
                "public_privileged",
                severity,
                agent,
                f"Anyone can prompt `{agent}`, and it can {can.format(listed(names))}.",
                f"{fix}, or give the reason under `doctor.acknowledged.public_privileged.{agent}`.",
                ("agents", agent, "users"),
            )


def _concerns(tool: Tool, settings: Settings) -> Iterator[Concern]:
    manifest, others = tool.manifest, tool.unowned_targets
    if not _is_privileged(manifest):
        if manifest.effect == "read" and manifest.private and others != {}:
            yield "private"
    elif others is None or manifest.runs_code or manifest.secret or _REACH_THE_MACHINE & {*others.values()}:
        yield "open"
    else:
        if manifest.effect == "spend":
            holders = {limit.holder for limit in _caps(manifest, settings)}
            if holders <= {"turn", "run"}:
                yield "capped_per_run" if holders else "uncapped"
        if others:
            yield "other_targets"


def _is_privileged(manifest: Manifest) -> bool:
    harmless = manifest.effect in ("read", "write") and manifest.effective_risk == "low"
    return not harmless or manifest.runs_code or bool(manifest.secret)


def _caps(manifest: Manifest, settings: Settings) -> list[Limit]:
    """The enforced limits on what a tool spends. Where it takes an amount, a number of calls bounds nothing."""
    shadowed = settings.shadow.checks
    shared = [
        limit for name, limit in settings.limits.items() if not (limit.server or f"limits.{name}" in shadowed)
    ]
    limits = [] if "limits" in shadowed else [*manifest.each_limit, *shared]
    return [limit for limit in limits if (limit.amount if manifest.amount else limit.calls) is not None]
