"""Announces waiting approvals in the Standard Webhooks form, from a thread, so that no call waits for it."""

import hmac
import logging
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import UTC, datetime
from heapq import heappop, heappush
from threading import Condition, Thread
from typing import NamedTuple

import orjson

from checkrein.confine.egress import Egress
from checkrein.core.approval import ApprovalRequest
from checkrein.core.errors import CheckreinError, UsageError
from checkrein.spec.webhook import WebhookSettings

MAX_WAITING = 1000
MIN_KEY_BYTES = 24
_TRY_LATER = (408, 429, *range(500, 600))

_log = logging.getLogger("checkrein")


class _Delivery(NamedTuple):
    due: float
    id: str
    body: bytes
    retries: int = 0


class Webhook:
    def __init__(self, settings: WebhookSettings, egress: Egress) -> None:
        self._settings, self._egress = settings, egress
        self._changed = Condition()
        self._waiting: list[_Delivery] = []  # a heap, so that a retry holds up nothing behind it
        self._thread: Thread | None = None
        self._closing = False

    def announce(self, request: ApprovalRequest) -> None:
        """Returns at once."""
        with self._changed:
            self._queue(_Delivery(time.monotonic(), request.id, _body(request)))

    def close(self) -> None:
        """Try what waits once more, for `timeout_seconds` in all. Call it before closing the store."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._thread is None, self._settings.timeout_seconds)
            while self._waiting:
                _give_up(heappop(self._waiting), "The guard was closed.")
            self._closing = self._thread is not None

    def _queue(self, delivery: _Delivery) -> None:
        if len(self._waiting) >= MAX_WAITING:
            _give_up(delivery, "Too many announcements are waiting.")
            return
        heappush(self._waiting, delivery)
        self._changed.notify_all()
        if self._thread is None or not self._thread.is_alive():
            with suppress(RuntimeError):  # the process is out of threads, or is exiting
                thread = Thread(target=self._work, name="checkrein-webhook", daemon=True)
                thread.start()
                self._thread = thread

    def _work(self) -> None:
        while delivery := self._next():
            self._deliver(delivery)

    def _next(self) -> _Delivery | None:
        with self._changed:
            while self._waiting:
                delay = self._waiting[0].due - time.monotonic()
                if delay <= 0 or self._closing:
                    return heappop(self._waiting)
                self._changed.wait(delay)
            self._thread, self._closing = None, False
            self._changed.notify_all()
            return None

    def _deliver(self, delivery: _Delivery) -> None:
        import httpx2

        try:
            status = self._post(delivery)
        except UsageError as error:
            _give_up(delivery, str(error))
        except CheckreinError as error:  # a failed look-up, a time limit or a busy store may pass
            self._retry(delivery, str(error))
        except (httpx2.HTTPError, OSError) as error:
            self._retry(delivery, f"The request failed ({type(error).__name__}).")
        else:
            if not 200 <= status < 300:
                failed = self._retry if status in _TRY_LATER else _give_up
                failed(delivery, f"The receiver answered {status}.")

    def _post(self, delivery: _Delivery) -> int:
        from checkrein.confine.http import client

        settings, sent = self._settings, str(int(time.time()))
        secret = self._egress.secret(settings.secret)
        headers = {
            "content-type": "application/json",
            "webhook-id": delivery.id,
            "webhook-timestamp": sent,
            "webhook-signature": signature(secret, delivery.id, sent, delivery.body),
        }
        with (
            client(self._egress) as http,
            http.stream(
                "POST",
                settings.url,
                content=delivery.body,
                headers=headers,
                timeout=settings.timeout_seconds,
                follow_redirects=False,
            ) as response,
        ):
            return response.status_code

    def _retry(self, delivery: _Delivery, cause: str) -> None:
        delays = self._settings.retry_seconds[delivery.retries :]
        with self._changed:
            if delays and not self._closing:
                self._queue(delivery._replace(due=time.monotonic() + delays[0], retries=delivery.retries + 1))
            else:
                _give_up(delivery, cause)


def signature(secret: str, id: str, timestamp: str, body: bytes) -> str:
    """The value of `webhook-signature`."""
    digest = hmac.digest(_key(secret), f"{id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{b64encode(digest).decode()}"


def _key(secret: str) -> bytes:
    with suppress(ValueError):
        key = b64decode(secret.strip().removeprefix("whsec_"), validate=True)
        if len(key) >= MIN_KEY_BYTES:
            return key
    raise UsageError(f"A webhook's secret is `whsec_` and at least {MIN_KEY_BYTES} random bytes in base64.")


def _body(request: ApprovalRequest) -> bytes:
    data = {
        "id": request.id,
        "tool": request.tool,
        "run_id": request.run_id,
        "tenant": request.tenant,
        "reasons": sorted({reason.code for reason in request.reasons}),
        "expires": datetime.fromtimestamp(request.expires, UTC),
    }
    event = {"type": "approval.waiting", "timestamp": datetime.now(UTC), "data": data}
    return orjson.dumps(event, option=orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS)


def _give_up(delivery: _Delivery, cause: str) -> None:
    _log.warning("Approval %s was not announced, and still waits. %s", delivery.id, cause)
