"""Health, metrics, policies, hooks and the MCP gateway."""

from checkrein.server.ops import hooks, mcp, policies, status
from checkrein.server.routing import Endpoint

ROUTES: list[Endpoint] = [
    *status.ROUTES,
    *policies.ROUTES,
    hooks.answer_hook,
    mcp.relay_mcp,
    mcp.describe_mcp,
]
