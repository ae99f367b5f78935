"""JSON-RPC messages as bytes, and the protocol's constants."""

import json
import math
from contextlib import suppress
from typing import Any

import orjson

Json = dict[str, Any]

STATELESS = "2026-07-28"
HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
REVISIONS = (STATELESS, *HANDSHAKES)
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

# Keys of `_meta` in the stateless revision.
META_VERSION = "io.modelcontextprotocol/protocolVersion"
META_CLIENT = "io.modelcontextprotocol/clientInfo"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
META_SERVER = "io.modelcontextprotocol/serverInfo"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
# The parameter that the `Mcp-Name` header repeats.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CONNECTION_CLOSED = -32000
REQUEST_TIMEOUT = -32001
RESOURCE_NOT_FOUND = -32002  # the stateless revision uses INVALID_PARAMS
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
CANCELLED = -32800

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
_LONG = 8192


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    @property
    def error(self) -> Json:
        """The `error` member of a response."""
        return {"code": self.code, "message": self.message} | (
            {} if self.data is None else {"data": self.data}
        )


def decode(data: bytes, max_bytes: int = MAX_BYTES) -> Json:
    """One JSON object that every parser would read alike. Raises RpcError, which never quotes `data`."""
    if len(data) > max_bytes:
        raise too_large(max_bytes)
    try:
        message = _DECODER.decode(data.decode().removeprefix("\ufeff"))
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise RpcError(PARSE_ERROR, "The message is not JSON in UTF-8.") from None
    if not isinstance(message, dict):
        raise RpcError(INVALID_REQUEST, "The message is not a JSON object.")
    # Counting brackets is the faster way for a message of many small values, but not for one long text.
    if len(data) > _LONG or data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        _check_depth(message)
    return message


def encode(message: Json) -> bytes:
    """ASCII on one line, with no line end."""
    with suppress(orjson.JSONEncodeError):  # a very large integer, or a lone surrogate
        if (data := orjson.dumps(message)).isascii():
            return data
    return _ENCODER.encode(message).encode()


def too_large(max_bytes: int) -> RpcError:
    return RpcError(INVALID_REQUEST, f"The message is over {max_bytes:,} bytes.")


def _too_deep() -> RpcError:
    return RpcError(INVALID_REQUEST, f"The message is nested more than {MAX_DEPTH} deep.")


def _check_depth(message: Json) -> None:
    level: list[Any] = [message]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise _too_deep()


def _object(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    if len(found) != len(pairs):
        raise RpcError(INVALID_REQUEST, "The message repeats a key.")
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise RpcError(PARSE_ERROR, "The message holds a number that is not finite.")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
