"""The way to a provider: which one may be used, and the guarded request to it."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

import anyio
import httpx2
import orjson
from starlette.datastructures import Headers

from checkrein.confine.async_transport import AsyncTransport
from checkrein.confine.egress import Egress
from checkrein.confine.exchange import Exchange
from checkrein.core.decision import Reason
from checkrein.core.errors import UsageError
from checkrein.core.mode import Mode
from checkrein.model.listed_provider import request_to, trust, with_key
from checkrein.model.wire.base import ServedFormat
from checkrein.model.wire.editor import DONE, END_OF_STREAM
from checkrein.model.wire.items import Json
from checkrein.runtime.run import Run
from checkrein.server.models import errors
from checkrein.server.models.refusals import Failure
from checkrein.spec.chat import Provider
from checkrein.spec.network import Network

_NOT_ALLOWED = Reason.deny(
    "model.not_allowed",
    "This model is not offered to this caller through this API.",
    suggestion="Use a model that is listed under `providers`.",
)


class TurnedAway(Failure):
    """The provider did no work, so nothing is charged."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.status, failure.message, failure.fields, failure.headers)
        self.status_code = failure.status


def first_to_offer(run: Run, api: str, model: str) -> Provider | None:
    caller = run.caller
    for provider in run.spec.settings.providers.values():
        if provider.api == api and provider.offers(model, caller.tenant, caller.agent):
            return provider
    return None


def provider_for(run: Run, api: str, model: str) -> Provider:
    """Raises Denied, in observe mode too: there is nowhere else to send the request."""
    if provider := first_to_offer(run, api, model):
        return provider
    raise run.refuse("model", _NOT_ALLOWED, model=model)


def exchange_for(run: Run, provider: Provider, format: ServedFormat, body: Json, given: Headers) -> Exchange:
    return checked(run, provider, format, request_to(provider, format, body, given))


def checked(run: Run, provider: Provider, format: ServedFormat, request: httpx2.Request) -> Exchange:
    """Checks and records the request, and takes its key from the vault. It blocks."""
    try:
        return Exchange(with_key(run.egress("model"), provider, format), request)
    except UsageError:
        raise Failure(503, "The provider's key is not in the vault.", {"code": "provider_key"}) from None


class Connections:
    """One server's. A connection was vetted under one set of network rules, so each set has its own pool."""

    def __init__(self) -> None:
        self._pools: list[tuple[Network, Mode, AsyncTransport]] = []

    async def send(self, exchange: Exchange) -> httpx2.Response:
        """The provider's answer, not yet read. A redirect is not followed."""
        response = await self._pool(exchange.egress).send(exchange)
        response.request = exchange.outgoing
        return response

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.pop()[2].aclose()

    def _pool(self, egress: Egress) -> AsyncTransport:
        rules = egress.rules.settings, egress.mode
        for pool in self._pools:
            if pool[:2] == rules:
                return pool[2]
        self._pools.append((*rules, AsyncTransport(None, trust())))
        return self._pools[-1][2]


async def events(response: httpx2.Response, mask: errors.Mask) -> AsyncGenerator[Json, None]:
    async for event in httpx2.EventSource(response, max_event_size=None):  # the surface bounds the whole
        if event.data == END_OF_STREAM:
            yield DONE.copy()
        elif event.data:
            with reading():
                data = orjson.loads(event.data)
            if errors.is_error(data):
                raise await errors.of_event(data, response, mask)
            yield data


async def answer(response: httpx2.Response, mask: errors.Mask) -> Json:
    """The whole of an answer that is not streamed."""
    try:
        if not response.is_success:
            raise TurnedAway(await errors.of_response(response, mask))
        await response.aread()
    finally:
        with anyio.CancelScope(shield=True):
            await response.aclose()
    with reading():
        return {**orjson.loads(response.content)}


@contextmanager
def reading() -> Iterator[None]:
    """Around whatever takes an answer apart, since a provider may send any shape."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise broken("is not in the format of its API") from None


def broken(how: str) -> Failure:
    return Failure(502, f"The provider's answer {how}.", {"code": "provider_error"})
