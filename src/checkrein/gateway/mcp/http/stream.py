"""Carries messages from the gateway's threads to one HTTP response."""

import asyncio
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json

KEEP_ALIVE_SECONDS = 15.0
MAX_WAITING_NOTIFICATIONS = 1000


def json_response(message: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(jsonrpc.encode(message), status, headers, "application/json")


class Stream:
    """One HTTP response, as JSON or server-sent events. `put` and `end` may be called from any thread."""

    def __init__(self) -> None:
        self.answered = False
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[Json | None] = asyncio.Queue()

    def put(self, message: Json | None) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._add, message)

    def end(self) -> None:
        self.put(None)

    async def respond(
        self, scope: Scope, receive: Receive, send: Send, headers: dict[str, str], statuses: dict[int, int]
    ) -> None:
        """Plain JSON if a POST's response comes first, with the status of its error's code; else events."""
        watcher = asyncio.create_task(self._end_on_disconnect(receive))
        try:
            message = await self._next() if scope["method"] == "POST" else {}
            if message and self.answered:
                status = statuses.get(message.get("error", {}).get("code"), 200)
                await json_response(message, status, headers)(scope, receive, send)
            else:
                await self._send_events(message, send, headers)
        finally:
            watcher.cancel()

    async def _send_events(self, message: Json | None, send: Send, headers: dict[str, str]) -> None:
        headers = headers | {"content-type": "text/event-stream", "cache-control": "no-store"}
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 200, "headers": raw})
        while message is not None:
            event = b"event: message\ndata: %b\n\n" % jsonrpc.encode(message) if message else b":\n\n"
            await send({"type": "http.response.body", "body": event, "more_body": True})
            message = None if self.answered else await self._next()
        await send({"type": "http.response.body"})

    def _add(self, message: Json | None) -> None:
        if message is None or "id" in message or self._queue.qsize() < MAX_WAITING_NOTIFICATIONS:
            self._queue.put_nowait(message)

    async def _next(self) -> Json | None:
        """None at the end, and empty when a sign of life is due."""
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                message = await self._queue.get()
        except TimeoutError:
            return {}
        self.answered = message is not None and "method" not in message
        return message

    async def _end_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.end()
