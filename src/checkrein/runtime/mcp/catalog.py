"""What each server offers, as far as the client may see it, and where each name leads."""

import logging
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

from checkrein.core.decision import Reason
from checkrein.core.errors import CheckreinError
from checkrein.core.values import as_text, strings
from checkrein.runtime.mcp import pins
from checkrein.runtime.mcp.drift import note_listing
from checkrein.runtime.mcp.interface import GuardLike, RunLike
from checkrein.runtime.mcp.jsonrpc import (
    CANCELLED,
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    REQUEST_TIMEOUT,
    Json,
    RpcError,
)
from checkrein.runtime.mcp.operations import PROMPT, READ_LISTED, READ_UNLISTED, operation_name
from checkrein.runtime.mcp.parts import ServerError, Unanswered, Whole, WrongRevision, take_apart
from checkrein.runtime.mcp.upstream import Upstream, connect

log = logging.getLogger("checkrein")

UPDATED = "notifications/resources/updated"
NO_SUCH_TOOL = Reason.deny(
    "manifest.unknown_tool", "No server offers this tool.", suggestion="Use a tool from `tools/list`."
)
# After these, nobody knows whether the call took effect.
_UNANSWERED = (CONNECTION_CLOSED, REQUEST_TIMEOUT, CANCELLED)
_CALL_AGAIN = (
    "The call failed, probably when the tool tried to ask a question, so part of it may have run. "
    "The server is now connected in the revision of the protocol that it needs for that. Call again."
)
# A list goes out without a server that takes longer. When that one answers, the client hears of a change.
LIST_SECONDS = 10.0
# So much of a name stays as it is when the name has to be shortened.
_KEPT_START = 32
# A template with a scheme of the server's own names its data, and no place that an outsider could choose.
_OWN_SCHEME = re.compile(r"(?!(?:https?|wss?|s?ftps?|file):)[a-z][a-z0-9+.-]*:", re.IGNORECASE)


class Kind(NamedTuple):
    """One of the protocol's lists. `field` identifies an item, and `operation` is what uses one."""

    method: str
    key: str
    capability: str
    field: str
    operation: str = ""

    @property
    def changed(self) -> str:
        return f"notifications/{self.capability}/list_changed"


TOOLS = Kind("tools/list", "tools", "tools", "name")
PROMPTS = Kind("prompts/list", "prompts", "prompts", "name", PROMPT)
RESOURCES = Kind("resources/list", "resources", "resources", "uri", READ_LISTED)
TEMPLATES = Kind("resources/templates/list", "resourceTemplates", "resources", "uriTemplate", READ_UNLISTED)
KINDS = {kind.method: kind for kind in (TOOLS, PROMPTS, RESOURCES, TEMPLATES)}


class Item(NamedTuple):
    """`name` is the server's own, `tool` the engine's, and `shown` what is listed unless it is `blocked`.

    A resource `is_guess` if no server lists it or has a template for it.
    """

    server: str
    name: str
    tool: str
    shown: Json
    blocked: Reason | None = None
    is_guess: bool = False


Items = dict[str, Item]


