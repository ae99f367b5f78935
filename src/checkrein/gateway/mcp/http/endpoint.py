"""The `/mcp` route: authenticates the caller, and passes each message to the caller's session."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from checkrein.core.errors import CheckreinError
from checkrein.gateway.mcp.http.callers import authenticate, bearer, granted_agent, require_ours
from checkrein.gateway.mcp.http.messages import (
    Refused,
    check_arguments,
    is_request,
    is_stateless,
    read_message,
    single,
)
from checkrein.gateway.mcp.http.sessions import ClientSession, Sessions
from checkrein.gateway.mcp.http.stream import json_response
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.store.tokens import Token, Tokens

_CANCELLED = "notifications/cancelled"
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "GET, POST, DELETE"}}
_STATELESS_STATUSES = {
    jsonrpc.METHOD_NOT_FOUND: 404,
    jsonrpc.HEADER_MISMATCH: 400,
    jsonrpc.MISSING_CAPABILITY: 400,
    jsonrpc.UNSUPPORTED_VERSION: 400,
}

log = logging.getLogger("checkrein")


class McpEndpoint:
    def __init__(
        self,
        guard_for: Callable[[Token], Guard],
        tokens: Tokens,
        hosts: Iterable[str] = (),
        identify: Callable[[str | None], Token] | None = None,
    ) -> None:
        self._hosts = frozenset(map(str.lower, hosts))
        self._identify = identify or partial(authenticate, tokens)
        self._ids = count(1)
        self.sessions = Sessions(guard_for, tokens)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.serve(None, scope, receive, send)

    async def serve(self, token: Token | None, scope: Scope, receive: Receive, send: Send) -> None:
        """`token` is given by a server that has let the request in already."""
        request, message = Request(scope, receive, send), Json()
        try:
            token = token or await run_in_threadpool(self._token, request.headers)
            agent = granted_agent(token, single(request.headers, "Checkrein-Agent"))
            if request.method == "POST":
                message = await read_message(request)
                await self._post(request, send, message, token, agent)
            else:
                await self._get_or_delete(request, send, token, agent)
        except ClientDisconnect:
            return
        except RpcError as error:
            await _refusal(error, message)(scope, receive, send)
        except CheckreinError as error:
            log.error("The gateway cannot serve a request. %s", error)
            fault = Refused(503, "The gateway cannot serve this now. See its log.", jsonrpc.INTERNAL_ERROR)
            await _refusal(fault, message)(scope, receive, send)

    def _token(self, headers: Headers) -> Token:
        require_ours(headers, self._hosts)
        token = self._identify(bearer(headers))
        if token.role not in ("agent", "admin"):
            raise Refused(403, "This token's role cannot call tools.")
        return token

    async def _post(
        self, request: Request, send: Send, message: Json, token: Token, agent: str | None
    ) -> None:
        stateless, id = is_stateless(request.headers, message), single(request.headers, "Mcp-Session-Id")
        if not is_request(message):
            if not stateless:  # a stateless client cancels by hanging up, and has nothing else to tell
                await run_in_threadpool(_tell, self.sessions.find(id, token, agent), message)
            await Response(status_code=202)(request.scope, request.receive, send)
            return
        _require_events(request.headers)
        if stateless:
            session = await run_in_threadpool(self.sessions.stateless, token, agent)
            await self._stateless_request(request, send, session, message)
        elif message["method"] == "initialize":
            session = await run_in_threadpool(self.sessions.start, token, agent)
            await _handshake_request(request, send, session, message)
        else:
            await _handshake_request(request, send, self.sessions.find(id, token, agent), message)

    async def _stateless_request(
        self, request: Request, send: Send, session: ClientSession, message: Json
    ) -> None:
        """Clients that share a token choose their ids alone, so the gateway is given ours."""
        id = next(self._ids)
        with session.stream(id) as stream:
            await run_in_threadpool(
                session.gateway.receive,
                message | {"id": id},
                lambda reply: stream.put(_readdressed(reply, message["id"])),
                partial(check_arguments, request.headers),
            )
            await stream.respond(request.scope, request.receive, send, {}, _STATELESS_STATUSES)
        if not stream.answered:
            cancel = {"jsonrpc": "2.0", "method": _CANCELLED, "params": {"requestId": id}}
            await run_in_threadpool(_tell, session, cancel)

    async def _get_or_delete(self, request: Request, send: Send, token: Token, agent: str | None) -> None:
        id = single(request.headers, "Mcp-Session-Id")
        if request.method not in ("GET", "DELETE") or id is None:
            raise Refused(405, "Use POST, or within a session, GET or DELETE.")
        session = self.sessions.find(id, token, agent)
        if request.method == "DELETE":
            await run_in_threadpool(self.sessions.close, lambda one: one is session)
            await Response(status_code=204)(request.scope, request.receive, send)
            return
        _require_events(request.headers)
        with session.stream(None) as stream:
            await stream.respond(request.scope, request.receive, send, {}, {})


async def _handshake_request(request: Request, send: Send, session: ClientSession, message: Json) -> None:
    with session.stream(message["id"]) as stream:
        await run_in_threadpool(session.gateway.receive, message, stream.put)
        await stream.respond(request.scope, request.receive, send, {"mcp-session-id": session.id}, {})


def _tell(session: ClientSession, message: Json) -> None:
    """Pass on a notification or a response. A cancelled request gets no answer, so its stream is ended."""
    session.gateway.receive(message, lambda _: None)
    cancelled = message.get("params", {}).get("requestId")
    if message.get("method") == _CANCELLED and isinstance(cancelled, str | int):
        session.end_stream(cancelled)


def _require_events(headers: Headers) -> None:
    accepted = ",".join(headers.getlist("accept")).lower() or "*/*"
    if not any(kind in accepted for kind in ("text/event-stream", "text/*", "*/*")):
        raise Refused(406, "The client must accept text/event-stream.")


def _readdressed(reply: Json, id: str | int) -> Json:
    """`reply` with the client's own id, which is also that of its subscription."""
    reply = reply if "method" in reply else reply | {"id": id}
    for key in ("params", "result"):
        meta = reply[key].get("_meta") if isinstance(reply.get(key), dict) else None
        if isinstance(meta, dict) and jsonrpc.META_SUBSCRIPTION in meta:
            reply = reply | {key: reply[key] | {"_meta": meta | {jsonrpc.META_SUBSCRIPTION: id}}}
    return reply


def _refusal(error: RpcError, message: Json) -> Response:
    status = error.status if isinstance(error, Refused) else 400
    body = {"jsonrpc": "2.0", "id": message.get("id"), "error": error.error}
    headers = error.headers if isinstance(error, Refused) else None
    return json_response(body, status, headers or _ERROR_HEADERS.get(status))
