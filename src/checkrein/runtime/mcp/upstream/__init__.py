"""The gateway's connections to servers. A caller sees neither the transport nor the protocol's revision."""

from checkrein.runtime.mcp.jsonrpc import Json
from checkrein.runtime.mcp.upstream.interface import Listener, RequestHandler
from checkrein.runtime.mcp.upstream.server import Upstream, connect

__all__ = ["Json", "Listener", "RequestHandler", "Upstream", "connect"]
