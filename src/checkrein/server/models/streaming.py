"""A reply as server-sent events, kept alive while the model thinks or its text is held back."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from checkrein.model.wire import anthropic, openai_responses
from checkrein.model.wire.items import Json
from checkrein.server.models.refusals import REFUSALS, error_body, failure_of
from checkrein.server.models.relay import Relay

PING_SECONDS = 10.0


class EventStream:
    """An ASGI application. `first` is the batch that has already been taken from `batches`."""

    def __init__(self, relay: Relay, first: list[Json], batches: AsyncGenerator[list[Json], None]) -> None:
        self._relay, self._first, self._batches = relay, first, batches
        self._is_responses = relay.request.format is openai_responses.FORMAT
        self._has_events = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {**self._relay.headers, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        async with aclosing(self._batches), aclosing(self._body(send)) as body:
            response = StreamingResponse(body, headers=headers, media_type="text/event-stream")
            await response(scope, receive, send)

    async def _body(self, send: Send) -> AsyncGenerator[bytes, None]:
        pings = asyncio.create_task(self._keep_alive(send))
        try:
            if self._first:
                yield self._encoded(self._first)
            async for batch in self._batches:
                yield self._encoded(batch)
        except REFUSALS as error:
            yield self._encoded(self._failure(error_body(failure_of(error))))
        finally:
            pings.cancel()

    async def _keep_alive(self, send: Send) -> None:
        with suppress(OSError):  # the client has gone
            while True:
                await asyncio.sleep(PING_SECONDS)
                await send({"type": "http.response.body", "body": self._ping(), "more_body": True})

    def _ping(self) -> bytes:
        if self._relay.request.format is anthropic.FORMAT:
            return self._encoded([{"type": "ping"}])
        if not (self._is_responses and self._relay.reply_id):
            return b": ping\n\n"
        # Codex waits for events, not bytes, and OpenAI's SDK takes none before `response.created`.
        opening = {"type": "response.created", "response": self._response("in_progress")}
        return self._encoded([{"type": "keepalive"} if self._has_events else opening])

    def _failure(self, body: Json) -> list[Json]:
        """OpenAI's SDK raises on `error`, and Codex reads `response.failed`."""
        failed = {"type": "response.failed", "response": self._response("failed") | {"error": body["error"]}}
        return [self._relay.editor.error(body), *([failed] if self._is_responses else [])]

    def _encoded(self, events: list[Json]) -> bytes:
        self._has_events |= bool(events)
        return b"".join(map(self._relay.editor.encode, events))

    def _response(self, status: str) -> Json:
        return {
            "id": self._relay.reply_id,
            "object": "response",
            "status": status,
            "output": [],
        }
