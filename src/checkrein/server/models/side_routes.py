"""What clients ask of a provider beside replies: token counts, compaction, embeddings and the list of models."""

import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from starlette.concurrency import run_in_threadpool

from checkrein.confine.exchange import Exchange
from checkrein.core.errors import StoreError
from checkrein.gateway.mcp.http.messages import single
from checkrein.model.embedding import Embedding
from checkrein.model.listed_provider import FORMATS, listing_of
from checkrein.model.wire import anthropic, openai_responses, strings
from checkrein.model.wire.items import Json, Usage, WireError
from checkrein.model.wire.request import MODEL_NAME
from checkrein.runtime.adapter import open_embedding
from checkrein.runtime.run import Run
from checkrein.server import access
from checkrein.server.models import upstream
from checkrein.server.models.refusals import Failure
from checkrein.server.models.relay import Relay
from checkrein.server.routing import RequestContext
from checkrein.spec.chat import Provider


class _CountTokens(anthropic.Anthropic):
    path = "/v1/messages/count_tokens"


class _Compact(openai_responses.OpenAIResponses):
    path = "/responses/compact"


class _Embeddings(openai_responses.OpenAIResponses):
    path = "/embeddings"


class SideRelay(Relay):
    """A conversation that is checked as for a reply, and goes to a route that gives none. It yields the answer."""

    def _exchange(self, provider: Provider, body: Json) -> Exchange:
        if self.request.stream:
            raise WireError("This route does not stream.")
        limits = self.request.format.limit_keys  # these routes take none
        return super()._exchange(provider, {key: body[key] for key in body if key not in limits})

    async def _ask(self, exchange: Exchange) -> AsyncGenerator[list[Json], None]:
        try:
            answer = await upstream.answer(await self._send(exchange), self._run.mask)
        except Failure as failure:
            self._fault = failure if isinstance(failure, upstream.TurnedAway) else None
            raise
        yield [await run_in_threadpool(self._checked, answer)]

    def _checked(self, answer: Json) -> Json:
        raise NotImplementedError


class TokenCount(SideRelay):
    """It has a run of its own, since clients count any part of a conversation, and it costs nothing."""

    def __init__(self, visit: RequestContext, raw: bytes) -> None:
        super().__init__(visit, _CountTokens(), raw)
        self.request.max_tokens, self._name = 1, _new_name()

    def _checked(self, answer: Json) -> Json:
        self._turn.settle(Usage(0, 0))
        self.headers.clear()
        return dict(strings.changed(answer, self._turn.shown))


class Compaction(SideRelay):
    def __init__(self, visit: RequestContext, raw: bytes) -> None:
        super().__init__(visit, _Compact(), raw)

    def _checked(self, answer: Json) -> Json:
        with upstream.reading():
            usage = self.request.format.turn({"usage": answer.get("usage")}).usage
        self._turn.settle(usage)
        return dict(strings.changed(answer, self._turn.shown))


async def embed(visit: RequestContext, body: Json) -> Json:
    model, given = body.get("model"), body.get("input")
    if not (isinstance(model, str) and MODEL_NAME.fullmatch(model)):
        raise WireError("`model` must be a name of up to 200 characters.")
    texts: list[Any] = given if isinstance(given, list) else [given]
    if not (texts and all(isinstance(text, str) for text in texts)):
        raise WireError("`input` must be text or a list of texts. The gateway cannot check token ids.")

    def admit() -> tuple[Provider, Embedding]:
        provider = upstream.provider_for(run, "openai", model)
        return provider, open_embedding(run, model, texts, provider.url)

    async with _own_run(visit) as run:
        provider, call = await run_in_threadpool(admit)
        sent = body | {"input": call.texts if isinstance(given, list) else call.texts[0]}
        tokens: int | None = 0
        try:
            exchange = await run_in_threadpool(
                upstream.exchange_for, run, provider, _Embeddings(), sent, visit.request.headers
            )
            tokens = None
            answer = await _fetch(visit, run, exchange)
            with upstream.reading():
                tokens = (answer.get("usage") or {}).get("prompt_tokens") or None
        except upstream.TurnedAway:
            tokens = 0
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await run_in_threadpool(call.settle, tokens)
    return answer


async def list_models(visit: RequestContext) -> Json:
    """Each provider's own entries, for the models that this caller's requests would take to that provider."""
    headers = visit.request.headers
    api = "anthropic" if "anthropic-version" in headers else "openai"
    found: list[Json] = []
    async with _own_run(visit) as run:
        for provider in run.spec.settings.providers.values():
            if provider.api == api and provider.serves(run.caller.tenant, run.caller.agent):
                request = listing_of(provider, headers)
                exchange = await run_in_threadpool(upstream.checked, run, provider, FORMATS[api], request)
                answer = await _fetch(visit, run, exchange)
                with upstream.reading():
                    found += [
                        one
                        for one in answer["data"]
                        if upstream.first_to_offer(run, api, one["id"]) is provider
                    ]
    first, last = (found[0]["id"], found[-1]["id"]) if found else (None, None)
    return {"object": "list", "data": found, "has_more": False, "first_id": first, "last_id": last}


async def _fetch(visit: RequestContext, run: Run, exchange: Exchange) -> Json:
    connections: upstream.Connections = visit.request.app.state.connections
    try:
        return await upstream.answer(await connections.send(exchange), run.mask)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        raise upstream.TurnedAway(upstream.broken("did not arrive")) from None
    except httpx2.HTTPError:
        raise upstream.broken("did not arrive") from None


@asynccontextmanager
async def _own_run(visit: RequestContext) -> AsyncIterator[Run]:
    agent = single(visit.request.headers, "Checkrein-Agent")
    run = await run_in_threadpool(access.open_run, visit.service, visit.token, _new_name(), agent)
    try:
        yield run
    finally:
        with anyio.CancelScope(shield=True), suppress(StoreError):
            await run_in_threadpool(run.close)


def _new_name() -> str:
    return f"side_{secrets.token_hex(12)}"
