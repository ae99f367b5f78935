"""Negotiates the MCP protocol revision with a server, and converts requests and results for it."""

import time
from dataclasses import dataclass
from importlib.metadata import version
from queue import SimpleQueue

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.session import ServerSession, failure

# Some older servers say nothing to a method that they do not know.
PROBE_SECONDS = 5.0

_CLIENT = {"name": "checkrein", "version": version("checkrein")}
# A client could use these to answer a question that the gateway never saw, or to fetch a result unchecked.
_NOT_THE_CLIENTS = ("_meta", "inputResponses", "requestState", "task")
_OF_THE_REVISION = ("resultType", "ttlMs", "cacheScope")
_PER_REQUEST = (jsonrpc.META_CAPABILITIES, jsonrpc.META_LOG_LEVEL)
# What the Python SDK and FastMCP say when a tool asks the client in the other revision's way.
_NEEDS_STATELESS = ("Handler returned an invalid result", "returned an InputRequiredResult")
_NEEDS_HANDSHAKE = ("no back-channel",)


@dataclass(frozen=True, slots=True)
class Negotiated:
    """A server's capabilities and revision. `envelope` is the `_meta` that a stateless server needs each time."""

    capabilities: Json
    envelope: Json

    @property
    def stateless(self) -> bool:
        return bool(self.envelope)

    @property
    def ping(self) -> str:
        return "server/discover" if self.stateless else "ping"

    def offers(self, kind: str, feature: str) -> bool:
        features = self.capabilities.get(kind)
        return isinstance(features, dict) and features.get(feature) is True

    def outgoing(self, params: Json) -> Json:
        """A client's parameters for the server. Its `_meta` may hold credentials, so little of that is kept."""
        sent = {key: value for key, value in params.items() if key not in _NOT_THE_CLIENTS}
        meta = self.envelope if progress_token(params) is None else {**self.envelope, "progressToken": 0}
        if self.stateless:
            meta = meta | {key: value for key, value in _meta(params).items() if key in _PER_REQUEST}
        return {**sent, "_meta": meta} if meta else sent

    def is_to_blame_for(self, error: Json) -> bool:
        """Whether a call failed because it could not ask the client in this revision."""
        signs = _NEEDS_HANDSHAKE if self.stateless else _NEEDS_STATELESS
        return any(sign in error["message"] for sign in signs)

    def incoming(self, result: Json) -> Json:
        if not self.stateless:
            return result
        return without_meta(
            {k: v for k, v in result.items() if k not in _OF_THE_REVISION}, jsonrpc.META_SERVER
        )


def progress_token(params: Json) -> object:
    return _meta(params).get("progressToken")


def log_level(params: Json) -> str | None:
    return _meta(params).get(jsonrpc.META_LOG_LEVEL)


def _meta(params: Json) -> Json:
    meta = params.get("_meta")
    return meta if isinstance(meta, dict) else {}


def without_meta(holder: Json, key: str) -> Json:
    meta = holder.get("_meta")
    if not (isinstance(meta, dict) and key in meta):
        return holder
    rest = {name: value for name, value in holder.items() if name != "_meta"}
    kept = {name: value for name, value in meta.items() if name != key}
    return {**rest, "_meta": kept} if kept else rest


def wait_for(session: ServerSession, method: str, params: Json, seconds: float) -> Json:
    """The result of a request of the gateway's own. Raises RpcError."""
    responses = SimpleQueue[Json]()
    session.request(method, params, seconds, responses.put)
    response = responses.get()
    if "error" in response:
        raise RpcError(**response["error"])
    result: Json = response["result"]
    return result


def negotiate(session: ServerSession, offers: Json, seconds: float, *, probe: bool) -> Negotiated:
    """Probe for the stateless revision, else shake hands. Blocks. An RpcError never quotes the server."""
    began = time.monotonic()
    if probe and (negotiated := _discover(session, offers, min(PROBE_SECONDS, seconds / 2))):
        return negotiated
    left = max(round(seconds - (time.monotonic() - began), 1), 0.1)
    hello = {"protocolVersion": jsonrpc.HANDSHAKES[-1], "capabilities": offers, "clientInfo": _CLIENT}
    try:
        result = wait_for(session, "initialize", hello, left)
    except RpcError as error:
        # A stateless server that was slow to start has answered the probe too late.
        if error.code == jsonrpc.UNSUPPORTED_VERSION and (negotiated := _discover(session, offers, left)):
            return negotiated
        if error.code == jsonrpc.REQUEST_TIMEOUT:
            raise failure(
                session.name, f"did not answer within {seconds:g} seconds of starting.", error.code
            ) from None
        raise session.lost or failure(session.name, f"refused to connect, with error {error.code}.") from None
    if result.get("protocolVersion") not in jsonrpc.HANDSHAKES:
        raise failure(session.name, "speaks no revision of the protocol that the gateway knows.")
    session.tell("notifications/initialized")
    return Negotiated(_capabilities(result), {})


def _discover(session: ServerSession, offers: Json, seconds: float) -> Negotiated | None:
    envelope = {
        jsonrpc.META_VERSION: jsonrpc.STATELESS,
        jsonrpc.META_CLIENT: _CLIENT,
        jsonrpc.META_CAPABILITIES: offers,
    }
    try:
        result = wait_for(session, "server/discover", {"_meta": envelope}, seconds)
    except RpcError:
        return None
    versions = result.get("supportedVersions")
    stateless = isinstance(versions, list) and jsonrpc.STATELESS in versions
    return Negotiated(_capabilities(result), envelope) if stateless else None


def _capabilities(result: Json) -> Json:
    capabilities = result.get("capabilities")
    return capabilities if isinstance(capabilities, dict) else {}