class Catalog:
    """`announce` is given the method and parameters of a notification that a list or a resource has changed."""

    def __init__(self, guard: GuardLike, run: RunLike, announce: Callable[[str, Json], None]) -> None:
        self._guard, self._run, self._announce = guard, run, announce
        self.servers = guard.spec.settings.mcp.servers
        self.upstreams: dict[str, Upstream] = {}
        self._lists: dict[tuple[str, Kind], Future[Items]] = {}
        self._lock = threading.Lock()
        self._closed = False

    def open(self, capabilities: Json) -> None:
        """Servers are told of what the client can do at its first use of one, as far as the spec allows."""
        with self._lock:
            for name in self.servers:
                if name not in self.upstreams:
                    offers = self.offers(name, capabilities)
                    upstream = connect(self._guard, name, self._hear, run=self._run, offers=offers)
                    # Most servers that ask the client do it by a request, which only a handshake allows.
                    upstream.prefers_handshake = bool(offers)
                    self.upstreams[name] = upstream

    def offers(self, server: str, capabilities: Json) -> Json:
        """Those of a client's capabilities that the spec lets this server use."""
        kinds = (kind for kind in ("sampling", "elicitation") if kind in capabilities)
        return {kind: {} for kind in kinds if getattr(self.servers[server], kind) != "deny"}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            closing = [threading.Thread(target=upstream.close) for upstream in self.upstreams.values()]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()

    def listing(self, kind: Kind) -> list[Json]:
        """Asks the servers afresh. One that fails leaves the others' items, if there are others."""
        lists = [self._fetch(server, kind, fresh=True) for server in self.servers]
        late = wait(lists, LIST_SECONDS).not_done
        for future in late:
            future.add_done_callback(partial(self._arrived, kind))
        if lists and not late and all(future.exception() for future in lists):
            lists[0].result()
        items: Items = {}
        for future in lists:
            items |= {name: item for name, item in _ready(future).items() if name not in items}
        return [item.shown for item in items.values() if self._is_visible(item)]

    def offered_by(self, servers: Iterable[str], kind: Kind) -> Items:
        """Asks these servers afresh, and waits for all. Blocked items are among them. Raises RpcError."""
        lists = [self._fetch(server, kind, fresh=True) for server in servers]
        return {name: item for future in lists for name, item in future.result().items()}

    def known(self, kind: Kind, name: str) -> Item | None:
        """An item that is at hand, with no waiting."""
        for server in self.servers:
            if item := _ready(self._lists.get((server, kind))).get(name):
                return item
        return None

    def named(self, kind: Kind, name: str) -> Item | None:
        """A tool or a prompt. Raises RpcError if its server cannot be asked."""
        if item := self.known(kind, name):
            return item
        for server in self.servers:
            start = pins.tool_name(server, "")[: min(len(server) + 2, _KEPT_START)]
            if name.startswith(start) and (item := self._fetch(server, kind, fresh=True).result().get(name)):
                return item
        return None

    def resource(self, uri: str) -> Item | None:
        """The first server that lists the URI, else the one whose template fits best, else the only one."""
        if item := self.known(RESOURCES, uri):
            return item
        lists = [self._fetch(server, kind) for server in self.servers for kind in (RESOURCES, TEMPLATES)]
        wait(lists, LIST_SECONDS)
        if item := self.known(RESOURCES, uri):
            return item
        items = [item for future in lists for item in _ready(future).values()]
        fitting = [item for item in items if "{" in item.name and uri.startswith(item.name.partition("{")[0])]
        if fitting:
            best = max(fitting, key=lambda item: item.name.index("{"))
            own = _OWN_SCHEME.match(best.name)
            return Item(
                best.server, uri, operation_name(best.server, READ_LISTED if own else READ_UNLISTED), {}
            )
        server, *others = {item.server for item in items} or self.servers
        return None if others else Item(server, uri, operation_name(server, READ_UNLISTED), {}, is_guess=True)

    def read(self, item: Item, method: str, response: Json) -> Whole:
        """A server's response, taken apart for the engine. Raises ServerError."""
        if "error" in response:
            error = response["error"]
            code = error["code"] if type(error.get("code")) is int else INTERNAL_ERROR
            said = Whole({"message": as_text(error.get("message", "")), "data": error.get("data")})
            changed = self.upstreams[item.server].change_revision(said.data)
            if changed or code == CONNECTION_CLOSED:
                self._forget(item.server)
            if changed:
                raise WrongRevision(Whole({"message": _CALL_AGAIN}), INTERNAL_ERROR)
            raise (Unanswered if code in _UNANSWERED else ServerError)(said, code)
        parts = take_apart(method, response["result"])
        if response["result"].get("isError"):
            raise ServerError(parts)
        return parts

    def _forget(self, server: str) -> None:
        """A server that starts again may offer other definitions."""
        for kind in KINDS.values():
            self._lists.pop((server, kind), None)

    def screened(self, value: Any) -> Any:
        """A server's words that are no call's result, masked; None if they may not be shown."""
        guard = self._guard
        scans = not guard.mode.observes and guard.spec.settings.content.injection.enabled
        if scans and any(one.is_takeover for one in guard.scan("\n\n".join(strings(value)), {"injection"})):
            return None
        try:
            return self._run.screen(value)
        except CheckreinError:
            return None

    def _is_visible(self, item: Item) -> bool:
        return self._run.may_use(item.tool) and self._guard.mode.pick(not item.blocked, True)

    def _hear(self, server: str, notification: Json) -> None:
        method = notification.get("method")
        if changed := [kind for kind in KINDS.values() if kind.changed == method]:
            for kind in changed:
                self._lists.pop((server, kind), None)
            self._announce(changed[0].changed, {})
        elif method == UPDATED and type(uri := notification.get("params", {}).get("uri")) is str:
            self._announce(UPDATED, {"uri": uri})

    def _arrived(self, kind: Kind, future: Future[Items]) -> None:
        if not future.exception():
            self._announce(kind.changed, {})

    def _fetch(self, server: str, kind: Kind, *, fresh: bool = False) -> Future[Items]:
        with self._lock:
            future = self._lists.get((server, kind))
            if future is None or (future.done() and (fresh or future.exception())):
                future = self._lists[server, kind] = Future()
                threading.Thread(target=self._fill, args=(future, server, kind), daemon=True).start()
            return future

    def _fill(self, future: Future[Items], server: str, kind: Kind) -> None:
        try:
            future.set_result(self._read(server, kind))
        except RpcError as error:
            message = self.screened(error.message) or f"The server `{server}` failed."
            log.warning("No %s from `%s`: %r", kind.key, server, message)
            if kind is TOOLS and not self._closed:
                note_listing(self._guard, server, None)
            future.set_exception(RpcError(error.code, message))
        except Exception as error:  # noqa: BLE001 - requests wait for this list
            future.set_exception(
                RpcError(INTERNAL_ERROR, f"`{server}` could not be listed ({type(error).__name__}).")
            )

    def _read(self, server: str, kind: Kind) -> Items:
        upstream = self.upstreams[server]
        listed = upstream.list(kind.method, kind.key) if kind.capability in upstream.capabilities() else []
        if kind is TOOLS:
            note_listing(self._guard, server, listed)
        items: Items = {}
        for live in listed:
            if type(live) is not dict or type(own := live.get(kind.field)) is not str:
                continue
            name = pins.tool_name(server, own) if kind.field == "name" else own
            if kind is TOOLS:
                item = self._tool(server, name, live)
                if name not in items or item.blocked:  # a second definition must not hide a changed one
                    items[name] = item
            elif (shown := self.screened(live)) is not None:
                items[name] = Item(
                    server, own, operation_name(server, kind.operation), shown | {kind.field: name}
                )
        return items

    def _tool(self, server: str, name: str, live: Json) -> Item:
        verdict = pins.admitted(self._guard, server, live)
        if not isinstance(verdict, Reason):
            return Item(server, live["name"], name, verdict)
        log.warning("`%s` is blocked. %s %s", name, verdict.message, verdict.suggestion)
        return Item(server, live["name"], name, live | {"name": name}, verdict)


def _ready(future: Future[Items] | None) -> Items:
    return future.result() if future and future.done() and not future.exception() else {}
