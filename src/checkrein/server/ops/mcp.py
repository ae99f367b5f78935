"""The MCP gateway, behind the server's tokens, limits and bound policies."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.types import ASGIApp

from checkrein.gateway.mcp.http.endpoint import McpEndpoint
from checkrein.server.access import AGENTS, Refused
from checkrein.server.routing import RequestContext, endpoint
from checkrein.server.service import Service
from checkrein.spec.load import MODEL, require_reach


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    service: Service = app.state.service
    app.state.mcp = McpEndpoint(lambda token: service.guard_for(token, token.run), service.tokens)
    async with app.state.mcp.sessions.tended():
        yield


@endpoint("POST GET DELETE", "/v1/mcp", roles=AGENTS, summary="The MCP gateway, over streamable HTTP")
def relay_mcp(context: RequestContext) -> ASGIApp:
    gateway: McpEndpoint = context.request.app.state.mcp
    token = context.token
    guard = context.service.guard_for(token, token.run)
    # After a reload or a new binding, the client must start a session under the guard that is now in force.
    gateway.sessions.close(lambda session: session.token.id == token.id and session.guard is not guard)
    if not guard.spec.settings.mcp.servers:
        raise Refused(404, "The spec has no `mcp.servers`.")
    require_reach(guard.spec, "The MCP gateway", MODEL)
    return partial(gateway.serve, token)
