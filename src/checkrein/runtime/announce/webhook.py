"""Posts approvals' events in the Standard Webhooks form."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import orjson

from checkrein.confine.egress import Egress
from checkrein.core.approval import ApprovalRequest
from checkrein.core.errors import UsageError
from checkrein.runtime.announce.courier import Courier, TryLater
from checkrein.spec.announce import Event, WebhookSettings

MIN_KEY_BYTES = 24
_TRY_LATER = (408, 429, *range(500, 600))


class Webhook:
    def __init__(self, settings: WebhookSettings, egress: Egress) -> None:
        self._settings, self._egress = settings, egress
        self.courier = Courier("the webhook", settings)

    def announce(self, request: ApprovalRequest) -> None:
        self._send("waiting", request.summary(), time.time())

    def announce_end(self, request: Mapping[str, Any], answer: Mapping[str, Any] | None) -> None:
        if answer is None:
            self._send("expired", request, request["expires"])
        else:
            given = {"answer": answer["answer"], "approver": answer["approver"]}
            self._send("answered", {**request, **given}, answer["time"])

    def _send(self, event: Event, data: Mapping[str, Any], happened: float) -> None:
        if event not in self._settings.events:
            return
        body = {
            "type": f"approval.{event}",
            "timestamp": datetime.fromtimestamp(happened, UTC),
            "data": {**data, "expires": datetime.fromtimestamp(data["expires"], UTC)},
        }
        encoded = orjson.dumps(body, option=orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS)
        id = data["id"] if event == "waiting" else f"{data['id']}_{event}"
        self.courier.deliver(f"The {event} approval {data['id']}", partial(self._post, id, encoded))

    def _post(self, id: str, body: bytes) -> None:
        import httpx2

        from checkrein.confine.http import client

        settings, sent = self._settings, str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": sent,
            "webhook-signature": signature(self._egress.secret(settings.secret), id, sent, body),
        }
        try:
            with (
                client(self._egress) as http,
                http.stream(
                    "POST",
                    settings.url,
                    content=body,
                    headers=headers,
                    timeout=settings.timeout_seconds,
                    follow_redirects=False,
                ) as response,
            ):
                status = response.status_code
        except (httpx2.HTTPError, OSError) as error:
            raise TryLater(f"The request failed ({type(error).__name__}).") from None
        if not 200 <= status < 300:
            raise (TryLater if status in _TRY_LATER else UsageError)(f"The receiver answered {status}.")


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
