"""A remote server, over streamable HTTP and through the guarded client.

It has an event loop of its own, because a stream that a thread is reading cannot be closed at once.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing, suppress
from contextvars import Context
from dataclasses import replace
from typing import Any

import httpx2

from checkrein.confine.egress import Egress
from checkrein.confine.http import async_client
from checkrein.core.errors import CheckreinError, Denied
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.login.account import Account
from checkrein.runtime.mcp.login.auth import LoginAuth
from checkrein.runtime.mcp.upstream.events import Events
from checkrein.runtime.mcp.upstream.headers import Headers, is_stateless
from checkrein.runtime.mcp.upstream.interface import Peer, cancellation
from checkrein.runtime.mcp.upstream.session import in_background
from checkrein.spec.mcp import Server

GOODBYE_SECONDS = 2.0
_FAILURES = (httpx2.HTTPError, CheckreinError, RpcError)
_STREAM = "text/event-stream"


class HttpLink:
    def __init__(
        self, peer: Peer, url: str, settings: Server, egress: Callable[[str], Egress], account: Account
    ) -> None:
        self._peer, self._url, self._settings = peer, url, settings
        # The connection serves every call, so it must not take on the `egress` list of the first.
        self._client = async_client(replace(Context().run(egress, "mcp"), own_authorization=True))
        self._client.auth, self._advice = LoginAuth(account), account.advice
        self._client.follow_redirects = False
        self._client.headers.update(settings.headers)
        self._client.timeout = httpx2.Timeout(None, connect=10.0)
        self._headers = Headers()
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._greeting: asyncio.Task[None] | None = None
        self._loop, self._closing, self._lock = asyncio.new_event_loop(), asyncio.Event(), threading.Lock()
        self._open = True
        self._thread = in_background(self._serve)

    def send(self, message: Json) -> None:
        self._soon(self._start, message)

    def abandon(self, request: int) -> None:
        self._soon(self._stop, request)

    def close(self) -> None:
        self._soon(self._closing.set)
        with self._lock:
            self._open = False
        self._thread.join(2 * GOODBYE_SECONDS)

    def _soon(self, work: Callable[..., None], *args: object) -> None:
        with self._lock:
            if self._open:
                self._loop.call_soon_threadsafe(work, *args, context=Context())

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_closed())

    async def _until_closed(self) -> None:
        async with self._client:
            await self._closing.wait()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            if "mcp-session-id" in (headers := self._headers.of_session):
                with suppress(*_FAILURES, TimeoutError):
                    async with (
                        asyncio.timeout(GOODBYE_SECONDS),
                        self._client.stream("DELETE", self._url, headers=headers),
                    ):
                        pass

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _start(self, message: Json) -> None:
        if "method" in message and "id" in message:
            self._requests[message["id"]] = task = self._spawn(self._request(message))
            task.add_done_callback(lambda _: self._requests.pop(message["id"], None))
            return
        task = self._spawn(self._tell(message))
        if message.get("method") == "notifications/initialized":
            self._greeting = task
            self._spawn(self._listen())

    def _stop(self, request: int) -> None:
        """To a stateless server, the end of the stream is the cancellation."""
        if task := self._requests.pop(request, None):
            task.cancel()
            if self._headers.of_session:
                self._start(cancellation(request))

    def _post(self, message: Json) -> Any:
        return self._client.stream(
            "POST", self._url, content=jsonrpc.encode(message), headers=self._headers.of(message)
        )

    def _get(self, events: Events) -> Any:
        resume = {"last-event-id": events.last_id} if events.last_id else {}
        return self._client.stream(
            "GET", self._url, headers={"accept": _STREAM, **self._headers.of_session, **resume}
        )

    async def _tell(self, message: Json) -> None:
        with suppress(*_FAILURES, TimeoutError):
            async with asyncio.timeout(self._settings.timeout), self._post(message):
                pass

    async def _request(self, message: Json) -> None:
        if self._greeting:
            await asyncio.shield(self._greeting)
        events, status = Events(self._settings.max_message_bytes), 0
        try:
            stream = self._post(message)
            while True:
                async with stream as response:
                    status = response.status_code
                    if await self._read(response, events, message):
                        return
                if not response.is_success or not events.last_id or is_stateless(message):
                    break
                await asyncio.sleep(events.retry_seconds)
                stream = self._get(events)
            cause = _unanswered(status, self._advice)
        except _FAILURES as error:
            cause = _cause(error)
        expired = status in (400, 404) and "mcp-session-id" in self._headers.of_session
        if expired or message["method"] == "initialize":
            await asyncio.to_thread(
                self._peer.lose, "has ended the session. Try again." if expired else cause
            )
        else:
            await asyncio.to_thread(self._peer.fail, message["id"], cause)

    async def _listen(self) -> None:
        """The stream on which a server with sessions sends what belongs to no request."""
        if self._greeting:
            await asyncio.shield(self._greeting)
        events, pause = Events(self._settings.max_message_bytes), 0.0
        while True:
            try:
                async with self._get(events) as response:
                    if not response.is_success:
                        return
                    await self._read(response, events, {})
            except RpcError as error:
                await asyncio.to_thread(self._peer.lose, _cause(error))
                return
            except (httpx2.HTTPError, CheckreinError):
                pass
            pause = min(max(events.retry_seconds, pause * 2), 60)
            await asyncio.sleep(pause)

    async def _read(self, response: httpx2.Response, events: Events, request: Json) -> bool:
        """Pass on the response's messages, up to the one that answers `request`, and say whether it came."""
        if not response.is_success and not (is_stateless(request) and response.status_code in (400, 404)):
            return False
        async with aclosing(self._messages(response, events)) as messages:
            async for message in messages:
                answers = "id" in request and "method" not in message and message.get("id") == request["id"]
                if not (answers or response.is_success):
                    return False
                if answers and isinstance(result := message.get("result"), dict):
                    self._headers.learn(request["method"], result, response.headers.get("mcp-session-id"))
                await asyncio.to_thread(self._peer.receive, message, request.get("id"))
                if answers:
                    return True
        return False

    async def _messages(self, response: httpx2.Response, events: Events) -> AsyncGenerator[Json, None]:
        limit = self._settings.max_message_bytes
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind == _STREAM:
            events.restart()
            async for chunk in response.aiter_bytes():
                for data in events.feed(chunk):
                    if data:
                        yield jsonrpc.decode(data, limit)
        elif kind == "application/json":
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > limit:
                    raise jsonrpc.too_large(limit)
            yield jsonrpc.decode(bytes(body), limit)


def _unanswered(status: int, advice: str) -> str:
    if status in (401, 403):
        return f"answered with HTTP status {status}. {advice} Or name its secret under `network.credentials`."
    if 300 <= status < 400:
        return "answered with a redirect, which is not followed. Give its final address as `url`."
    return "ended its response without an answer." if status < 300 else f"answered with HTTP status {status}."


def _cause(error: Exception) -> str:
    """An HTTP library's own message may quote the URL or what the server sent."""
    if isinstance(error, RpcError):
        return f"sent something that is not a valid message. {error.message}"
    if isinstance(error, Denied):
        reason = error.decision.objections[0]
        return f"is outside the network rules. {reason.message} {reason.suggestion}"
    if isinstance(error, CheckreinError):
        return f"could not be used. {error}"
    return f"could not be reached, or broke the connection ({type(error).__name__})."
