"""The gateway over streamable HTTP. It needs the `server` extra."""

import logging
import socket
from collections.abc import Iterable

from checkrein.core.errors import UsageError
from checkrein.core.extras import needs_extra
from checkrein.runtime.guard import Guard
from checkrein.runtime.oauth import RESOURCE_METADATA
from checkrein.store.tokens import Tokens

with needs_extra("server"):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route

    from checkrein.gateway.mcp.http.callers import Callers, is_loopback
    from checkrein.gateway.mcp.http.endpoint import McpEndpoint

PATH = "/mcp"

log = logging.getLogger("checkrein")


def app(guard: Guard, *, hosts: Iterable[str] = ()) -> Starlette:
    """Serves `/mcp`. `hosts` are the names that clients may use, besides `localhost` and IP addresses."""
    tokens = Tokens(guard.store)
    callers = Callers(guard, tokens)
    endpoint = McpEndpoint(lambda token: guard, tokens, hosts, callers.identify)

    async def describe(request: Request) -> Response:
        metadata = callers.metadata(request.path_params["path"])
        return JSONResponse(metadata) if metadata else Response(status_code=404)

    routes = [Route(PATH, endpoint), Route(RESOURCE_METADATA + "{path:path}", describe)]
    application = Starlette(routes=routes, lifespan=lambda _: endpoint.sessions.tended())
    application.router.redirect_slashes = False  # a redirect would repeat an unchecked Host
    return application


def serve(guard: Guard, host: str = "127.0.0.1", port: int = 8765, *, hosts: Iterable[str] = ()) -> None:
    """Serve until interrupted."""
    application = app(guard, hosts=[host, *hosts])
    listener = listen(host, port)
    if not is_loopback(host):
        log.warning("The gateway listens beyond loopback without TLS, so its tokens travel in the clear.")
    config = uvicorn.Config(
        application, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=3
    )
    with listener:
        uvicorn.Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error}") from None
    # Accepted sockets inherit this. Without it, each reply's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
