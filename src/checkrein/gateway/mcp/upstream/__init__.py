"""The gateway's connections to servers. A caller sees neither the transport nor the protocol's revision."""

from checkrein.gateway.mcp.jsonrpc import Json
from checkrein.gateway.mcp.upstream.interface import Listener, RequestHandler
from checkrein.gateway.mcp.upstream.server import Upstream, connect

__all__ = ["Json", "Listener", "RequestHandler", "Upstream", "connect"]
