"""The kill switch. A tenant's admin can stop only that tenant, and cannot lift what an operator set."""

from hashlib import sha256
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode

from pydantic import BaseModel, Field
from starlette.responses import Response

from checkrein.controls.switches import Switch, Switches, tenant_mark
from checkrein.server.access import ADMINS, OPERATORS, Refused, name_of, require_all_tenants, sees
from checkrein.server.console.page import page, redirect, render
from checkrein.server.console.pages.tools import seen_tools
from checkrein.server.routing import RequestContext
from checkrein.store.audit_query import AuditQuery
from checkrein.store.tokens import Token

_PATH = "/console/switch"
_KINDS = ("tool", "agent", "tenant", "everything")
_LONGEST_NAME = 256
_MOST_RECORDS = 20


class Stopped(NamedTuple):
    kind: str
    name: str
    by: str
    since: float
    key: str
    liftable: bool


class Resumed(BaseModel):
    """The switch that was just lifted keeps its `row`, so that a second click cannot reach the next one."""

    row: int | None = Field(None, ge=0)
    kind: Literal["tool", "agent", "tenant", "everything"] = "everything"
    name: str = ""


def _switch_page(context: RequestContext) -> Response:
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
    doubts = guard.switches.doubts(one[:2] for one in stopped) if token.tenant is None else {}
    rows: list[Stopped | Resumed] = [*stopped]
    lifted = context.query
    if lifted and lifted.row is not None and (lifted.kind, lifted.name) not in [one[:2] for one in stopped]:
        rows.insert(min(lifted.row, len(rows)), lifted)
    return render(
        context,
        "pages/switch.html",
        rows=rows,
        stopped=[one[:2] for one in stopped],
        doubts=doubts,
        known=known,
        observing=guard.spec.settings.mode == "observe",
    )


switches = page("GET", _PATH, roles=OPERATORS, summary="Show what is stopped", query=Resumed)(_switch_page)


@page("POST", f"{_PATH}/stop", roles=ADMINS, summary="Set a kill switch", back=_switch_page)
def stop(context: RequestContext) -> Response:
    token, switches = context.token, context.service.guard.switches
    kind, name = context.body.get("kind"), context.body.get("name", "").strip() or token.tenant or ""
    if kind not in _KINDS or len(name) > _LONGEST_NAME:
        raise Refused(422, f"Name a tool, an agent or a tenant in at most {_LONGEST_NAME} characters.")
    if (kind, name) != ("tenant", token.tenant):
        require_all_tenants(token)
    switches.stop(**_target(kind, name), by=_by(token))
    return redirect(_PATH)


@page("POST", f"{_PATH}/resume", roles=ADMINS, summary="Lift a kill switch", back=_switch_page)
def resume(context: RequestContext) -> Response:
    switches, form = context.service.guard.switches, context.body
    lifted = context.service.store.write(
        lambda _: _lift(switches, context.token, form.get("key")), lock="switches"
    )
    if lifted is None:
        raise Refused(404, _why_not_lifted(context, form.get("kind", ""), form.get("name", "")))
    return redirect(
        f"{_PATH}?{urlencode({'row': form.get('row', 0), 'kind': lifted.kind, 'name': lifted.name})}"
    )


def _lift(switches: Switches, token: Token, key: str | None) -> Switch | None:
    for one in switches.list():
        if _key(one) == key and _may_lift(token, one):
            switches.resume(**_target(one.kind, one.name), by=_by(token))
            return one
    return None


def _why_not_lifted(context: RequestContext, kind: str, name: str) -> str:
    service, tenant = context.service, context.token.tenant
    if kind not in _KINDS or (tenant is not None and (kind, name) != ("tenant", tenant)):
        return "This switch has been lifted or set anew, or it is not yours to lift."
    what = f"The {kind} `{name}`" if name else "Everything"
    if any((one.kind, one.name) == (kind, name) for one in service.guard.switches.list()):
        return f"{what} was stopped anew after you opened this page, so it stays stopped."
    wanted = {"type": "switch", "outcome": "resume"} | ({kind: name} if name else {})
    records = service.store.audit.search(AuditQuery(wanted), limit=_MOST_RECORDS).records
    by = next((one.get("by") for one in records if one.get(kind)), None) if tenant is None else None
    return f"{what} has been resumed already{f', by {by}' if by else ''}. Nothing more was changed."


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
