"""Posture: whether the server is up and whether it protects, the doctor's findings, and what is in force."""

from starlette.responses import Response

from checkrein.core.errors import StoreError
from checkrein.review.doctor import examine, is_ready, protection, with_chain
from checkrein.runtime.posture import InForce
from checkrein.server.access import ADMINS, OPERATORS, require_all_tenants
from checkrein.server.console.page import page, render
from checkrein.server.console.pages import chain
from checkrein.server.routing import RequestContext
from checkrein.store import Store
from checkrein.store.chain_watch import ChainStatus


@page("GET", "/console/posture", roles=OPERATORS, summary="Show the posture and the doctor's findings")
def posture(context: RequestContext) -> Response:
    if context.token.tenant is not None:  # findings and settings name other tenants, and the server's files
        return render(context, "pages/posture.html", posture=context.service.guard.posture(), findings=None)
    return _render(context, context.service.chain.latest())


@page("POST", "/console/posture", roles=ADMINS, summary="Verify the audit chain now")
def verify_chain_now(context: RequestContext) -> Response:
    require_all_tenants(context.token)
    return _render(context, context.service.chain.verify_now())


def _render(context: RequestContext, checked: ChainStatus) -> Response:
    guard = context.service.guard
    in_force, findings = guard.posture(), with_chain(examine(guard, chain=False), checked.fault)
    sections: dict[str, list[InForce]] = {}
    for setting in in_force.settings:
        sections.setdefault(setting.path[0] if setting.path[1:] else "general", []).append(setting)
    return render(
        context,
        "pages/posture.html",
        posture=in_force,
        findings=findings,
        up=_takes_writes(guard.store),
        protection=protection(findings),
        ready=is_ready(findings),
        chain=chain.status(checked, context.token),
        sections=sections,
    )


def _takes_writes(store: Store) -> bool:
    try:
        store.check_writable()
    except StoreError:
        return False
    return True


ROUTES = [posture, verify_chain_now]
