"""A guard's receivers."""

import time
from collections.abc import Callable
from typing import Any

from checkrein.confine.egress import Egress
from checkrein.core.approval import ApprovalRequest
from checkrein.runtime.announce.endings import Endings
from checkrein.runtime.announce.notifier import Notifier
from checkrein.runtime.announce.webhook import Webhook
from checkrein.spec.models import Settings
from checkrein.store import Store
from checkrein.store.vault import Vault


class Announcer:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        egress: Egress,
        mask: Callable[[Any], Any],
        clock: Callable[[], float],
    ) -> None:
        self._receivers: list[Notifier | Webhook] = [
            Notifier(name, channel, settings.console.url, Vault(store), mask)
            for name, channel in settings.approvals.notify.items()
        ]
        self._endings = None
        if hook := settings.approvals.webhook:
            self._receivers.append(webhook := Webhook(hook, egress))
            if receiver := hook.receiver_of_endings:
                self._endings = Endings(store, receiver, webhook, clock)

    def announce(self, request: ApprovalRequest) -> None:
        """Returns at once."""
        for receiver in self._receivers:
            receiver.announce(request)
        if self._endings:
            self._endings.watch()

    def collect(self) -> None:
        if self._endings:
            self._endings.collect()

    def close(self) -> None:
        """Try what waits once more, for all receivers at once. Call it before closing the store."""
        if self._endings:
            self._endings.close()
        started = time.monotonic()
        for receiver in self._receivers:
            receiver.courier.hurry()
        for receiver in self._receivers:
            receiver.courier.close(started)
