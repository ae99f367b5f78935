"""WebSocket clients that keep to the `network` rules. The handshake is judged as an HTTP request is."""

import asyncio
import logging
import re
import socket
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from threading import Timer
from typing import Any

import httpx2

from checkrein.confine.egress import Egress
from checkrein.confine.exchange import Exchange
from checkrein.confine.http import tls_context
from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.core.extras import needs_extra
from checkrein.parse.url import parse_url

with needs_extra("websocket"):
    from websockets.asyncio import client as async_client
    from websockets.exceptions import ConnectionClosed, ConnectionClosedOK, InvalidStatus, WebSocketException
    from websockets.frames import CloseCode
    from websockets.sync import client as sync_client
    from websockets.sync.connection import Connection

MAX_MESSAGE_BYTES = 4 * 2**20
OPEN_SECONDS = 10.0
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FAILURES = (WebSocketException, OSError, ValueError)
_REDIRECT = Reason.deny(
    "network.redirect",
    "The server answered with a redirect, which a WebSocket does not follow.",
    suggestion="Connect to the final URL.",
)
# At the debug level the library logs credentials and messages, so its logger is outside the hierarchy.
_QUIET = logging.Logger("checkrein.websocket", logging.CRITICAL)


class _Line:
    """One connection and its limits. Making one blocks: it checks, records and resolves."""

    def __init__(
        self,
        egress: Egress,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        subprotocols: Sequence[str] | None = None,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        if type(max_message_bytes) is not int or max_message_bytes < 1:
            raise UsageError("`max_message_bytes` is a whole number above zero.")
        context = tls_context(verify)
        self.exchange = exchange = Exchange(egress, _handshake(url, headers or {}))
        target = parse_url(exchange.href)
        if target is None:
            raise UsageError("The URL is malformed, or holds credentials.")
        self.port = target.port_number
        self.addresses = exchange.addresses(target.host.strip("[]"), self.port)
        self._max_bytes = egress.limits.max_bytes
        self._max_message = min(max_message_bytes, self._max_bytes)
        self._received = 0
        self._socket: socket.socket | None = None
        self._objected = self._expired = False
        self.options: dict[str, Any] = {
            "ssl": context if target.encrypted else None,
            "additional_headers": [
                item for item in exchange.outgoing.headers.multi_items() if item[0] != "host"
            ],
            "subprotocols": subprotocols,
            "proxy": None,
            # One read of compressed frames can expand a thousandfold before any of them is counted.
            "compression": None,
            "max_size": self._max_message if not egress.mode.observes else None,
            "max_queue": 4,
            "open_timeout": OPEN_SECONDS,
            "close_timeout": 2,
            "logger": _QUIET,
        }

    @contextmanager
    def holding(self, connected: socket.socket) -> Iterator[None]:
        """TLS and the event loop each take a socket over, so cutting it needs a handle of its own."""
        with connected, connected.dup() as self._socket:
            yield

    def expire(self) -> None:
        """A timer may fire a moment early, and the cut must still be known for what it is."""
        self._expired = True
        self._cut()

    def _cut(self) -> None:
        """End the connection, and with it every wait to send or receive."""
        if self._socket and not self.exchange.egress.mode.observes:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def objection(self, message: str | bytes = b"", error: Exception | None = None) -> Reason | None:
        """Count a received message, and name any limit that is passed or that lies behind `error`."""
        size = len(message.encode() if isinstance(message, str) else message)
        self._received += size
        if self._objected and self.exchange.egress.mode.observes:
            return None
        # Given a connected socket, the library follows no redirect, and may raise another error for it.
        status = error if isinstance(error, InvalidStatus | None) else error.__context__
        if isinstance(status, InvalidStatus) and 300 <= status.response.status_code < 400:
            return _REDIRECT
        closed = error.sent if isinstance(error, ConnectionClosed) and not error.rcvd_then_sent else None
        if size > self._max_message or (closed and closed.code == CloseCode.MESSAGE_TOO_BIG):
            return Reason.deny(
                "network.message_bytes",
                f"A message is over {self._max_message:,} bytes.",
                suggestion="Raise `max_message_bytes`, which the surface's `max_bytes` caps.",
            )
        if self._received > self._max_bytes:
            return self.exchange.past_limit("max_bytes", f"The messages are over {self._max_bytes:,} bytes.")
        return self.exchange.too_slow() if self._expired or self.exchange.overdue else None

    def stop(self, reason: Reason) -> None:
        """Blocks."""
        self._objected = True
        self._cut()
        self.exchange.stop(reason)

    @contextmanager
    def watched(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            self.check(error=error)
            raise

    @asynccontextmanager
    async def awatched(self) -> AsyncIterator[None]:
        try:
            yield
        except _FAILURES as error:
            await self.acheck(error=error)
            raise

    def check(self, message: str | bytes = b"", error: Exception | None = None) -> None:
        if reason := self.objection(message, error):
            self.stop(reason)

    async def acheck(self, message: str | bytes = b"", error: Exception | None = None) -> None:
        if reason := self.objection(message, error):
            await asyncio.to_thread(self.stop, reason)


def _handshake(url: str, headers: Mapping[str, str]) -> httpx2.Request:
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise UsageError("A header has a plain name, and one line of ASCII as its value.")
    with suppress(httpx2.InvalidURL, UnicodeError):
        request = httpx2.Request("GET", url, headers=headers)
        if request.url.scheme in ("ws", "wss"):
            return request
    raise UsageError("Write a WebSocket's URL as wss://host/path.")


class WebSocket:
    """A guarded connection. It hides the library's, which holds credentials and can bypass the limits."""

    def __init__(self, line: _Line, connection: Connection) -> None:
        self._line, self._connection = line, connection
        self.subprotocol: str | None = connection.subprotocol

    def send(self, message: str | bytes) -> None:
        self._line.check()
        with self._line.watched():
            self._connection.send(message)

    def recv(self, timeout: float | None = None) -> str | bytes:
        with self._line.watched():
            message = self._connection.recv(timeout)
        self._line.check(message)
        return message

    def close(self, code: int = 1000, reason: str = "") -> None:
        self._connection.close(code, reason)

    def __iter__(self) -> Iterator[str | bytes]:
        with suppress(ConnectionClosedOK):
            while True:
                yield self.recv()


class AsyncWebSocket:
    def __init__(self, line: _Line, connection: async_client.ClientConnection) -> None:
        self._line, self._connection = line, connection
        self.subprotocol: str | None = connection.subprotocol

    async def send(self, message: str | bytes) -> None:
        await self._line.acheck()
        async with self._line.awatched():
            await self._connection.send(message)

    async def recv(self) -> str | bytes:
        async with self._line.awatched():
            message = await self._connection.recv()
        await self._line.acheck(message)
        return message

    async def close(self, code: int = 1000, reason: str = "") -> None:
        await self._connection.close(code, reason)

    async def __aiter__(self) -> AsyncIterator[str | bytes]:
        with suppress(ConnectionClosedOK):
            while True:
                yield await self.recv()


@contextmanager
def connect(egress: Egress, url: str, **options: Any) -> Iterator[WebSocket]:
    """The options are `headers`, `subprotocols`, `max_message_bytes` and `verify`."""
    line = _Line(egress, url, **options)
    with ExitStack() as stack:
        with line.watched():
            connected = _dial(line)
            stack.enter_context(line.holding(connected))
            timer = Timer(line.exchange.deadline - time.monotonic(), line.expire)
            timer.daemon = True
            timer.start()
            stack.callback(timer.cancel)
            connection = stack.enter_context(
                sync_client.connect(line.exchange.href, sock=connected, **line.options)
            )
        yield WebSocket(line, connection)


@asynccontextmanager
async def aconnect(egress: Egress, url: str, **options: Any) -> AsyncIterator[AsyncWebSocket]:
    line = await asyncio.to_thread(_Line, egress, url, **options)
    async with AsyncExitStack() as stack:
        async with line.awatched():
            # If the task is cancelled meanwhile, the socket is closed as soon as the thread drops it.
            connected = await asyncio.to_thread(_dial, line)
            stack.enter_context(line.holding(connected))
            timer = asyncio.get_running_loop().call_later(
                line.exchange.deadline - time.monotonic(), line.expire
            )
            stack.callback(timer.cancel)
            opener = async_client.connect(line.exchange.href, sock=connected, **line.options)
            connection = await stack.enter_async_context(opener)
        yield AsyncWebSocket(line, connection)


def _dial(line: _Line) -> socket.socket:
    failure = OSError("The host does not resolve.")
    for address in line.addresses:
        try:
            connected = socket.create_connection((address, line.port), line.exchange.time_left(OPEN_SECONDS))
        except OSError as error:
            failure = error
        else:
            connected.settimeout(None)
            return connected
    raise failure
