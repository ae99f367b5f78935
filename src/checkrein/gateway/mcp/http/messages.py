"""Parses a request's JSON-RPC message, and checks that its headers agree: a proxy may have routed by those."""

import json
import re
from base64 import b64encode
from decimal import Decimal

from starlette.datastructures import Headers
from starlette.requests import Request

from checkrein.gateway.mcp.client import member, require_envelope
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.headers import mirrored

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,4})?")


class Refused(RpcError):
    """A request that is answered with an HTTP error."""

    headers: dict[str, str] | None = None  # in place of those that go with the status

    def __init__(
        self, status: int, message: str, code: int = jsonrpc.INVALID_REQUEST, data: object = None
    ) -> None:
        super().__init__(code, message, data)
        self.status = status


def single(headers: Headers, name: str) -> str | None:
    values = headers.getlist(name)
    if len(values) > 1:
        raise Refused(400, f"The {name} header is repeated.", jsonrpc.HEADER_MISMATCH)
    return values[0] if values else None


async def read_message(request: Request) -> Json:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refused(415, "The Content-Type must be application/json.")
    too_large = Refused(413, jsonrpc.too_large(jsonrpc.MAX_BYTES).message)
    if int(request.headers.get("content-length", 0)) > jsonrpc.MAX_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > jsonrpc.MAX_BYTES:
            raise too_large
    message = jsonrpc.decode(bytes(body))
    if not (
        message.get("jsonrpc") == "2.0"
        and type(message.get("id", 0)) in (int, str)
        and isinstance(message.get("params", {}), dict)
        and (isinstance(message["method"], str) if "method" in message else "id" in message)
    ):
        raise Refused(400, "The body is not a JSON-RPC message.")
    return message


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def is_stateless(headers: Headers, message: Json) -> bool:
    """Whether the message is of the stateless revision. Raises Refused if its headers say otherwise."""
    params, version = message.get("params", {}), single(headers, "MCP-Protocol-Version")
    meta = params.get("_meta")
    stated = meta.get(jsonrpc.META_VERSION) if isinstance(meta, dict) else None
    stateless = stated is not None or version not in (None, *jsonrpc.HANDSHAKES)
    required = stateless and is_request(message)
    if stated is not None and stated != version:
        raise _mismatch("MCP-Protocol-Version")
    if stateless and version != jsonrpc.STATELESS:
        data = {"supported": list(jsonrpc.REVISIONS), "requested": version}
        raise Refused(400, "Unsupported protocol version.", jsonrpc.UNSUPPORTED_VERSION, data)
    if required:
        require_envelope(member(params, "_meta"))
    method = message.get("method", "")
    repeated = {"Mcp-Method": method}
    if method in jsonrpc.NAMED_BY:
        repeated["Mcp-Name"] = params.get(jsonrpc.NAMED_BY[method])
    for name, value in repeated.items():
        header = single(headers, name)
        if (required or header is not None) and not _spells(header, value):
            raise _mismatch(name)
    return stateless


def check_arguments(headers: Headers, schema: object, args: Json) -> None:
    """Each `Mcp-Param-*` header that the tool's schema names must repeat its argument, or be absent with it."""
    for name, value in mirrored(schema, args):
        header = single(headers, name)
        if value is None or header is None:
            agrees = header is value
        elif type(value) in (int, float) and _NUMBER.fullmatch(header):
            agrees = Decimal(header) == Decimal(str(value))
        else:
            agrees = _spells(header, value if isinstance(value, str) else json.dumps(value))
        if not agrees:
            raise _mismatch(name)


def _spells(header: str | None, value: object) -> bool:
    """A value that a header cannot carry comes as `=?base64?...?=`."""
    if header is None or not isinstance(value, str):
        return False
    if header.startswith("=?base64?") and header.endswith("?="):
        return header[9:-2] == b64encode(value.encode("utf-8", "surrogatepass")).decode()
    return header == value and header.isascii()


def _mismatch(name: str) -> Refused:
    return Refused(400, f"The {name} header is missing or differs from the body.", jsonrpc.HEADER_MISMATCH)
