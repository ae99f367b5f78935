"""A server that is a child process, with one message on each line."""

import os
import select
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from subprocess import Popen
from typing import IO, cast

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.interface import Peer, cancellation
from checkrein.runtime.mcp.upstream.launch import Launch, process_group, signal_group, start, widen
from checkrein.runtime.mcp.upstream.session import in_background
from checkrein.spec.mcp import Server

GRACE_SECONDS = 1.0
MAX_BACKLOG_BYTES = 4 * jsonrpc.MAX_BYTES
MAX_LOG_LINES, MAX_LOG_LINE_BYTES = 10_000, 4096

_MEMBERS = {"id", "method", "params", "result", "error"}


class StdioLink:
    def __init__(self, peer: Peer, settings: Server, launch: AbstractContextManager[Launch]) -> None:
        self._peer, self._settings = peer, settings
        self._writing, self._backlog = threading.Lock(), bytearray()
        self._exited = threading.Event()
        started = Future[None]()
        self._keeper = in_background(self._keep, launch, started)
        started.result()

    def send(self, message: Json) -> None:
        """What the pipe has no room for waits, so a server that stops reading holds up nobody."""
        data = jsonrpc.encode(message) + b"\n"
        with self._writing:
            if self._input.closed:
                return
            if not self._backlog:
                if not (data := data[self._write(data) :]):
                    return
                in_background(self._drain)
            self._backlog += data
            full = len(self._backlog) > MAX_BACKLOG_BYTES
        if full:
            self._peer.lose("stopped reading its input.")

    def abandon(self, request: int) -> None:
        self.send(cancellation(request))

    def close(self) -> None:
        with self._writing:
            self._input.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self._exited.wait(GRACE_SECONDS):
                signal_group(self._group, number)
        self._process.kill()
        self._keeper.join()

    def _keep(self, launch: AbstractContextManager[Launch], started: Future[None]) -> None:
        """A sandbox dies with the thread that started it, so this one lasts as long as the server."""
        try:
            with launch as how, process_group() as self._group:
                self._process: Popen[bytes] = start(
                    how, self._group, keep_stderr=self._settings.stderr == "log"
                )
                self._input = cast(IO[bytes], self._process.stdin)
                os.set_blocking(self._input.fileno(), False)
                in_background(self._read, self._process.stdout)
                if self._process.stderr:
                    in_background(_relay, self._process.stderr, how.log)
                started.set_result(None)
                self._process.wait()
                self._exited.set()
        except RpcError as error:
            if not started.done():
                started.set_exception(error)
        finally:
            if not started.done():
                started.set_exception(RpcError(jsonrpc.INTERNAL_ERROR, "An MCP server could not be started."))

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._input.fileno(), data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            in_background(self._gone, "closed its input.")
            return len(data)

    def _drain(self) -> None:
        room = select.poll()
        while True:
            with self._writing:
                if self._input.closed:
                    return
                del self._backlog[: self._write(self._backlog)]
                if not self._backlog:
                    return
                room.register(self._input, select.POLLOUT)
            room.poll(100)

    def _read(self, output: IO[bytes]) -> None:
        cause = "was disconnected after an error in the gateway."
        try:
            with output:
                widen(output)
                cause = self._receive(output) or self._why_gone("closed its output.")
        finally:
            self._peer.lose(cause)

    def _receive(self, output: IO[bytes]) -> str | None:
        """Until the output ends, or is at fault. A line that is no message, such as a log's, is skipped."""
        limit = self._settings.max_message_bytes
        while line := output.readline(limit + 1):
            try:
                message = jsonrpc.decode(line, limit)
            except RpcError as error:
                if len(line) <= limit and not line.endswith(b"\n"):
                    return None
                if len(line) > limit or (line.startswith(b"{") and b'"jsonrpc"' in line):
                    return f"printed something that is not a valid message. {error.message}"
                message = {}
            if "jsonrpc" in message or ("id" in message and message.keys() <= _MEMBERS):
                self._peer.receive(message)
            else:
                self._peer.stray()
        return None

    def _gone(self, otherwise: str) -> None:
        self._peer.lose(self._why_gone(otherwise))

    def _why_gone(self, otherwise: str) -> str:
        if not self._exited.wait(GRACE_SECONDS):
            return otherwise
        code = self._process.returncode
        how = f"was ended by signal {-code}." if code < 0 else f"exited with status {code}."
        return how if self._settings.stderr == "log" else f"{how} Set its `stderr: log` to see what it says."


def _relay(errors: IO[bytes], log: Callable[[bytes], None]) -> None:
    """A line that is too long is left out whole, since a cut could hide a secret from the mask."""
    left, whole = MAX_LOG_LINES, True
    with errors:
        while line := errors.readline(MAX_LOG_LINE_BYTES):
            ends = line.endswith(b"\n") or len(line) < MAX_LOG_LINE_BYTES
            if left and whole:
                left -= 1
                log(line if ends else b"(a long line)")
            whole = ends
