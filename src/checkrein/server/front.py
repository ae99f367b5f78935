"""What every request passes before it is routed: the Host and Origin check, the size limit and the meter."""

import time
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from checkrein.gateway.mcp.http.callers import require_ours
from checkrein.gateway.mcp.http.messages import Refused
from checkrein.server.routing import json_refusal
from checkrein.server.service import Service


class Front:
    def __init__(self, app: ASGIApp, service: Service, hosts: Iterable[str]) -> None:
        self._app, self._meter, self._most = app, service.meter, service.limits.body_bytes
        self._hosts = frozenset(map(str.lower, hosts))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, size = time.perf_counter(), 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._require_within(size)
            return message

        async def metered(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "none")
                self._meter.add(route, message["status"], time.perf_counter() - started)
            await send(message)

        headers = Headers(scope=scope)
        try:
            require_ours(headers, self._hosts)
            self._require_within(int(headers.get("content-length", 0)))
        except Refused as refusal:
            await json_refusal(Request(scope), refusal)(scope, receive, metered)
        else:
            await self._app(scope, limited, metered)

    def _require_within(self, size: int) -> None:
        if size > self._most:
            raise Refused(413, f"The body is over {self._most:,} bytes.")
