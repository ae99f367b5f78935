"""One client's conversation with the spec's servers, apart from any transport."""

from collections.abc import Callable, Iterable
from functools import partial

from checkrein.core.approval import UNSEEN
from checkrein.core.decision import Reason
from checkrein.gateway.mcp.changes import Changes
from checkrein.gateway.mcp.client import (
    SERVER_INFO,
    CallCheck,
    Client,
    Request,
    Send,
    error_response,
    log_level,
    member,
    text,
)
from checkrein.gateway.mcp.relay import Relay
from checkrein.gateway.mcp.work import aside, attempt
from checkrein.runtime.guard import Guard
from checkrein.runtime.host_link import HostLink
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.catalog import KINDS, NO_SUCH_TOOL, PROMPTS, TOOLS, Catalog, Item
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.operations import COMPLETE, PROMPT, READ_LISTED, declare_operations, operation_name
from checkrein.runtime.run import Run

__all__ = ["Gateway", "Send", "open_run"]

_LISTEN, _SUBSCRIBE = "subscriptions/listen", "resources/subscribe"
_ONLY_WITH_A_HANDSHAKE = ("initialize", "ping", "logging/setLevel", _SUBSCRIBE, "resources/unsubscribe")
_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


def open_run(
    guard: Guard,
    id: str | None = None,
    *,
    agent: str | None = None,
    tenant: str | None = None,
    principal: str | None = None,
    roles: Iterable[str] = (),
) -> Run:
    """The one run behind all of a client's requests. It starts untrusted."""
    declare_operations(guard)
    run = guard.run(id=id, agent=agent, tenant=tenant, principal=principal, roles=roles)
    run.mark_partial()
    return run


