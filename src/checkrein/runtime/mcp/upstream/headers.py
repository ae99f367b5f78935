"""Builds the HTTP headers for an upstream server. No header of a client's is forwarded."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


class Headers:
    def __init__(self) -> None:
        self.of_session: dict[str, str] = {}
        self._schemas: dict[str, Any] = {}

    def learn(self, method: object, result: Json, session_id: str | None) -> None:
        if method == "initialize" and result.get("protocolVersion") in jsonrpc.HANDSHAKES:
            self.of_session = {"mcp-protocol-version": result["protocolVersion"]}
            if session_id and re.fullmatch(r"[!-~]+", session_id):
                self.of_session["mcp-session-id"] = session_id
        elif method == "tools/list" and isinstance(result.get("tools"), list):
            for tool in result["tools"]:
                if isinstance(tool, dict) and isinstance(tool.get("name"), str):
                    self._schemas[tool["name"]] = tool.get("inputSchema")

    def of(self, message: Json) -> dict[str, str]:
        headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        if not is_stateless(message):
            return headers | self.of_session
        method, params = message["method"], message["params"]
        headers |= {"mcp-protocol-version": jsonrpc.STATELESS, "mcp-method": method}
        if isinstance(name := params.get(jsonrpc.NAMED_BY.get(method)), str):
            headers["mcp-name"] = _value(name)
            if method == "tools/call":
                for header, value in mirrored(self._schemas.get(name), params.get("arguments")):
                    if value is not None:
                        headers[header] = _value(value if isinstance(value, str) else json.dumps(value))
        return headers


def is_stateless(message: Json) -> bool:
    return jsonrpc.META_VERSION in message.get("params", {}).get("_meta", ())


def mirrored(schema: object, value: object) -> Iterator[tuple[str, str | float | None]]:
    """Each header that a tool's schema names, with the argument that it repeats, if there is one."""
    if not isinstance(schema, dict):
        return
    if isinstance(properties := schema.get("properties"), dict):
        for key, child in properties.items():
            yield from mirrored(child, value.get(key) if isinstance(value, dict) else None)
    name = schema.get("x-mcp-header")
    if isinstance(name, str) and _TOKEN.fullmatch(name):
        yield f"mcp-param-{name}", value if isinstance(value, str | int | float) else None


def _value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
