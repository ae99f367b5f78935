"""Posture: what is in force, and the doctor's findings."""

from starlette.responses import Response

from checkrein.review.checkup.state import broken_chain
from checkrein.review.doctor import examine, is_ready
from checkrein.runtime.posture import InForce
from checkrein.server.access import OPERATORS
from checkrein.server.console.page import page, render
from checkrein.server.console.pages.chain import last_check
from checkrein.server.routing import RequestContext
from checkrein.store import BrokenChain


@page("GET", "/console/posture", roles=OPERATORS, summary="Show the posture and the doctor's findings")
def posture(context: RequestContext) -> Response:
    guard = context.service.guard
    in_force = guard.posture()
    if context.token.tenant is not None:  # findings and settings name other tenants, and the server's files
        return render(context, "pages/posture.html", posture=in_force, findings=None)
    findings, checked = examine(guard, chain=False), last_check(context.service)
    if checked and isinstance(checked.result, BrokenChain):
        findings = [broken_chain(checked.result), *(one for one in findings if one.code != "broken_chain")]
    sections: dict[str, list[InForce]] = {}
    for setting in in_force.settings:
        sections.setdefault(setting.path[0] if setting.path[1:] else "general", []).append(setting)
    return render(
        context,
        "pages/posture.html",
        posture=in_force,
        findings=findings,
        ready=is_ready(findings),
        chain_checked=checked is not None,
        sections=sections,
    )


ROUTES = [posture]
