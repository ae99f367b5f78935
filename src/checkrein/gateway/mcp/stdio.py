"""The gateway on standard input and output: one JSON-RPC message a line."""

import threading
import time
from contextlib import suppress
from typing import BinaryIO

from checkrein.gateway.mcp.client import error_response
from checkrein.gateway.mcp.gateway import Gateway
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.launch import widen

_WATCH_SECONDS = 0.05
# How long the requests that are still open may take once the input has ended.
_DRAIN_SECONDS = 5.0


class StdioFront:
    """The thread that reads a message also handles it, since a hand-over costs as much as the checks do.

    If that thread is held up, as by a server that has to start again, another takes over the reading.
    """

    def __init__(self, gateway: Gateway, source: BinaryIO, sink: BinaryIO) -> None:
        self._gateway, self._source, self._sink = gateway, source, sink
        widen(sink)
        self._writing = threading.Lock()
        self._ended = threading.Event()
        self._handling: dict[object, None] = {}  # whoever removes a line's mark reads the next line

    def serve(self) -> None:
        """Returns when the client has gone."""
        self._gateway.listen(self._send)
        self._start_reader()
        seen: list[object] = []
        while not self._ended.wait(_WATCH_SECONDS):
            if any(map(self._claim, seen)):
                self._start_reader()
            seen = list(self._handling)
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._gateway.busy and time.monotonic() < deadline:
            self._gateway.stop_asking()
            time.sleep(_WATCH_SECONDS)

    def _claim(self, mark: object) -> bool:
        return self._handling.pop(mark, False) is None

    def _start_reader(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with suppress(OSError):
            while line := self._line():
                self._handling[mark := object()] = None
                if not line.isspace():
                    self._handle(line)
                if not self._claim(mark):
                    return
        self._ended.set()

    def _line(self) -> bytes:
        """Of a line that is too long, only enough is kept to refuse it."""
        line = rest = self._source.readline(jsonrpc.MAX_BYTES + 1)
        while rest and not rest.endswith(b"\n"):
            rest = self._source.readline(2**16)
        return line

    def _handle(self, line: bytes) -> None:
        try:
            message = jsonrpc.decode(line)
        except RpcError as error:
            self._send(error_response(None, error))
        else:
            self._gateway.receive(message, self._send)

    def _send(self, message: Json) -> None:
        line = jsonrpc.encode(message) + b"\n"
        with self._writing:
            try:
                self._sink.write(line)
                self._sink.flush()
            except OSError:
                self._ended.set()
