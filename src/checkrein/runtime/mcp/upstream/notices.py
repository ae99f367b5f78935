"""Notifications that belong to no request: asking a stateless server for them, and passing them on."""

import math
import threading
from collections import deque
from collections.abc import Callable

from checkrein.runtime.mcp import jsonrpc
from checkrein.runtime.mcp.jsonrpc import Json
from checkrein.runtime.mcp.upstream.revision import Negotiated, without_meta
from checkrein.runtime.mcp.upstream.session import ServerSession, in_background

MAX_WAITING = 256
RENEW_SECONDS = 1.0
_LISTS = ("tools", "prompts", "resources")
_HEAD_START_SECONDS = 0.25


class Notices:
    """Delivers notifications in order and off the reading thread, so the listener may call the server."""

    def __init__(self, listener: Callable[[Json], None]) -> None:
        self._listener = listener
        self._changed = threading.Condition()
        self._waiting: deque[Json] = deque()
        self._busy = False

    def post(self, message: Json) -> None:
        if message["method"] == "notifications/subscriptions/acknowledged":
            return
        change = any(message["method"] == _change(kind) for kind in _LISTS)
        notice = {"jsonrpc": "2.0", "method": message["method"]}
        if not change:
            notice["params"] = without_meta(message.get("params", {}), jsonrpc.META_SUBSCRIPTION)
        with self._changed:
            if notice not in self._waiting if change else len(self._waiting) < MAX_WAITING:
                self._waiting.append(notice)
            if not self._busy:
                self._busy = True
                in_background(self._deliver)
                if change:
                    # So that a changed tool is known of before the answer that follows the change.
                    self._changed.wait_for(lambda: not self._busy, _HEAD_START_SECONDS)

    def invalidate_lists(self, negotiated: Negotiated) -> None:
        """Report every list as changed, after a gap in which notifications may have been missed."""
        for kind in _LISTS:
            if kind in negotiated.capabilities:
                self.post({"method": _change(kind)})

    def _deliver(self) -> None:
        try:
            while notice := self._next():
                self._listener(notice)
        finally:
            with self._changed:
                if notice:
                    self._busy = False

    def _next(self) -> Json | None:
        with self._changed:
            if self._waiting:
                return self._waiting.popleft()
            self._busy = False
            self._changed.notify_all()
            return None


class Subscription:
    """A stateless server's stream of notifications. It is opened again, ever more slowly, when it ends."""

    def __init__(
        self, session: ServerSession, negotiated: Negotiated, wanted: Json, on_gap: Callable[[], None]
    ) -> None:
        self._session, self._on_gap = session, on_gap
        self._params = negotiated.outgoing({"notifications": wanted})
        self._pause, self._cancelled = RENEW_SECONDS, False
        self._open()

    def cancel(self) -> None:
        self._cancelled = True
        self._session.cancel(self._id)

    def _open(self) -> None:
        self._id = self._session.request("subscriptions/listen", self._params, math.inf, self._ended)

    def _ended(self, response: Json) -> None:
        unknown = response.get("error", {}).get("code") == jsonrpc.METHOD_NOT_FOUND
        if not (unknown or self._cancelled or self._session.lost):
            timer = threading.Timer(self._pause, self._renew)
            timer.daemon, self._pause = True, min(self._pause * 2, 60)
            timer.start()

    def _renew(self) -> None:
        if not (self._cancelled or self._session.lost):
            self._open()
            self._on_gap()


def list_changes(negotiated: Negotiated) -> Json:
    """The filter for every list change that the server offers to report."""
    return {f"{kind}ListChanged": True for kind in _LISTS if negotiated.offers(kind, "listChanged")}


def _change(kind: str) -> str:
    return f"notifications/{kind}/list_changed"
