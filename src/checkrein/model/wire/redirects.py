"""Checks where an SDK's own HTTP client is redirected to. Outside a guarded call, the hook does nothing."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import Any

from checkrein.core.errors import CheckreinError, UsageError

# Is given the URL that a request would go on to. Raises Denied.
Admit = Callable[[str], None]


@dataclass(slots=True)
class _Watch:
    admit: Admit
    refusal: CheckreinError | None = None


_WATCH = ContextVar[_Watch | None]("redirects", default=None)


def refuse(url: str) -> None:
    raise UsageError("The model's server redirects to another. Give the client that base URL.")


@contextmanager
def checked(clients: list[Any], admit: Admit) -> Iterator[None]:
    """Within the block, these httpx clients go on to another origin only if it is admitted."""
    for client in clients:
        if hooks := getattr(client, "event_hooks", None):
            hook = _acheck if iscoroutinefunction(client.send) else _check
            if hook not in hooks["response"]:
                hooks["response"].append(hook)
    token = _WATCH.set(watch := _Watch(admit))
    try:
        yield
    except Exception:
        if watch.refusal:
            raise watch.refusal from None
        raise
    finally:
        _WATCH.reset(token)


def _check(response: Any) -> None:
    if (watch := _WATCH.get()) and response.has_redirect_location:
        source = response.request.url
        target = source.join(response.headers["location"])
        try:
            if (target.scheme, target.netloc) != (source.scheme, source.netloc):
                watch.admit(str(target))
        except CheckreinError as refusal:
            # The SDKs retry after an exception, but give up on a redirect that leads nowhere.
            watch.refusal = refusal
            del response.headers["location"]


async def _acheck(response: Any) -> None:
    if response.has_redirect_location:
        await asyncio.to_thread(_check, response)