class Gateway:
    def __init__(
        self, guard: Guard, run: Run, state: str | None = None, link: HostLink | None = None
    ) -> None:
        """`state` is named in requests for approval. It and `link` are only for a client on this machine."""
        self._run, self._link = run, link
        self._client = Client(guard.spec.settings.approvals.expire_seconds, state)
        self._changes = Changes()
        self._catalog = Catalog(guard, run, self._changes.announce)
        self._at_once: dict[str, Callable[[Request], None]] = {
            "initialize": self._initialize,
            "server/discover": self._discover,
            "ping": lambda request: request.reply({}),
            "logging/setLevel": self._set_log_level,
            _LISTEN: self._listen,
            "tools/call": self._call,
        }
        self._after_waiting: dict[str, Callable[[Request], None]] = {
            **dict.fromkeys(KINDS, self._list),
            READ_LISTED: self._read,
            _SUBSCRIBE: self._follow,
            "resources/unsubscribe": self._follow,
            PROMPT: self._prompt,
            COMPLETE: self._complete,
        }

    @property
    def busy(self) -> bool:
        """Whether a request is still being worked on."""
        return any(request.method != _LISTEN for request in list(self._client.open))

    def receive(self, message: Json, send: Send, check: CallCheck | None = None) -> None:
        """`send` gets every message that belongs to this one, the response last, from any thread.

        A notification or a response gets none. Nor does a request that the client cancels.
        """
        method, id = message.get("method"), message.get("id")
        try:
            if method is None and ("result" in message or "error" in message):
                self._client.answered(message)
            elif message.get("jsonrpc") != "2.0" or type(method) is not str:
                raise RpcError(jsonrpc.INVALID_REQUEST, "The message is not a JSON-RPC 2.0 request.")
            elif "id" not in message:
                if method == "notifications/cancelled" and type(params := message.get("params")) is dict:
                    self._client.cancel(params.get("requestId"))
            elif type(id) not in (str, int):
                raise RpcError(jsonrpc.INVALID_REQUEST, "A request's `id` is a string or an integer.")
            else:
                request = Request(self._client, message, send, check)
                attempt(request, partial(self._serve, request))
        except RpcError as error:
            send(error_response(id if type(id) in (str, int) else None, error))

    def listen(self, send: Send) -> None:
        """`send` gets the messages that belong to no request."""
        self._changes.listener = send

    def stop_asking(self) -> None:
        """The client will say no more, so end what waits for its answer."""
        for key in list(self._client.questions):
            self._client.answered({"id": key})
        for request in list(self._client.parked.values()):
            request.cancel()

    def close(self) -> None:
        """Stop the servers. The run is the caller's to end."""
        for request in list(self._client.open):
            request.cancel()
        self._catalog.close()

    def _serve(self, request: Request) -> None:
        if request.stateless and request.method in _ONLY_WITH_A_HANDSHAKE:
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"Revision {jsonrpc.STATELESS} has no such method.")
        if request.stateless and request.params.get("requestState") is not None:
            self._client.resume(request)
        elif step := self._at_once.get(request.method):
            step(request)
        elif step := self._after_waiting.get(request.method):
            self._with_servers(request, step)
        else:
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, "The gateway does not offer this method.")

    def _with_servers(self, request: Request, step: Callable[[Request], None]) -> None:
        self._catalog.open(request.capabilities)
        aside(request, partial(step, request))

    def _initialize(self, request: Request) -> None:
        asked = request.params.get("protocolVersion")
        self._client.capabilities, self._changes.shook_hands = member(request.params, "capabilities"), True
        revision = asked if asked in jsonrpc.HANDSHAKES else jsonrpc.HANDSHAKES[-1]
        request.reply({"protocolVersion": revision, "capabilities": _CAPABILITIES, "serverInfo": SERVER_INFO})

    def _discover(self, request: Request) -> None:
        request.stateless = True
        about = {"capabilities": _CAPABILITIES, "_meta": {jsonrpc.META_SERVER: SERVER_INFO}}
        request.reply({"supportedVersions": list(jsonrpc.REVISIONS), **about})

    def _set_log_level(self, request: Request) -> None:
        self._client.log_level = log_level(request.params, "level")
        request.reply({})

    def _listen(self, request: Request) -> None:
        """The stateless way to hear of changes. Each resource is subscribed to as if by its own request."""
        for uri in self._changes.listen(request):
            message = {"id": None, "method": _SUBSCRIBE, "params": {"uri": uri}}
            self._with_servers(Request(self._client, message, lambda _: None), self._read)

    def _follow(self, request: Request) -> None:
        self._changes.follow(text(request.params, "uri"), wanted=request.method == _SUBSCRIBE)
        self._read(request)

    def _list(self, request: Request) -> None:
        kind = KINDS[request.method]
        request.reply({kind.key: self._catalog.listing(kind)})

    def _call(self, request: Request) -> None:
        item = self._catalog.known(TOOLS, text(request.params, "name"))
        if item:
            self._relay_named(request, item)
        else:
            self._with_servers(request, self._find_and_call)

    def _find_and_call(self, request: Request) -> None:
        name, run = request.params["name"], self._run
        if (item := self._catalog.named(TOOLS, name)) is None:
            raise run.refuse(name, NO_SUCH_TOOL)
        self._relay_named(request, item)

    def _prompt(self, request: Request) -> None:
        item = _found(self._catalog.named(PROMPTS, text(request.params, "name")), "prompt")
        args = {"name": item.name, "arguments": member(request.params, "arguments")}
        self._relay(
            request, item, args, lambda args: {"name": item.name, "arguments": args.get("arguments", {})}
        )

    def _read(self, request: Request) -> None:
        uri = text(request.params, "uri")
        if (item := self._catalog.resource(uri)) is None or (item.is_guess and self._is_made_up(item)):
            raise RpcError(request.not_found, "No server offers this resource.", {"uri": uri})
        self._relay(request, item, {"uri": uri}, dict)

    def _is_made_up(self, item: Item) -> bool:
        """Nobody is asked to approve a URI that neither a server nor the run knows. It is recorded as denied."""
        run, args = self._run, {"uri": item.name}
        if {origin.source for origin in run.origins(item.tool, args)} != {UNSEEN}:
            return False
        objections = run.mode.pick(run.check(item.tool, args).objections, ())
        if not objections or not all(one.code.startswith("flow.") for one in objections):
            return False
        first = objections[0]
        run.refuse(item.tool, Reason.deny(first.code, first.message, suggestion="Use a listed resource."))
        return True

    def _complete(self, request: Request) -> None:
        ref = member(request.params, "ref")
        if ref.get("type") == "ref/prompt":
            item = _found(self._catalog.named(PROMPTS, text(ref, "name")), "prompt")
            ref = {"type": "ref/prompt", "name": item.name}
        else:
            item = _found(self._catalog.resource(text(ref, "uri")), "resource")
            ref = {"type": "ref/resource", "uri": item.name}
        args: Json = {
            key: member(request.params, key) for key in ("argument", "context") if key in request.params
        }
        self._relay(
            request, item._replace(tool=operation_name(item.server, COMPLETE)), {"ref": ref, **args}, dict
        )

    def _relay_named(self, request: Request, item: Item) -> None:
        args = member(request.params, "arguments")
        if request.check and not item.blocked:
            request.check(item.shown.get("inputSchema"), args)
        self._relay(request, item, args, lambda args: {"name": item.name, "arguments": args})

    def _relay(self, request: Request, item: Item, args: Json, params: Callable[[Json], Json]) -> None:
        run = self._link.run_for(item.tool, args) if self._link else self._run
        Relay(run, self._catalog, request, item, params).start(args)


def _found(item: Item | None, noun: str) -> Item:
    if item is None:
        raise RpcError(jsonrpc.INVALID_PARAMS, f"No server offers this {noun}.")
    return item
