"""The MCP gateway, behind the server's tokens, limits and bound policies."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache, partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.types import ASGIApp

from checkrein.gateway.mcp.http.callers import Callers, bearer
from checkrein.gateway.mcp.http.endpoint import McpEndpoint
from checkrein.runtime.mcp.jsonrpc import Json
from checkrein.runtime.oauth import RESOURCE_METADATA
from checkrein.server.access import AGENTS, Refused
from checkrein.server.routing import PUBLIC, RequestContext, endpoint
from checkrein.server.service import Service
from checkrein.spec.load import MODEL, require_reach
from checkrein.store.tokens import Token


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    service: Service = app.state.service
    app.state.mcp = McpEndpoint(lambda token: service.guard_for(token, token.run), service.tokens)
    # A reload brings another guard, and with it another `mcp.identity`.
    app.state.mcp_callers = lru_cache(1)(partial(Callers, tokens=service.tokens))
    async with app.state.mcp.sessions.tended():
        yield


def _callers(request: Request) -> Callers:
    callers: Callers = request.app.state.mcp_callers(request.app.state.service.guard)
    return callers


def _identify(service: Service, request: Request) -> Token:
    return _callers(request).identify(bearer(request.headers))


@endpoint(
    "GET", RESOURCE_METADATA + "{path:path}", roles=PUBLIC, summary="Who issues tokens for the MCP gateway"
)
def describe_mcp(context: RequestContext) -> Json:
    if metadata := _callers(context.request).metadata(context.path["path"]):
        return metadata
    raise Refused(404, "No such metadata is published.")


@endpoint(
    "POST GET DELETE",
    "/v1/mcp",
    roles=AGENTS,
    summary="The MCP gateway, over streamable HTTP",
    identify=_identify,
)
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
