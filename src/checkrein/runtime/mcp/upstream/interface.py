"""The interfaces between the gateway, a server's session and its transport."""

from collections.abc import Callable
from typing import Protocol

from checkrein.runtime.mcp.jsonrpc import Json


class RequestHandler(Protocol):
    """The gateway's side of one request. Its methods are called from the connection's threads.

    The server's later messages wait for `end`, `progress` and `log`, so those must not wait for the same server.
    """

    def end(self, response: Json) -> None:
        """Called exactly once, with `{"result": ...}` or `{"error": ...}`; a failure of the server is an error."""

    def progress(self, params: Json) -> None: ...

    def log(self, params: Json) -> None:
        """Called only if the request named a log level, for a message of that level or above."""

    def input(self, method: str, params: Json, key: str | None) -> Json:
        """Answer the server's request for sampling or input, or raise RpcError. It may block.

        `key` is the name that a stateless server gave its question.
        """


# Is given the server's name, and a notification that belongs to no request, such as a list change.
Listener = Callable[[str, Json], None]


class Peer(Protocol):
    """The session, as its transport sees it. A `cause` completes the sentence "The MCP server NAME ..."."""

    def receive(self, message: Json, origin: int | None = None) -> None:
        """`origin` is the request that the message belongs to, if the transport knows."""

    def stray(self) -> None:
        """Count something that answers no request."""

    def fail(self, request: int, cause: str, code: int = ...) -> None: ...

    def lose(self, cause: str) -> None:
        """The connection is of no more use."""


class ServerLink(Protocol):
    """A transport. Only `close` blocks."""

    def send(self, message: Json) -> None: ...

    def abandon(self, request: int) -> None:
        """Tell the server that the answer is no longer wanted."""

    def close(self) -> None: ...


def cancellation(request: int) -> Json:
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request}}
