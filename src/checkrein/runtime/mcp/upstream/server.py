"""A server as the gateway sees it: connected on first use, and again after a loss."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from checkrein.core.errors import UsageError
from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.interface import GuardLike, RunLike
from checkrein.runtime.mcp.jsonrpc import Json, RpcError
from checkrein.runtime.mcp.upstream.interface import Listener, Peer, RequestHandler, ServerLink
from checkrein.runtime.mcp.upstream.launch import launch
from checkrein.runtime.mcp.upstream.notices import Notices, Subscription, list_changes
from checkrein.runtime.mcp.upstream.request import ForwardedRequest
from checkrein.runtime.mcp.upstream.revision import PROBE_SECONDS, Negotiated, log_level, negotiate, wait_for
from checkrein.runtime.mcp.upstream.session import ServerSession, failure
from checkrein.runtime.mcp.upstream.stdio import StdioLink
from checkrein.spec.mcp import Server

MAX_PAGES = 1000
MAX_ITEMS = 10_000
MAX_FAILURES, FAILURE_SECONDS = 5, 30

Items = list[Json]


def connect(
    guard: GuardLike, name: str, listener: Listener, *, run: RunLike | None = None, offers: Json | None = None
) -> Upstream:
    """`offers` are the client capabilities to declare. Remote traffic is recorded under `run`."""
    if (settings := guard.spec.settings.mcp.servers.get(name)) is None:
        raise UsageError(f"There is no server {name!r} under `mcp.servers`.")

    def link(peer: Peer) -> ServerLink:
        if settings.url is None:
            return StdioLink(peer, settings, launch(guard, name, run.agent if run else None))
        from checkrein.runtime.mcp.login.account import Account
        from checkrein.runtime.mcp.upstream.http import HttpLink

        return HttpLink(peer, settings.url, settings, (run or guard).egress, Account(guard, name))

    return Upstream(name, settings, link, listener, offers or {})


class Upstream:
    """One upstream MCP server. A request that a lost connection ends is not retried: it may have taken effect."""

    def __init__(
        self,
        name: str,
        settings: Server,
        link: Callable[[Peer], ServerLink],
        listener: Listener,
        offers: Json,
    ) -> None:
        self.name, self._settings, self._link, self._offers = name, settings, link, offers
        self._notices = Notices(partial(listener, name))
        self._connecting, self._opening = threading.Lock(), threading.Lock()
        self._session: ServerSession | None = None
        self._ready: tuple[ServerSession, Negotiated] | None = None
        self._failures: deque[tuple[float, RpcError]] = deque(maxlen=MAX_FAILURES)
        self._followed: dict[str, Subscription | None] = {}
        self._closed = False
        self._log_level: tuple[ServerSession, str] | None = None
        self.prefers_handshake = False

    def capabilities(self) -> Json:
        """Blocks. Raises RpcError."""
        return self._connected()[1].capabilities

    def send(self, method: str, params: Json, handler: RequestHandler) -> Callable[[], None]:
        """Start a request, and return what cancels it. It blocks only to connect, and to set a log level."""
        try:
            session, negotiated = self._connected()
        except RpcError as error:
            handler.end({"error": error.error})
            return lambda: None
        if method in ("resources/subscribe", "resources/unsubscribe") and isinstance(params.get("uri"), str):
            if subscription := self._followed.pop(params["uri"], None):
                subscription.cancel()
            if method == "resources/subscribe" and negotiated.offers("resources", "subscribe"):
                self._followed[params["uri"]] = self._follow(session, negotiated, params["uri"])
            if negotiated.stateless and negotiated.offers("resources", "subscribe"):
                handler.end({"result": {}})
                return lambda: None
        if (level := log_level(params)) and not negotiated.stateless and "logging" in negotiated.capabilities:
            self._set_log_level(session, level)
        request = ForwardedRequest(session, negotiated, method, params, handler, self._settings.timeout)
        request.send({})
        return request.cancel

    def list(self, method: str, key: str) -> Items:
        """Every page of a list, such as `("tools/list", "tools")`, within one timeout. Raises RpcError."""
        session, negotiated = self._connected()
        seconds, began, size = self._settings.timeout, time.monotonic(), 0
        items: Items = []
        params: Json = {}
        for _ in range(MAX_PAGES):
            result = wait_for(session, method, negotiated.outgoing(params), seconds)
            page, cursor = result.get(key), result.get("nextCursor")
            if not (isinstance(page, list) and all(isinstance(item, dict) for item in page)):
                raise failure(self.name, "sent a malformed list.")
            items += page
            size += len(jsonrpc.encode(result))
            if len(items) > MAX_ITEMS:
                break
            if not cursor:
                return items
            seconds = round(self._settings.timeout - (time.monotonic() - began), 3)
            if size > self._settings.max_message_bytes:
                break
            params = {"cursor": cursor}
        raise failure(self.name, "sent a list that is too long, or has no end.")

    def change_revision(self, error: Json) -> bool:
        """If the other revision would have avoided `error`, and no call is open, reconnect in it on next use."""
        if not self._ready:
            return False
        session, negotiated = self._ready
        has_no_other = negotiated.stateless == self.prefers_handshake
        if has_no_other or not negotiated.is_to_blame_for(error) or session.busy:
            return False
        self.prefers_handshake = negotiated.stateless
        session.on_loss = partial(self._notices.invalidate_lists, negotiated)
        session.lose("was disconnected.")
        return True

    def close(self) -> None:
        """Ends the open requests, and returns once the server's processes have gone."""
        with self._opening:
            self._closed = True
        if self._session:
            self._session.close()

    def _set_log_level(self, session: ServerSession, level: str) -> None:
        if self._log_level != (session, level):
            self._log_level = session, level
            with suppress(RpcError):
                wait_for(session, "logging/setLevel", {"level": level}, PROBE_SECONDS)

    def _connected(self) -> tuple[ServerSession, Negotiated]:
        if (ready := self._ready) and not ready[0].lost:
            return ready
        began = time.monotonic()
        with self._connecting:
            if (ready := self._ready) and not ready[0].lost:
                return ready
            if self._failures and not self._closed:
                (first, _), (last, error) = self._failures[0], self._failures[-1]
                if last > began:
                    raise RpcError(error.code, error.message)
                if len(self._failures) == MAX_FAILURES and began - first < FAILURE_SECONDS:
                    rest = f"It keeps failing, so it is left alone for up to {FAILURE_SECONDS} seconds."
                    raise RpcError(error.code, f"{error.message} {rest}")
            try:
                self._ready = ready = self._connect(probe=not self.prefers_handshake)
            except RpcError as error:
                self._failures.append((time.monotonic(), error))
                raise
            return ready

    def _connect(self, *, probe: bool, last: bool = False) -> tuple[ServerSession, Negotiated]:
        if self._session:
            self._session.close()
        session = ServerSession(self.name, self._notices.post)
        with self._opening:
            if self._closed:
                raise failure(self.name, "was disconnected.")
            session.open(self._link)
            self._session = session
        try:
            negotiated = negotiate(session, self._offers, self._settings.start_timeout, probe=probe)
        except RpcError as error:
            # Some older servers exit on a method that they do not know, and some newer ones have no handshake.
            again = (
                session.lost and self._settings.command if probe else error.code != jsonrpc.REQUEST_TIMEOUT
            )
            if again and not last:
                return self._connect(probe=not probe, last=True)
            session.close()
            raise
        session.on_loss = partial(self._lost, session, negotiated)
        session.on_silence = partial(self._check_alive, session, negotiated, threading.Lock())
        if negotiated.stateless and (wanted := list_changes(negotiated)):
            Subscription(session, negotiated, wanted, partial(self._notices.invalidate_lists, negotiated))
        for uri in tuple(self._followed):
            self._followed[uri] = self._follow(session, negotiated, uri)
            if not negotiated.stateless:
                session.request("resources/subscribe", {"uri": uri}, self._settings.timeout, lambda _: None)
        return session, negotiated

    def _follow(self, session: ServerSession, negotiated: Negotiated, uri: str) -> Subscription | None:
        if not negotiated.stateless:
            return None
        update = {"method": "notifications/resources/updated", "params": {"uri": uri}}
        return Subscription(
            session, negotiated, {"resourceSubscriptions": [uri]}, partial(self._notices.post, update)
        )

    def _lost(self, session: ServerSession, negotiated: Negotiated) -> None:
        if session.lost and not self._closed:
            self._failures.append((time.monotonic(), session.lost))
            self._notices.invalidate_lists(negotiated)

    def _check_alive(self, session: ServerSession, negotiated: Negotiated, checking: threading.Lock) -> None:
        """After a timeout, ping the server, and drop the connection only if that times out too."""

        def ended(response: Json) -> None:
            if response.get("error", {}).get("code") == jsonrpc.REQUEST_TIMEOUT:
                session.lose("stopped answering.")
            checking.release()

        if checking.acquire(blocking=False):
            session.request(
                negotiated.ping, negotiated.outgoing({}), min(self._settings.timeout, PROBE_SECONDS), ended
            )
