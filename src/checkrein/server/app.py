"""The server as an ASGI application."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from checkrein.core.errors import UsageError
from checkrein.server import api, console, models, ops
from checkrein.server.chores import chores
from checkrein.server.console.page import unrouted
from checkrein.server.front import Front
from checkrein.server.ops.mcp import lifespan
from checkrein.server.routing import Endpoint, json_reply
from checkrein.server.service import Service


def create_app(service: Service, *, hosts: Iterable[str] = ()) -> Starlette:
    """`hosts` are the names that clients may use, besides `localhost`, IP addresses and `console.url`'s."""
    routes = [*api.ROUTES, *ops.ROUTES, *models.ROUTES, *console.ROUTES]
    if not all(isinstance(route, Endpoint) for route in routes):
        raise UsageError("Every route is made with `endpoint`, which gives it roles and a description.")
    app = Starlette(routes=routes, lifespan=_lifespan, exception_handlers={HTTPException: _unrouted})  # type: ignore[dict-item]
    own = urlsplit(service.guard.spec.settings.console.url or "").hostname
    app.add_middleware(Front, service, [*hosts, own] if own else hosts)
    app.router.redirect_slashes = False  # a redirect would repeat an unchecked Host
    app.state.service = service
    return app


@asynccontextmanager
async def _lifespan(app: Starlette) -> AsyncIterator[None]:
    async with lifespan(app), models.lifespan(app):
        with chores(app.state.service):
            yield


async def _unrouted(request: Request, error: HTTPException) -> Response:
    if request.method == "GET" and request.scope["path"].startswith("/console/"):
        return unrouted(request, error.status_code)
    return json_reply({"error": {"message": error.detail}}, error.status_code, error.headers)
