"""The model gateway: OpenAI's and Anthropic's endpoints, with the guard between a client and its provider."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from checkrein.gateway.mcp.http.callers import bearer
from checkrein.gateway.mcp.http.messages import single
from checkrein.model.wire import anthropic, openai_chat, openai_responses
from checkrein.model.wire.request import read_body
from checkrein.server.access import AGENTS, authenticate
from checkrein.server.models.refusals import REFUSALS, failure_of, refuse
from checkrein.server.models.relay import CONVERSATION, Relay
from checkrein.server.models.side_routes import Compaction, TokenCount, embed, list_models
from checkrein.server.models.streaming import EventStream
from checkrein.server.models.upstream import Connections
from checkrein.server.routing import RequestContext, endpoint, json_reply
from checkrein.server.service import Service
from checkrein.store.tokens import Token

# A longer request would hold up the event loop while it is read.
_READ_IN_PLACE_BYTES = 16 * 1024


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    async with aclosing(Connections()) as app.state.connections:
        yield


def _by_key(service: Service, request: Request) -> Token:
    """Anthropic's SDK sends its key in a header of its own."""
    return authenticate(
        service, bearer(request.headers) or single(request.headers, anthropic.FORMAT.key_header)
    )


_HEADERS = ("Checkrein-Agent", CONVERSATION)
_route = partial(endpoint, roles=AGENTS, headers=_HEADERS[:1], identify=_by_key, refuse=refuse)
_gateway = partial(_route, "POST", headers=_HEADERS)


@_gateway("/v1/chat/completions", summary="The model gateway, as OpenAI's Chat Completions")
async def chat_completions(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, partial(Relay, visit, openai_chat.FORMAT))


@_gateway("/v1/responses", summary="The model gateway, as OpenAI's Responses")
async def responses(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, partial(Relay, visit, openai_responses.FORMAT))


@_gateway("/v1/messages", summary="The model gateway, as Anthropic's Messages")
async def messages(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, partial(Relay, visit, anthropic.FORMAT))


@_gateway("/v1/responses/compact", summary="The model gateway: compact a conversation")
async def compact_responses(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, partial(Compaction, visit))


@_route("POST", "/v1/messages/count_tokens", summary="The model gateway: count a request's tokens")
async def count_tokens(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, partial(TokenCount, visit))


@_route("POST", "/v1/embeddings", summary="The model gateway, as OpenAI's Embeddings")
async def embeddings(visit: RequestContext) -> ASGIApp:
    body = await run_in_threadpool(read_body, await visit.request.body())
    return await _answer(visit, embed(visit, body))


@_route("GET", "/v1/models", summary="The model gateway: the models that the caller may use")
async def models(visit: RequestContext) -> ASGIApp:
    return await _answer(visit, list_models(visit))


ROUTES = [chat_completions, responses, messages, compact_responses, count_tokens, embeddings, models]


async def _answer(visit: RequestContext, work: Awaitable[object]) -> Response:
    try:
        return json_reply(await work)
    except REFUSALS as error:
        return refuse(visit.request, failure_of(error))


async def _serve(visit: RequestContext, read: Callable[[bytes], Relay]) -> ASGIApp:
    """A stream's status waits only for the provider's, so a later refusal is its last event."""
    raw = await visit.request.body()
    relay = read(raw) if len(raw) <= _READ_IN_PLACE_BYTES else await run_in_threadpool(read, raw)
    batches = relay.events()
    try:
        first = await anext(batches)
    except REFUSALS as error:
        response: Response = refuse(visit.request, failure_of(error))
        response.headers.update(relay.headers)
        return response
    if relay.request.stream:
        return EventStream(relay, first, batches)
    await batches.aclose()
    return json_reply(first[0], headers=relay.headers)
