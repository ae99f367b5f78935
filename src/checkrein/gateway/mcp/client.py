"""The client's side of the gateway: its requests, and questions put to it, in either revision."""

import re
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from importlib.metadata import version
from typing import Any

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError

Send = Callable[[Json], None]
# A transport's own check of a call, given the tool's schema and the arguments. Raises RpcError.
CallCheck = Callable[[Any, Json], None]

MAX_OPEN_REQUESTS = 1024
SERVER_INFO = {"name": "checkrein", "version": version("checkrein")}

_QUESTION = "question"  # the key of the one entry in `inputRequests`, unless a server has named it
_KEY = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_CACHEABLE = ("/list", "resources/read", "server/discover")


def member(holder: Json, key: str) -> Json:
    """The object under `key`, which may be missing."""
    value = holder.get(key)
    if value is not None and type(value) is not dict:
        raise RpcError(jsonrpc.INVALID_PARAMS, f"`{key}` must be an object.")
    return value or {}


def text(holder: Json, key: str) -> str:
    if type(value := holder.get(key)) is not str:
        raise RpcError(jsonrpc.INVALID_PARAMS, f"`{key}` must be a string.")
    return value


def require_envelope(meta: Json) -> None:
    """What the `_meta` of each stateless request must hold."""
    for key, kind in (jsonrpc.META_VERSION, str), (jsonrpc.META_CAPABILITIES, dict):
        if type(meta.get(key)) is not kind:
            raise RpcError(jsonrpc.INVALID_PARAMS, f"`params._meta` lacks a valid `{key}`.")


def log_level(holder: Json, key: str) -> str:
    if (level := text(holder, key)) not in jsonrpc.LOG_LEVELS:
        raise RpcError(jsonrpc.INVALID_PARAMS, f"`{key}` is one of {', '.join(jsonrpc.LOG_LEVELS)}.")
    return level


def error_response(id: Any, error: RpcError) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": error.error}


class Client:
    """`capabilities` are those of its handshake. It has `patience` seconds to answer a question."""

    def __init__(self, patience: float, state: str | None) -> None:
        self.patience, self.state = patience, state
        self.capabilities: Json = {}
        self.log_level: str | None = None
        self.open: dict[Request, None] = {}
        self.questions: dict[str, Future[Any]] = {}  # by the id of our request
        self.parked: dict[str, Request] = {}  # by `requestState`

    def answered(self, response: Json) -> None:
        id = response.get("id")
        if type(id) is str and (question := self.questions.pop(id, None)):
            question.set_result(response.get("result"))

    def cancel(self, id: Any) -> None:
        for request in list(self.open):
            if request.id == id:
                request.cancel()

    def resume(self, retry: "Request") -> None:
        """A state is good for one retry, of the very request that it was given for."""
        state = text(retry.params, "requestState")
        answers, first = member(retry.params, "inputResponses"), self.parked.get(state)
        if first and first.subject == retry.subject and not member(answers, first.question_key):
            retry.ask_again(first)
            return
        if first is None or first.subject != retry.subject or self.parked.pop(state, None) is None:
            raise RpcError(
                jsonrpc.INVALID_PARAMS,
                "This `requestState` is unknown, used or expired. Call again without it.",
            )
        self.open.pop(retry, None)  # it may have been cancelled meanwhile
        first.continue_as(retry, answers[first.question_key])


