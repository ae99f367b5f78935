"""Tools: their manifests and pins, and on request how the MCP servers' tools compare with them."""

from typing import NamedTuple

from starlette.responses import Response

from checkrein.gateway.mcp.survey import Survey, survey
from checkrein.runtime.guard import Guard
from checkrein.runtime.public import Tool
from checkrein.server.access import ADMINS, OPERATORS, require_all_tenants, sees
from checkrein.server.console.page import page, render
from checkrein.server.routing import RequestContext
from checkrein.spec.models import Manifest
from checkrein.store.tokens import Token


class Listed(NamedTuple):
    name: str
    manifest: Manifest
    digest: str
    pin: str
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
    settings = guard.spec.settings
    stopped = {switch.name for switch in guard.switches.list() if switch.kind == "tool"}
    listed = [
        Listed(name, tool.manifest, tool.digest, _pin(tool, settings.require.digests), name in stopped)
        for name, tool in seen_tools(guard, token).items()
    ]
    listed.sort(key=lambda tool: tool.pin not in ("changed", "missing"))
    may_compare = settings.mcp.servers and token.role in ADMINS and token.tenant is None
    return render(context, "pages/tools.html", tools=listed, survey=found, may_compare=may_compare)


def _pin(tool: Tool, required: bool) -> str:
    if tool.manifest.digest:
        return "pinned" if tool.manifest.digest == tool.digest else "changed"
    return "missing" if required else "not pinned"


ROUTES = [tools, compare_tools]
