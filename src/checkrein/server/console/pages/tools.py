"""Tools: their manifests and pins, and where the MCP servers were last seen to differ from them."""

from typing import NamedTuple

from starlette.responses import Response

from checkrein.gateway.mcp.survey import Survey, survey
from checkrein.runtime.findings.manifests import pins
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp.drift import Drift, current_drift
from checkrein.runtime.public import Tool
from checkrein.server.access import ADMINS, OPERATORS, require_all_tenants, sees
from checkrein.server.console.page import page, render
from checkrein.server.routing import RequestContext
from checkrein.spec.models import Manifest
from checkrein.store.tokens import Token


class Pin(NamedTuple):
    label: str
    tone: str


class Listed(NamedTuple):
    name: str
    manifest: Manifest
    digest: str
    pin: Pin
    stopped: bool


@page("GET", "/console/tools", roles=OPERATORS, summary="Show the tools and their pins")
def tools(context: RequestContext) -> Response:
    return _render(context, None)


@page("POST", "/console/tools", roles=ADMINS, summary="Compare the MCP servers' tools with their pins")
def compare_tools(context: RequestContext) -> Response:
    require_all_tenants(context.token)
    return _render(context, survey(context.service.guard))


def seen_tools(guard: Guard, token: Token) -> dict[str, Tool]:
    """A tool that is kept for other tenants is not shown."""
    return {
        name: tool
        for name, tool in sorted(guard.tools.items())
        if token.tenant is None
        or tool.manifest.tenants is None
        or any(sees(token, tenant) for tenant in tool.manifest.tenants)
    }


def _render(context: RequestContext, found: Survey | None) -> Response:
    guard, token = context.service.guard, context.token
    stopped = {switch.name for switch in guard.switches.list() if switch.kind == "tool"}
    drift = current_drift(guard)
    by_name = {one.tool or one.server: one for one in drift}
    listed = [
        Listed(name, tool.manifest, tool.digest, _pin(guard, tool, by_name), name in stopped)
        for name, tool in seen_tools(guard, token).items()
    ]
    listed.sort(key=lambda tool: (tool.pin.tone != "deny", tool.pin.tone != "ask"))
    steps: list[tuple[Pin, str, str, float | None]] = []
    if token.tenant is None:
        faults = (one for one in pins(guard.tools) if one.severity == "error")
        steps += [
            (_pin(guard, guard.tools[one.subject], {}), one.message, one.suggestion, None) for one in faults
        ]
        steps += [(_drifted(guard, one), one.message, one.next_step, one.since) for one in drift]
    may_compare = guard.spec.settings.mcp.servers and token.role in ADMINS and token.tenant is None
    return render(
        context, "pages/tools.html", tools=listed, steps=steps, survey=found, may_compare=may_compare
    )


def _pin(guard: Guard, tool: Tool, drift: dict[str, Drift]) -> Pin:
    pinned = tool.manifest.digest
    if pinned != tool.digest and (pinned or guard.spec.settings.require.digests):
        return _blocked(guard, "edited" if pinned else "not pinned")
    if tool.name in drift:
        return _drifted(guard, drift[tool.name])
    if not pinned:
        return Pin("not pinned", "")
    server, separator, _ = tool.name.partition("__")
    return Pin("pinned, not compared", "ask") if separator and server in drift else Pin("pinned", "allow")


def _drifted(guard: Guard, drift: Drift) -> Pin:
    return _blocked(guard, drift.kind) if drift.blocks else Pin(drift.kind, "ask")


def _blocked(guard: Guard, why: str) -> Pin:
    return Pin(f"{why}, {'not blocked' if guard.mode.observes else 'blocked'}", "deny")


ROUTES = [tools, compare_tools]
