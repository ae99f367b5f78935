"""Tells people of waiting calls through Apprise. Its URLs hold credentials, so nothing that it says is repeated."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from checkrein.core.approval import ApprovalRequest
from checkrein.core.errors import UsageError
from checkrein.core.extras import MissingExtra, install_hint
from checkrein.runtime.announce.courier import Courier, TryLater
from checkrein.runtime.announce.message import Message, describe
from checkrein.spec.announce import Channel
from checkrein.store.vault import Vault

if TYPE_CHECKING:
    from apprise import NotifyBase

_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_is_sending = ContextVar("checkrein_is_sending", default=False)


class Notifier:
    def __init__(
        self, name: str, settings: Channel, console: str | None, vault: Vault, mask: Callable[[Any], Any]
    ) -> None:
        if find_spec("apprise") is None:  # importing it is left to the courier's thread
            raise MissingExtra(f"`approvals.notify` needs Apprise. {install_hint('notifications')}")
        self._settings, self._console, self._vault = settings, console, vault
        self._mask = mask if settings.content else None
        self._loaded: tuple[str, NotifyBase] | None = None  # kept, since it paces its own messages
        self.courier = Courier(f"the channel `{name}`", settings)

    def announce(self, request: ApprovalRequest) -> None:
        tenants, roles = self._settings.tenants, self._settings.roles
        if (tenants is None or request.tenant in tenants) and (roles is None or request.role in roles):
            # A copy, since an approver may change the arguments that it is given.
            own = replace(request, args=deepcopy(request.args) if self._mask else {})
            message = partial(describe, own, self._console, self._mask)
            self.courier.deliver(f"The waiting approval {request.id}", lambda: self._send(message()))

    def _send(self, message: Message) -> None:
        from apprise import NotifyFormat

        service = self._service(self._url())
        is_plain = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
        with _unlogged(TryLater("Apprise failed while sending.")):
            is_sent = service.notify(
                title=message.title,
                body=message.text() if is_plain else message.markdown(),
                body_format=NotifyFormat.TEXT if is_plain else NotifyFormat.MARKDOWN,
            )
        if not is_sent:
            raise TryLater(f"{service.service_name} could not be reached, or refused the message.")

    def _url(self) -> str:
        if self._settings.secret:
            return self._vault.get(self._settings.secret).strip()
        if url := os.environ.get(self._settings.env or "", "").strip():
            return url
        raise UsageError(f"The variable `{self._settings.env}` is not set.")

    def _service(self, url: str) -> "NotifyBase":
        from apprise import Apprise, AppriseAsset

        if self._loaded is None or self._loaded[0] != url:
            unusable = UsageError("Its URL is not one that Apprise can use.")
            asset = AppriseAsset(
                app_id="Checkrein", app_desc="Checkrein", image_url_mask="", http_redirects=False
            )
            with _unlogged(unusable):
                service = Apprise.instantiate(url, asset)
            if service is None:
                raise unusable
            service.socket_connect_timeout = service.socket_read_timeout = self._settings.timeout_seconds
            self._loaded = url, service
        return self._loaded[1]


@contextmanager
def _unlogged(failure: Exception) -> Iterator[None]:
    """Drop what Apprise and its clients log in this thread, and raise `failure` in place of what they raise."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LIBRARIES:
            logger.addFilter(_is_from_elsewhere)
    before = _is_sending.set(True)
    try:
        yield
    except Exception:  # noqa: BLE001 - each of its plugins has its own
        raise failure from None
    finally:
        _is_sending.reset(before)


def _is_from_elsewhere(record: logging.LogRecord) -> bool:
    return not _is_sending.get()
