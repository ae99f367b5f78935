"""One connection to one server: matches answers to requests, and ends every request whatever the server does."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.interface import Peer, RequestHandler, ServerLink

MAX_PENDING = 1024
MAX_QUESTIONS = 16
FLOOD_MESSAGES, FLOOD_SECONDS = 10_000, 10
# Progress restarts a request's clock, up to this many times its timeout in all.
MAX_TIMEOUTS = 10
QUESTIONS = ("sampling/createMessage", "elicitation/create")


def failure(server: str, cause: str, code: int = jsonrpc.CONNECTION_CLOSED) -> RpcError:
    return RpcError(code, f"The MCP server `{server}` {cause}")


def ask(handler: RequestHandler | None, question: object, key: str | None = None) -> Json:
    """The gateway's answer to a server's request. Blocks. Raises RpcError."""
    if not isinstance(question, dict) or question.get("method") not in QUESTIONS:
        raise RpcError(jsonrpc.METHOD_NOT_FOUND, "A server may ask only for sampling or input.")
    if handler is None:
        raise RpcError(jsonrpc.INVALID_REQUEST, "A server may ask only while it answers a request.")
    if not isinstance(params := question.get("params"), dict):
        raise RpcError(jsonrpc.INVALID_PARAMS, "The server's request has no parameters.")
    return handler.input(question["method"], params, key)


def in_background(work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, name="checkrein-mcp", daemon=True)
    thread.start()
    return thread


@dataclass(slots=True)
class _Pending:
    end: Callable[[Json], None]
    handler: RequestHandler | None
    seconds: float
    deadline: float
    latest: float
    questions: int = 0


class ServerSession:
    """A JSON-RPC session with a server.

    `on_silence` follows a request's timeout. `on_loss` comes before the requests that the loss ends.
    """

    def __init__(self, name: str, notify: Callable[[Json], None]) -> None:
        self.name, self._notify = name, notify
        self.lost: RpcError | None = None
        self.on_silence: Callable[[], None] = lambda: None
        self.on_loss: Callable[[], None] = lambda: None
        self._lock, self._opened = threading.Lock(), threading.Event()
        self._ids = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._questions = threading.Semaphore(MAX_QUESTIONS)
        self._wake, self._wake_at = threading.Event(), math.inf
        self._strays, self._strays_until = 0, 0.0

    def open(self, link: Callable[[Peer], ServerLink]) -> None:
        self._link = link(self)
        self._opened.set()
        self._watcher = in_background(self._watch)

    def request(
        self,
        method: str,
        params: Json,
        seconds: float,
        end: Callable[[Json], None],
        handler: RequestHandler | None = None,
    ) -> int:
        """Returns the request's id, which also stands in for its progress token."""
        now, request = time.monotonic(), next(self._ids)
        with self._lock:
            refusal = self.lost
            if len(self._pending) >= MAX_PENDING:
                refusal = failure(self.name, f"already has {MAX_PENDING:,} requests to answer.")
            if not refusal:
                self._pending[request] = _Pending(
                    end, handler, seconds, now + seconds, now + seconds * MAX_TIMEOUTS
                )
                if now + seconds < self._wake_at:
                    self._wake.set()
        if refusal:
            end({"error": refusal.error})
            return request
        if "progressToken" in params.get("_meta", ()):
            params = {**params, "_meta": {**params["_meta"], "progressToken": request}}
        self._link.send({"jsonrpc": "2.0", "id": request, "method": method, "params": params})
        return request

    @property
    def busy(self) -> bool:
        """Whether a client's request is open."""
        with self._lock:
            return self._behind(None) is not None

    def tell(self, method: str) -> None:
        self._link.send({"jsonrpc": "2.0", "method": method})

    def cancel(self, request: int) -> None:
        self.fail(request, "was told to cancel the request.", jsonrpc.CANCELLED)

    def fail(self, request: int, cause: str, code: int = jsonrpc.CONNECTION_CLOSED) -> None:
        if pending := self._take(request):
            self._link.abandon(request)
            pending.end({"error": failure(self.name, cause, code).error})

    def lose(self, cause: str) -> None:
        with self._lock:
            if self.lost:
                return
            self.lost = failure(self.name, cause)
            ended, self._pending = self._pending, {}
        self._wake.set()
        self.on_loss()
        for pending in ended.values():
            pending.end({"error": self.lost.error})

    def close(self) -> None:
        """Returns once the link has closed."""
        self.lose("was disconnected.")
        if self._watcher is not threading.current_thread():
            self._watcher.join()

    def receive(self, message: Json, origin: int | None = None) -> None:
        if self.lost:
            return
        if "method" not in message:
            self._answered(message)
            return
        self.stray()
        method, params = message["method"], message.get("params", {})
        if not (isinstance(method, str) and isinstance(params, dict)):
            self.lose("sent a message that is not JSON-RPC.")
        elif "id" in message:
            self._asked(message, origin)
        elif method == "notifications/progress":
            self._progressed(params)
        elif method == "notifications/message":
            with self._lock:
                pending = self._behind(origin)
            if pending and pending.handler:
                pending.handler.log(params)
        elif method == "notifications/cancelled":
            # A stateless server ends a subscription this way.
            if (pending := self._find(params.get("requestId"))) and pending.seconds == math.inf:
                self.fail(params["requestId"], "ended the subscription.")
        else:
            self._notify(message)

    def stray(self) -> None:
        if (now := time.monotonic()) > self._strays_until:
            self._strays, self._strays_until = 0, now + FLOOD_SECONDS
        self._strays += 1
        if self._strays > FLOOD_MESSAGES:
            self.lose(
                f"flooded the gateway with over {FLOOD_MESSAGES:,} messages in {FLOOD_SECONDS} seconds."
            )

    def _find(self, request: object) -> _Pending | None:
        return self._pending.get(request) if type(request) is int else None

    def _behind(self, origin: int | None) -> _Pending | None:
        """The request that a question or a log belongs to. Over stdio nothing says, so it is the newest."""
        candidates = (one for one in reversed(self._pending.values()) if one.handler)
        return self._find(origin) if origin else next(candidates, None)

    def _take(self, request: object) -> _Pending | None:
        with self._lock:
            return self._pending.pop(request, None) if type(request) is int else None

    def _answered(self, message: Json) -> None:
        if "result" not in message and "error" not in message:
            self.lose("sent a message that is not JSON-RPC.")
        elif pending := self._take(message.get("id")):
            pending.end(_response(message) or {"error": failure(self.name, "sent a malformed answer.").error})
        else:
            self.stray()

    def _progressed(self, params: Json) -> None:
        if (pending := self._find(params.get("progressToken"))) and pending.handler:
            pending.deadline = min(time.monotonic() + pending.seconds, pending.latest)
            pending.handler.progress(params)

    def _asked(self, message: Json, origin: int | None) -> None:
        if message["method"] == "ping":
            self._reply(message, {"result": {}})
        elif self._questions.acquire(blocking=False):
            with self._lock:
                if pending := self._behind(origin):
                    pending.questions += 1
            in_background(self._answer, message, pending)
        else:
            self._reply(
                message, {"error": RpcError(jsonrpc.INVALID_REQUEST, "Too many requests at once.").error}
            )

    def _answer(self, message: Json, pending: _Pending | None) -> None:
        began = time.monotonic()
        try:
            self._reply(message, {"result": ask(pending.handler if pending else None, message)})
        except RpcError as error:
            self._reply(message, {"error": error.error})
        finally:
            self._questions.release()
            if pending:
                # The time that a person takes is not the server's.
                with self._lock:
                    waited = time.monotonic() - began
                    pending.deadline += waited
                    pending.latest += waited
                    pending.questions -= 1
                self._wake.set()

    def _reply(self, question: Json, response: Json) -> None:
        self._opened.wait()
        self._link.send({"jsonrpc": "2.0", "id": question["id"], **response})

    def _watch(self) -> None:
        """Sleeps until the first deadline, so that a request in time seldom wakes it."""
        try:
            while True:
                with self._lock:
                    if self.lost:
                        return
                    self._wake.clear()
                    now = time.monotonic()
                    timed = {request: one for request, one in self._pending.items() if not one.questions}
                    self._wake_at = min([now + 1, *(one.deadline for one in timed.values())])
                overdue = [(request, one.seconds) for request, one in timed.items() if one.deadline <= now]
                for request, seconds in overdue:
                    self.fail(request, f"did not answer within {seconds:g} seconds.", jsonrpc.REQUEST_TIMEOUT)
                if overdue:
                    self.on_silence()
                else:
                    self._wake.wait(self._wake_at - now)
        finally:
            self._link.close()
            self.lose("was disconnected after an error in the gateway.")


def _response(message: Json) -> Json | None:
    result, error = message.get("result"), message.get("error")
    if isinstance(result, dict) and error is None:
        return {"result": result}
    if result is None and isinstance(error, dict):
        code, text = error.get("code"), error.get("message")
        if type(code) is int and isinstance(text, str):
            return {"error": RpcError(code, text, error.get("data")).error}
    return None
