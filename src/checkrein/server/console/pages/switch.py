"""The kill switch. A tenant's admin can stop only that tenant, and cannot lift what an operator set."""

from hashlib import sha256
from typing import Any, NamedTuple

from starlette.responses import Response

from checkrein.controls.switches import Switch, Switches, tenant_mark
from checkrein.server.access import ADMINS, OPERATORS, Refused, name_of, require_all_tenants, sees
from checkrein.server.console.page import page, redirect, render
from checkrein.server.console.pages.tools import seen_tools
from checkrein.server.routing import RequestContext
from checkrein.store.tokens import Token

_PATH = "/console/switch"
_KINDS = ("tool", "agent", "tenant", "everything")
_LONGEST_NAME = 256


class Stopped(NamedTuple):
    kind: str
    name: str
    by: str
    since: float
    key: str
    liftable: bool


@page("GET", _PATH, roles=OPERATORS, summary="Show what is stopped")
def switches(context: RequestContext) -> Response:
    guard, token = context.service.guard, context.token
    tools = seen_tools(guard, token)
    hidden = {("tool", name) for name in guard.tools if name not in tools}
    stopped = [
        _shown(token, one)
        for one in guard.switches.list()
        if (one.kind, one.name) not in hidden and (one.kind != "tenant" or sees(token, one.name))
    ]
    known = {}
    if token.tenant is None:
        tenants = sorted({one.tenant for one in context.service.tokens.all() if one.tenant})
        known = {"tool": [*tools], "agent": [*guard.spec.settings.agents], "tenant": tenants}
    observing = guard.spec.settings.mode == "observe"
    return render(context, "pages/switch.html", stopped=stopped, known=known, observing=observing)


@page("POST", f"{_PATH}/stop", roles=ADMINS, summary="Set a kill switch")
def stop(context: RequestContext) -> Response:
    token, switches = context.token, context.service.guard.switches
    kind, name = context.body.get("kind"), context.body.get("name", "").strip() or token.tenant or ""
    if kind not in _KINDS or len(name) > _LONGEST_NAME:
        raise Refused(422, f"Name a tool, an agent or a tenant in at most {_LONGEST_NAME} characters.")
    if (kind, name) != ("tenant", token.tenant):
        require_all_tenants(token)
    switches.stop(**_target(kind, name), by=_by(token))
    return redirect(_PATH)


@page("POST", f"{_PATH}/resume", roles=ADMINS, summary="Lift a kill switch")
def resume(context: RequestContext) -> Response:
    context.service.store.write(
        lambda _: _lift(context.service.guard.switches, context.token, context.body.get("key")),
        lock="switches",
    )
    return redirect(_PATH)


def _lift(switches: Switches, token: Token, key: str | None) -> None:
    for one in switches.list():
        if _key(one) == key and _may_lift(token, one):
            switches.resume(**_target(one.kind, one.name), by=_by(token))
            return
    raise Refused(404, "This switch has been lifted or set anew, or it is not yours to lift.")


def _shown(token: Token, switch: Switch) -> Stopped:
    named = token.tenant is None or switch.set_by_tenant(token.tenant)
    by = switch.by if named else "the server's operator"
    return Stopped(switch.kind, switch.name, by, switch.since, _key(switch), _may_lift(token, switch))


def _key(switch: Switch) -> str:
    """With its time, so that a stale page cannot lift a switch that was set again since."""
    return sha256(repr(switch).encode()).hexdigest()


def _may_lift(token: Token, switch: Switch) -> bool:
    return token.role in ADMINS and (token.tenant is None or switch.set_by_tenant(token.tenant))


def _by(token: Token) -> str:
    return name_of(token) + ("" if token.tenant is None else tenant_mark(token.tenant))


def _target(kind: str, name: str) -> dict[str, Any]:
    return {kind: True if kind == "everything" else name}


ROUTES = [switches, stop, resume]
