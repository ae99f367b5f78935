"""Tells the client of changes to lists and to the resources that it follows, and of nothing else."""

from checkrein.gateway.mcp.client import Request, Send, member
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.catalog import UPDATED
from checkrein.runtime.mcp.jsonrpc import Json, RpcError

_LISTS = ("tools", "prompts", "resources")
_MOST_RESOURCES = 256

Topic = tuple[str, str | None]  # a notification's method, and its resource


class Changes:
    """After a handshake, changes go to `listener`. A stateless client hears them in a request that stays open."""

    def __init__(self) -> None:
        self.listener: Send | None = None
        self.shook_hands = False
        self._followed: set[str] = set()
        self._listening: dict[Request, set[Topic]] = {}

    def follow(self, uri: str, *, wanted: bool) -> None:
        (self._followed.add if wanted else self._followed.discard)(uri)

    def listen(self, request: Request) -> list[str]:
        """Returns the resources that the request follows."""
        asked = member(request.params, "notifications")
        uris = asked.get("resourceSubscriptions") or []
        if type(uris) is not list or len(uris) > _MOST_RESOURCES or any(type(uri) is not str for uri in uris):
            raise RpcError(
                jsonrpc.INVALID_PARAMS, f"`resourceSubscriptions` lists up to {_MOST_RESOURCES} URIs."
            )
        lists = [name for name in _LISTS if asked.get(f"{name}ListChanged")]
        granted: Json = {f"{name}ListChanged": True for name in lists}
        if uris:
            granted["resourceSubscriptions"] = uris
        _tell(request, "notifications/subscriptions/acknowledged", {"notifications": granted})
        topics: set[Topic] = {(f"notifications/{name}/list_changed", None) for name in lists}
        self._listening[request] = topics | {(UPDATED, uri) for uri in uris}
        request.stop = lambda: self._end(request)
        return uris

    def announce(self, method: str, params: Json) -> None:
        uri = params.get("uri")
        if self.listener and self.shook_hands and (uri is None or uri in self._followed):
            self.listener({"jsonrpc": "2.0", "method": method, "params": params})
        for request, topics in list(self._listening.items()):
            if (method, uri) in topics:
                _tell(request, method, params)

    def _end(self, request: Request) -> None:
        self._listening.pop(request, None)


def _tell(request: Request, method: str, params: Json) -> None:
    request.notify(method, {**params, "_meta": {jsonrpc.META_SUBSCRIPTION: request.id}})
