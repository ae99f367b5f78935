"""The findings that start-up looks for, and what it does with them."""

import logging
from collections.abc import Iterator

from checkrein.core.errors import SpecError
from checkrein.engine.tool import Tools
from checkrein.parse.text import visible
from checkrein.runtime.findings.agents import agent_findings
from checkrein.runtime.findings.finding import DoctorFinding, settled
from checkrein.runtime.findings.grants import wildcard_grants
from checkrein.runtime.findings.manifests import floating_servers, missing_targets, pins

_LOGGED = 10

log = logging.getLogger("checkrein.doctor")


def static_findings(tools: Tools) -> Iterator[DoctorFinding]:
    for check in (pins, floating_servers, missing_targets, wildcard_grants, agent_findings):
        yield from check(tools)


def check_at_startup(tools: Tools, told: set[tuple[str, str]]) -> None:
    """Raise SpecError, or log what is not in `told` yet and add it."""
    spec, settings = tools.spec, tools.spec.settings
    due = [
        one for one in settled(static_findings(tools), spec) if one.counts_from(settings.doctor.from_severity)
    ]
    if due and settings.doctor.startup == "fail" and settings.mode == "enforce":
        raise SpecError(spec.problem(one.path, f"{one.message} [{one.code}]", one.suggestion) for one in due)
    new = [one for one in due if (one.code, one.subject) not in told]
    told.update((one.code, one.subject) for one in new)
    for one in new[:_LOGGED]:
        tags = ", ".join(filter(None, (one.code, one.location)))
        log.warning("%s", visible(f"Checkrein: {one.message} {one.suggestion} [{tags}]"))
    if new[_LOGGED:]:
        log.warning("Checkrein: `checkrein doctor` lists %d more findings.", len(new) - _LOGGED)
