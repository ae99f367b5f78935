"""The sync transport: connects only to vetted addresses, and waits no longer than the deadline."""

import ssl
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import httpcore2
import httpx2

from checkrein.confine.egress import Egress
from checkrein.confine.exchange import Exchange, current
from checkrein.confine.intake import Intake
from checkrein.core.decision import Reason

T = TypeVar("T")
POOL: dict[str, Any] = {"max_connections": 100, "max_keepalive_connections": 20, "keepalive_expiry": 5.0}
_WRITE_STEP = 2**14


class Transport(httpx2.HTTPTransport):
    def __init__(self, egress: Egress, context: ssl.SSLContext) -> None:
        # The base class takes no backend. Its own pool is never made, so nothing can fall back to it.
        self._pool = httpcore2.ConnectionPool(ssl_context=context, network_backend=_Backend(), **POOL)
        self._egress = egress

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = Exchange(self._egress, request)
        response = _in_time(exchange, super().handle_request, exchange.outgoing)
        intake = Intake(exchange, response)
        response.stream = _Body(exchange, intake, response.stream)
        try:
            for reason in intake.start():
                exchange.stop(reason)
        except BaseException:
            response.close()
            raise
        return response


def _in_time(exchange: Exchange, step: Callable[..., T], *args: object) -> T:
    token = current.set(exchange)
    try:
        return step(*args)
    except httpx2.TimeoutException:
        if exchange.overdue:
            exchange.stop(exchange.too_slow())
        raise
    finally:
        current.reset(token)


class _Body(httpx2.SyncByteStream):
    def __init__(self, exchange: Exchange, intake: Intake, stream: Any) -> None:
        self._exchange, self._intake, self._stream = exchange, intake, stream

    def __iter__(self) -> Iterator[bytes]:
        chunks = iter(self._stream)
        while (chunk := _in_time(self._exchange, lambda: next(chunks, None))) is not None:
            for piece in self._intake.feed(chunk):
                if isinstance(piece, Reason):
                    self._exchange.stop(piece)
                else:
                    yield piece
        self._intake.finish()

    def close(self) -> None:
        self._stream.close()


class _Backend(httpcore2.SyncBackend):
    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.NetworkStream:
        failure: Exception = httpcore2.ConnectError("The host does not resolve.")
        for address in current.get().addresses(host, port):
            try:
                return _TimedStream(super().connect_tcp(address, port, _time_left(timeout)))
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
                failure = error
        raise failure


def _time_left(timeout: float | None) -> float | None:
    exchange = current.get()
    if exchange.overdue and not exchange.egress.mode.observes:
        raise httpcore2.TimeoutException("The deadline has passed.")
    return exchange.time_left(timeout)


class _TimedStream(httpcore2.NetworkStream):
    """Holds every read and write to the request's deadline, so that a slow peer cannot drip bytes for ever."""

    def __init__(self, stream: httpcore2.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _time_left(timeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_STEP):
            self._stream.write(buffer[start : start + _WRITE_STEP], _time_left(timeout))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.NetworkStream:
        return _TimedStream(
            self._stream.start_tls(ssl_context, server_hostname, current.get().time_left(timeout))
        )

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()
