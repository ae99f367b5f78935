"""Takes one request through the engine, to its server and back."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import Reason
from checkrein.core.errors import CheckreinError, Denied, ToolTimeout
from checkrein.core.values import as_text
from checkrein.gateway.mcp.asking import ask_client
from checkrein.gateway.mcp.client import Request
from checkrein.gateway.mcp.work import REFUSED, aside, attempt, refusal
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.catalog import NO_SUCH_TOOL, TOOLS, Catalog, Item
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.operations import ELICIT, READ_LISTED, SAMPLE, operation_name
from checkrein.runtime.mcp.output import fitted
from checkrein.runtime.mcp.parts import WARNING, ServerError, Whole, WrongRevision, with_warning
from checkrein.runtime.public import Permit, Steps, run_sync, run_until_wait
from checkrein.runtime.run import Run

# What a server may put to the client: the capability that it needs, and the parameters that are passed on.
_QUESTIONS = {
    SAMPLE: (
        "sampling",
        ("messages", "systemPrompt", "maxTokens", "temperature", "stopSequences", "modelPreferences"),
    ),
    ELICIT: ("elicitation", ("message", "requestedSchema")),
}
_NO_SUCH_RESOURCE = (jsonrpc.RESOURCE_NOT_FOUND, jsonrpc.INVALID_PARAMS, jsonrpc.METHOD_NOT_FOUND)


class Relay:
    """The `RequestHandler` of one request. `params` turns the checked arguments into what the server is sent.

    An ordinary call is admitted on the thread that read it, and released on the one that reads its result.
    """

    def __init__(
        self, run: Run, catalog: Catalog, request: Request, item: Item, params: Callable[[Json], Json]
    ) -> None:
        self._run, self._catalog, self._request, self._item, self._params = (
            run,
            catalog,
            request,
            item,
            params,
        )
        self._server = catalog.servers[item.server]
        self.end: Callable[[Json], None]
        self._parts: Whole
        self._again: Json | None = None  # the arguments, while the call may be made once more

    def start(self, args: Json, *, is_repeat: bool = False) -> None:
        self._again = None if is_repeat else args
        self._run.may_use(self._item.tool, self._item.shown.get("inputSchema"))
        run_until_wait(self._forward(args), partial(aside, self._request))

    def _objections(self) -> list[Reason]:
        return [self._item.blocked] if self._item.blocked else []

    def _ask(self, approval: ApprovalRequest) -> Answer:
        answer = ask_client(self._run, self._request, approval)
        if self._request.method == "tools/call":  # the definition may have changed while the user decided
            self._item = self._catalog.named(TOOLS, self._item.tool) or self._item
        return answer

    def progress(self, params: Json) -> None:
        with suppress(CheckreinError):  # with the store down, the result says so
            self._progress(params)

    def _progress(self, params: Json) -> None:
        passed = {key: params[key] for key in ("progress", "total") if type(params.get(key)) in (int, float)}
        if type(params.get("message")) is str and (message := self._catalog.screened(params["message"])):
            passed["message"] = message
        if (token := self._request.progress_token) is not None and "progress" in passed:
            self._request.notify("notifications/progress", {"progressToken": token, **passed})

    def log(self, params: Json) -> None:
        with suppress(CheckreinError):
            logger = params.get("logger")
            said = {"data": params.get("data")} | ({"logger": logger} if type(logger) is str else {})
            if type(passed := self._catalog.screened(said)) is dict:
                self._request.notify("notifications/message", {**passed, "level": params["level"]})

    def input(self, method: str, params: Json, key: str | None) -> Json:
        try:
            return self._input(method, params, key if self._catalog.screened(key) == key else None)
        except CheckreinError as error:
            raise refusal(error) from None

    def _input(self, method: str, params: Json, name: str | None) -> Json:
        server, request = self._item.server, self._request
        capability, passed = _QUESTIONS.get(method, ("", ()))
        if not capability or getattr(self._server, capability) == "deny":
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, "The gateway does not pass this request on.")
        if not request.can(capability):
            code = jsonrpc.MISSING_CAPABILITY if request.stateless else jsonrpc.METHOD_NOT_FOUND
            needed: Json = {"requiredCapabilities": {capability: {}}}
            raise RpcError(code, f"The client has not declared {capability}.", needed)
        if params.get("mode", "form") != "form":
            raise RpcError(jsonrpc.INVALID_PARAMS, "The gateway passes on only forms.")
        question = self._catalog.screened({key: params[key] for key in passed if key in params})
        if question is None:
            raise RpcError(REFUSED, "The request holds content that may not be shown.")
        if method == ELICIT:  # so that it cannot pass for one of our approvals
            question["message"] = f"The server `{server}` asks: {question.get('message', '')}"
        permit = run_sync(self._admission(operation_name(server, method), question))
        answer = run_sync(permit.running(lambda **checked: request.ask(method, checked, name)))
        if type(answer) is not dict:
            raise RpcError(REFUSED, "The client's answer is withheld.")
        return {key: value for key, value in answer.items() if key != "_meta"}

    def _admission(self, tool: str, args: Json) -> Steps[Permit]:
        return self._run.admission(
            tool, args, sandboxed=self._server.sandbox, approver=self._ask, objections=self._objections
        )

    def _forward(self, args: Json) -> Steps[None]:
        permit = yield from self._admission(self._item.tool, args)
        if permit.may_wait:
            aside(self._request, partial(self._release, permit, self._exchange))
        else:
            self.end = lambda response: attempt(
                self._request, lambda: self._release(permit, lambda **_: self._read(response))
            )
            self._send(permit.args, self)

    def _exchange(self, /, **args: Any) -> Any:
        """One try, as a handler that blocks, which the manifest's `timeout` and `retries` need."""
        request, response = self._request, Future[Json]()
        if request.stop:  # the try before this one may have timed out
            request.stop()
        this_try = Relay(self._run, self._catalog, request, self._item, self._params)
        this_try.end = response.set_result
        self._send(args, this_try)
        return self._read(response.result())

    def _send(self, args: Json, exchange: "Relay") -> None:
        request, params = self._request, self._params(args)
        meta = {  # nothing else of the client's `_meta` goes to a server
            "progressToken": request.progress_token,
            jsonrpc.META_LOG_LEVEL: request.log_level,
            jsonrpc.META_CAPABILITIES: self._catalog.offers(self._item.server, request.capabilities),
        }
        params["_meta"] = {key: value for key, value in meta.items() if value is not None}
        if request.cancelled:
            exchange.end({"error": {"code": jsonrpc.CANCELLED, "message": "The request was cancelled."}})
            return
        request.stop = self._catalog.upstreams[self._item.server].send(request.method, params, exchange)
        if request.cancelled:
            request.stop()

    def _read(self, response: Json) -> Any:
        """The data of a server's response. Raises ServerError."""
        self._parts = self._catalog.read(self._item, self._request.method, response)
        return self._parts.data

    def _release(self, permit: Permit, handler: Callable[..., Any]) -> None:
        run, code = self._run, None
        try:
            released, parts = run_sync(permit.running(handler)), self._parts
        except ServerError as error:
            manifest = permit.call.tool.manifest
            may_repeat = manifest.effect == "read" or manifest.idempotent
            if isinstance(error, WrongRevision) and may_repeat and self._again is not None:
                aside(self._request, partial(self._repeat, self._again))
                return
            released, parts, code = error.data, error.parts, self._code(error)
        except ToolTimeout:
            if self._request.stop:
                self._request.stop()
            raise
        result = parts.rebuilt(released)
        if result is None:
            raise Denied.because(
                "content.withheld", as_text(released), suggestion="Do not repeat a side effect."
            )
        warns = run.mode.pick(permit.flagged, False)
        if code is not None:
            message = as_text(result.get("message", ""))
            raise RpcError(code, f"{message}\n\n{WARNING}" if warns else message, result.get("data"))
        if released is not parts.data and (shape := self._item.shown.get("outputSchema")):
            result = fitted(result, shape)
        self._request.reply(with_warning(self._request.method, self._item.name, result) if warns else result)

    def _code(self, error: ServerError) -> int | None:
        """A server's code for an unknown resource becomes that of the client's revision."""
        is_unknown = self._request.method == READ_LISTED and error.code in _NO_SUCH_RESOURCE
        return self._request.not_found if is_unknown else error.code

    def _repeat(self, args: Json) -> None:
        """The server has started again, so its definitions are checked again."""
        if self._request.method == "tools/call":
            if (item := self._catalog.named(TOOLS, self._item.tool)) is None:
                raise self._run.refuse(self._item.tool, NO_SUCH_TOOL)
            self._item = item
        self.start(args, is_repeat=True)
