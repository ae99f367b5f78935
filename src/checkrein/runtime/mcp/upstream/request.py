"""Forwards one client request. A stateless server that needs input is asked again, with the answers."""

import threading

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.interface import RequestHandler
from checkrein.runtime.mcp.upstream.revision import Negotiated, log_level, progress_token
from checkrein.runtime.mcp.upstream.session import MAX_QUESTIONS, ServerSession, ask, failure, in_background

MAX_ROUNDS = 10


class ForwardedRequest:
    def __init__(
        self,
        session: ServerSession,
        negotiated: Negotiated,
        method: str,
        params: Json,
        handler: RequestHandler,
        seconds: float,
    ) -> None:
        self._session, self._negotiated, self._handler, self._seconds = (
            session,
            negotiated,
            handler,
            seconds,
        )
        self._method, self._params = method, negotiated.outgoing(params)
        self._token, self._level = progress_token(params), log_level(params)
        self._ended = threading.Lock()
        self._rounds = self._id = 0
        self.input = handler.input

    def send(self, answers: Json) -> None:
        self._rounds += 1
        request = self._session.request(self._method, self._params | answers, self._seconds, self.end, self)
        # The next round may have begun already.
        self._id = max(self._id, request)

    def cancel(self) -> None:
        self._session.cancel(self._id)
        self._fail("was told to cancel the request.", jsonrpc.CANCELLED)

    def progress(self, params: Json) -> None:
        if self._token is not None and not self._ended.locked():
            self._handler.progress({**params, "progressToken": self._token})

    def log(self, params: Json) -> None:
        levels = jsonrpc.LOG_LEVELS
        if self._level and params.get("level") in levels[levels.index(self._level) :]:
            self._handler.log(params)

    def end(self, response: Json) -> None:
        if "error" in response:
            self._finish(response)
            return
        result = response["result"]
        kind = result.get("resultType", "complete")
        if kind == "complete":
            self._finish({"result": self._negotiated.incoming(result)})
        elif kind != "input_required" or not self._negotiated.stateless:
            self._fail("sent a kind of result that the gateway cannot check.")
        elif self._rounds >= MAX_ROUNDS:
            self._fail(f"still wanted input after {MAX_ROUNDS} rounds.")
        else:
            in_background(self._answer, result)

    def _answer(self, result: Json) -> None:
        questions = result.get("inputRequests") or {}
        if not isinstance(questions, dict) or len(questions) > MAX_QUESTIONS:
            self._fail("sent malformed requests for input, or too many.")
            return
        answers = {"requestState": result["requestState"]} if result.get("requestState") is not None else {}
        asked = False
        try:
            for key, question in questions.items():
                if not self._ended.locked():
                    answers.setdefault("inputResponses", {})[key] = ask(self._handler, question, key)
            asked = True
        except RpcError as error:
            self._finish({"error": error.error})
        finally:
            if not asked:
                self._fail("could not be given its input.", jsonrpc.INTERNAL_ERROR)
        if not self._ended.locked():
            self.send(answers)

    def _fail(self, cause: str, code: int = jsonrpc.CONNECTION_CLOSED) -> None:
        self._finish({"error": failure(self._session.name, cause, code).error})

    def _finish(self, response: Json) -> None:
        if self._ended.acquire(blocking=False):
            self._handler.end(response)
