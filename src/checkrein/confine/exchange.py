"""One HTTP request from its check to its last byte: what the sync and async clients share."""

import time
import weakref
from contextvars import ContextVar
from typing import NamedTuple

import httpx2

from checkrein.confine.connect import resolve, vetted_addresses
from checkrein.confine.egress import Egress, added_headers, refused_headers
from checkrein.core.decision import Reason
from checkrein.core.errors import Denied
from checkrein.parse.http_request import RequestContent
from checkrein.parse.url import Url, parse_url

_TRAIL = "checkrein.trail"
# Any header can hold a credential, so only these follow a redirect to another origin.
_HARMLESS_HEADERS = frozenset(
    {"accept", "accept-encoding", "accept-language", "connection", "range", "user-agent"}
    | {"content-encoding", "content-length", "content-type", "transfer-encoding"}
)
_UPGRADE = Reason.deny(
    "network.upgrade",
    "An HTTP request may not switch protocols.",
    suggestion="Use `run.websocket`, which keeps to the limits.",
)


class _Trail(NamedTuple):
    """A redirect chain's origin and deadline. Kept in the request's extensions, which httpx2 copies along."""

    first: weakref.ref[httpx2.Request]
    origin: str | None  # None once a redirect has left it
    deadline: float


class Exchange:
    """One checked HTTP request. Making one blocks, to check and audit it. `outgoing` is the copy to send."""

    def __init__(self, egress: Egress, request: httpx2.Request) -> None:
        self.egress = egress
        self.method = request.method
        written = str(request.url)
        url = parse_url(written)
        self.href = url.href if url else written

        trail = _followed(request, url, egress.limits.timeout)
        self.deadline = trail.deadline
        headers = request.headers.raw
        if trail.origin is None and not egress.mode.observes:
            headers = [header for header in headers if _name(header) in _HARMLESS_HEADERS]

        own = request.headers.get("authorization") if egress.own_authorization else None
        if own:  # like an added header, it is neither refused nor shown to the policy
            headers = [header for header in headers if _name(header) != "authorization"]

        names = [_name(header) for header in headers]
        reasons = [
            *egress.rules.check_parsed(url, surface=egress.surface, method=self.method, hosts=egress.hosts()),
            *refused_headers(egress, names),
            *([_UPGRADE] if "upgrade" in names else []),
        ]
        sent = b"".join(request.stream) if type(request.stream) is httpx2.ByteStream else None
        pairs = zip(names, (value.decode(errors="replace") for _, value in headers), strict=True)
        egress.admit(self.method, self.href, reasons, RequestContent(self.href, pairs, sent))

        replaced = added_headers(egress, self.method, url) if url and trail.origin else {}
        if own and trail.origin:
            replaced["authorization"] = own
        target, extensions = request.url, request.extensions
        if url and not egress.mode.observes:
            # `Host`, `sni_hostname` and `target` could each name something other than what was checked.
            replaced = {"host": url.authority, **replaced}
            target = request.url if self.href == written else httpx2.URL(self.href)
            timeouts = extensions.get("timeout", {})
            extensions = {"timeout": {**timeouts, "pool": self.time_left(timeouts.get("pool"))}}
        self.outgoing = httpx2.Request(
            self.method,
            target,
            headers=[
                *((name.encode(), value.encode()) for name, value in replaced.items()),
                *(header for header, name in zip(headers, names, strict=True) if name not in replaced),
            ],
            stream=request.stream,
            extensions=extensions,
        )

    def addresses(self, host: str, port: int) -> list[str]:
        """Resolve the host to checked addresses. Blocks."""
        try:
            return vetted_addresses(self.egress.rules, self.egress.resolver, host, port, self.egress.surface)
        except Denied as denied:
            reason = denied.decision.reasons[0]
        self.stop(reason)
        return resolve(self.egress.resolver, host, port)

    def stop(self, reason: Reason) -> None:
        """Record a refusal, and raise it unless only observing. Blocks."""
        self.egress.stop(self.method, self.href, reason)

    def time_left(self, timeout: float | None) -> float | None:
        """The caller's timeout for one step, cut short at the deadline."""
        if self.egress.mode.observes:
            return timeout
        # A timeout of zero would make the socket non-blocking.
        left = max(self.deadline - time.monotonic(), 1e-6)
        return left if timeout is None else min(left, timeout)

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    def too_slow(self) -> Reason:
        return self.past_limit("timeout", f"The request took over {self.egress.limits.timeout:g} seconds.")

    def past_limit(self, key: str, message: str) -> Reason:
        path = ("surfaces", self.egress.surface, key)
        suggestion = f"If such answers are expected, change `network.{'.'.join(path)}`."
        return self.egress.rules.deny(key, message, suggestion, *path)


# The exchange on whose behalf the connection pool is working.
current: ContextVar[Exchange] = ContextVar("checkrein_exchange")


def _name(header: tuple[bytes, bytes]) -> str:
    return header[0].decode("latin-1").lower()


def _followed(request: httpx2.Request, url: Url | None, timeout: float) -> _Trail:
    origin = url.origin if url else None
    trail: _Trail | None = request.extensions.get(_TRAIL)
    if trail is None or trail.first() is request:
        trail = _Trail(weakref.ref(request), origin, time.monotonic() + timeout)
    elif trail.origin != origin:
        trail = trail._replace(origin=None)
    request.extensions = {**request.extensions, _TRAIL: trail}
    return trail