class Request:
    """One request, until its response. If stateless, it lives on through the retries that bring answers."""

    def __init__(self, client: Client, message: Json, send: Send, check: CallCheck | None = None) -> None:
        self.check = check
        self._client, self.id, self.method = client, message["id"], message["method"]
        self._send: Send | None = send  # None while the client is away with a question
        self.params = member(message, "params")
        meta = member(self.params, "_meta")
        revision = meta.get(jsonrpc.META_VERSION)
        self.stateless = revision == jsonrpc.STATELESS
        if not (self.stateless or revision is None or revision in jsonrpc.HANDSHAKES):
            data = {"supported": list(jsonrpc.REVISIONS), "requested": revision}
            raise RpcError(jsonrpc.UNSUPPORTED_VERSION, "This protocol version is not supported.", data)
        if self.stateless or self.method == "server/discover":
            require_envelope(meta)
        if len(client.open) >= MAX_OPEN_REQUESTS:
            raise RpcError(jsonrpc.INVALID_REQUEST, f"{MAX_OPEN_REQUESTS} requests are open already.")
        self.capabilities = member(meta, jsonrpc.META_CAPABILITIES) if self.stateless else client.capabilities
        self.progress_token = meta.get("progressToken")
        self.log_level = None if self.stateless else client.log_level
        if self.stateless and jsonrpc.META_LOG_LEVEL in meta:
            self.log_level = log_level(meta, jsonrpc.META_LOG_LEVEL)
        self.question_key, self.input_required = _QUESTION, Json()
        self.cancelled = False
        self.stop: Callable[[], None] | None = None  # cancels the server's work on it
        self._lock, self._one_question = threading.Lock(), threading.Lock()
        self._answer: Future[Any] | None = None
        self._response: Json | None = None
        client.open[self] = None

    @property
    def state(self) -> str | None:
        """The store that the client's user must name to answer an approval."""
        return self._client.state

    @property
    def subject(self) -> tuple[Any, ...]:
        return self.method, self.params.get("name"), self.params.get("uri"), self.params.get("arguments")

    @property
    def not_found(self) -> int:
        """The code for an unknown resource in this revision."""
        return jsonrpc.INVALID_PARAMS if self.stateless else jsonrpc.RESOURCE_NOT_FOUND

    def can(self, capability: str) -> bool:
        """Whether the client can answer such a question during this request. Only forms count as elicitation."""
        declared = self.capabilities.get(capability)
        if type(declared) is not dict or (self.stateless and self.method not in jsonrpc.NAMED_BY):
            return False
        return capability != "elicitation" or "form" in declared or "url" not in declared

    def reply(self, result: Json) -> None:
        if self.stateless:
            result = {**result, "resultType": "complete"}
            if self.method.endswith(_CACHEABLE):  # each read must pass the engine
                result |= {"ttlMs": 0, "cacheScope": "private"}
        self._end({"result": result})

    def fail(self, error: RpcError) -> None:
        self._end({"error": error.error})

    def notify(self, method: str, params: Json) -> None:
        with self._lock:
            if self._send and self._response is None and not self.cancelled:
                self._send({"jsonrpc": "2.0", "method": method, "params": params})

    def cancel(self) -> None:
        self.cancelled = True
        self._client.open.pop(self, None)
        self._settle(None)
        if self.stop:
            self.stop()

    def ask(self, method: str, params: Json, name: str | None = None) -> Json:
        """Put a question to the client, and wait for its answer. Raises RpcError if there is none."""
        client, key = self._client, f"checkrein-{secrets.token_urlsafe(18)}"
        with self._one_question:
            answer = Future[Any]()
            with self._lock:
                if self.cancelled or self._response or self._send is None:
                    raise RpcError(jsonrpc.CANCELLED, "The request has ended.")
                self._answer, self.question_key = answer, name if name and _KEY.fullmatch(name) else _QUESTION
                self._put(self._send, key, {"method": method, "params": params})
            wait([answer], client.patience)
            if client.parked.pop(key, None) is not None:
                self.cancel()
            if client.questions.pop(key, None):
                self.notify("notifications/cancelled", {"requestId": key})
        result = answer.result() if answer.done() else None
        if type(result) is not dict:
            raise RpcError(jsonrpc.CANCELLED, "The client gave no answer.")
        return result

    def ask_again(self, first: "Request") -> None:
        """For a retry that lacks the answer."""
        self._end({"result": first.input_required})

    def continue_as(self, retry: "Request", answer: Any) -> None:
        with self._lock:
            self.id, self._send, self.progress_token = retry.id, retry._send, retry.progress_token
            self.log_level = retry.log_level
            self._deliver()
        self._settle(answer)

    def _put(self, send: Send, key: str, question: Json) -> None:
        if self.stateless:
            self.input_required = {
                "resultType": "input_required",
                "inputRequests": {self.question_key: question},
                "requestState": key,
            }
            self._client.parked[key], self._send = self, None
            send({"jsonrpc": "2.0", "id": self.id, "result": self.input_required})
        else:
            heard = self._client.questions[key] = Future()
            heard.add_done_callback(lambda done: self._settle(done.result()))
            send({"jsonrpc": "2.0", "id": key, **question})

    def _settle(self, answer: Any) -> None:
        with self._lock:
            waiting, self._answer = self._answer, None
        if waiting:
            waiting.set_result(answer)

    def _end(self, response: Json) -> None:
        with self._lock:
            if self._response is not None:
                return
            self._response = response
            self._deliver()
        if self._answer and self._send:
            self._settle(None)

    def _deliver(self) -> None:
        """A response that is ready while the client is away waits for its retry."""
        if self._response and self._send:
            if not self.cancelled:
                self._send({"jsonrpc": "2.0", "id": self.id, **self._response})
            self._client.open.pop(self, None)
