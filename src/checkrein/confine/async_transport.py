"""The async transport. Whatever waits (a busy store, the vault, the resolver) runs in a thread."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Iterable
from typing import Any, TypeVar

import anyio
import httpcore2
import httpx2
from anyio.lowlevel import checkpoint
from anyio.to_thread import run_sync

from checkrein.confine.egress import Egress
from checkrein.confine.exchange import Exchange, current
from checkrein.confine.intake import Intake
from checkrein.confine.transport import POOL
from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError

T = TypeVar("T")


class AsyncTransport(httpx2.AsyncHTTPTransport):
    def __init__(self, egress: Egress | None, context: ssl.SSLContext) -> None:
        """Without an `egress`, it only sends exchanges that others have made."""
        self._pool = httpcore2.AsyncConnectionPool(ssl_context=context, network_backend=_Backend(), **POOL)
        self._egress = egress

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._egress is None:
            raise UsageError("This transport only sends exchanges.")
        return await self.send(await run_sync(Exchange, self._egress, request))

    async def send(self, exchange: Exchange) -> httpx2.Response:
        """Runs under one spec may share the connections, each making its own exchanges."""
        token = current.set(exchange)
        try:
            response = await _in_time(exchange, super().handle_async_request(exchange.outgoing))
        finally:
            current.reset(token)
        intake = Intake(exchange, response)
        response.stream = _Body(exchange, intake, response.stream)
        try:
            for reason in intake.start():
                await run_sync(exchange.stop, reason)
        except BaseException:
            await response.aclose()
            raise
        return response


async def _in_time(exchange: Exchange, step: Awaitable[T]) -> T:
    try:
        with anyio.move_on_after(exchange.time_left(None)):
            return await step
    except httpx2.TimeoutException:
        if not (exchange.overdue and not exchange.egress.mode.observes):
            raise
    raise await run_sync(exchange.egress.refuse, exchange.method, exchange.href, exchange.too_slow())


class _Body(httpx2.AsyncByteStream):
    def __init__(self, exchange: Exchange, intake: Intake, stream: Any) -> None:
        self._exchange, self._intake, self._stream = exchange, intake, stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        while (chunk := await _in_time(self._exchange, anext(chunks, None))) is not None:
            for piece in self._intake.feed(chunk):
                if isinstance(piece, Reason):
                    await run_sync(self._exchange.stop, piece)
                else:
                    yield piece
                if self._intake.compressed:  # one chunk can take a thousand steps to inflate
                    await checkpoint()
        self._intake.finish()

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Backend(httpcore2.AnyIOBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        failure: Exception = httpcore2.ConnectError("The host does not resolve.")
        for address in await run_sync(current.get().addresses, host, port, abandon_on_cancel=True):
            try:
                return await super().connect_tcp(address, port, timeout)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
                failure = error
        raise failure
