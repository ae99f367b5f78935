"""The audit chain's state, as a page says it."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from checkrein.server.routing import RequestContext
from checkrein.server.service import Service
from checkrein.store import BrokenChain
from checkrein.store.chain import Verified
from checkrein.store.chain_watch import ChainStatus, ChainWatch

_watches: WeakKeyDictionary[Service, ChainWatch] = WeakKeyDictionary()


class Status(NamedTuple):
    tone: str
    headline: str
    detail: str
    checked: float | None


def last_check(service: Service) -> ChainStatus | None:
    return _watches.setdefault(service, ChainWatch(service.store)).latest()


def status(context: RequestContext) -> Status:
    """All tenants share one chain, so one tenant is told only whether it holds."""
    if (checked := last_check(context.service)) is None:
        return Status("", "The chain is being verified.", "Reload in a moment.", None)
    result, whole = checked.result, context.token.tenant is None
    if isinstance(result, Verified):
        pruned = f" {result.pruned:,} older ones were pruned." if result.pruned else ""
        detail = f"Records verified: {result.records:,}.{pruned}"
        return Status("allow", "The chain is intact.", detail if whole else "", checked.began)
    if isinstance(result, BrokenChain):
        detail = f"Record {result.seq}: {result.fault}." if whole else "Tell the server's operator."
        return Status("deny", "The chain is broken.", detail, checked.began)
    return Status("ask", "The chain could not be verified.", str(result) if whole else "", checked.began)
