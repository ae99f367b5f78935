"""Runs the server until it is told to stop."""

import logging
import signal
import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

import uvicorn

from checkrein.core.errors import CheckreinError, UsageError
from checkrein.gateway.mcp.http import listen
from checkrein.gateway.mcp.http.callers import is_loopback
from checkrein.server.app import create_app
from checkrein.server.service import Service

log = logging.getLogger("checkrein")


def serve(
    service: Service,
    host: str = "127.0.0.1",
    port: int = 8700,
    *,
    hosts: Iterable[str] = (),
    tls: tuple[str, str] | None = None,
    grace_seconds: int = 10,
    ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Return after SIGINT or SIGTERM, once open requests are done or have had `grace_seconds`.

    `tls` names the certificate's and the key's files. `ready` is given the URL when the port is open.
    """
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        create_app(service, hosts=[host, *hosts]),
        log_level="warning",
        access_log=False,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=grace_seconds,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        cause = "They must be a matching pair, in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"Cannot use the certificate {certificate} and the key {key}. {cause}.") from None
    server = uvicorn.Server(config)
    with listen(host, port) as listener, ExitStack() as handlers:
        if not (tls or is_loopback(host)):
            log.warning("The server listens beyond loopback without TLS, so tokens travel in the clear.")
        if threading.current_thread() is threading.main_thread():
            _handle_signals(server, service, handlers)
        ready(_url(host, listener, secure=tls is not None))
        server.run([listener])


def _handle_signals(server: uvicorn.Server, service: Service, handlers: ExitStack) -> None:
    """uvicorn raises its signal again when it is done, which would otherwise kill us before the store closes."""

    def stop(*_: object) -> None:
        server.should_exit = True

    def reload(*_: object) -> None:
        threading.Thread(target=_reload, args=(service,), name="checkrein-reload").start()

    for name, handler in (("SIGINT", stop), ("SIGTERM", stop), ("SIGHUP", reload)):
        if number := getattr(signal, name, None):
            handlers.callback(signal.signal, number, signal.signal(number, handler))


def _reload(service: Service) -> None:
    with suppress(CheckreinError):  # it has been logged
        service.reload(by="SIGHUP")


def _url(host: str, listener: socket.socket, *, secure: bool) -> str:
    name = f"[{host}]" if ":" in host else host
    return f"{'https' if secure else 'http'}://{name}:{listener.getsockname()[1]}"
