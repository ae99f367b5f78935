"""The model gateway: OpenAI's and Anthropic's endpoints, with the guard between a client and its provider."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from checkrein.core.errors import CheckreinError
from checkrein.gateway.mcp.http.callers import bearer
from checkrein.gateway.mcp.http.messages import single
from checkrein.model.conversation import Held
from checkrein.model.wire import anthropic, openai_chat, openai_responses
from checkrein.model.wire.base import ServedFormat
from checkrein.model.wire.items import Json
from checkrein.server.access import AGENTS, Refused, authenticate
from checkrein.server.models.refusals import error_body, failure_of, refuse
from checkrein.server.models.relay import CONVERSATION, Relay
from checkrein.server.models.upstream import Connections
from checkrein.server.routing import RequestContext, endpoint, json_reply
from checkrein.server.service import Service
from checkrein.store.tokens import Token

_REFUSALS = (Refused, CheckreinError, Held)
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
_gateway = partial(endpoint, "POST", roles=AGENTS, headers=_HEADERS, identify=_by_key, refuse=refuse)


@_gateway("/v1/chat/completions", summary="The model gateway, as OpenAI's Chat Completions")
async def chat_completions(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, openai_chat.FORMAT)


@_gateway("/v1/responses", summary="The model gateway, as OpenAI's Responses")
async def responses(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, openai_responses.FORMAT)


@_gateway("/v1/messages", summary="The model gateway, as Anthropic's Messages")
async def messages(visit: RequestContext) -> ASGIApp:
    return await _serve(visit, anthropic.FORMAT)


ROUTES = [chat_completions, responses, messages]


async def _serve(visit: RequestContext, format: ServedFormat) -> ASGIApp:
    """The status waits for the first thing that may be shown, so that a refusal before it is an HTTP error."""
    raw = await visit.request.body()
    read = partial(Relay, visit, format, raw)
    relay = read() if len(raw) <= _READ_IN_PLACE_BYTES else await run_in_threadpool(read)
    batches = relay.events()
    try:
        first = await anext(batches)
    except _REFUSALS as error:
        response: Response = refuse(visit.request, failure_of(error))
        response.headers.update(relay.headers)
        return response
    if relay.request.stream:
        return partial(_stream, relay, first, batches)
    await batches.aclose()
    return json_reply(relay.writer.whole(), headers=relay.headers)


async def _stream(
    relay: Relay,
    first: list[Json],
    batches: AsyncGenerator[list[Json], None],
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    writer = relay.writer

    async def encoded() -> AsyncGenerator[bytes, None]:
        yield b"".join(map(writer.encode, first))
        try:
            async for batch in batches:
                yield b"".join(map(writer.encode, batch))
        except _REFUSALS as error:
            yield writer.encode(writer.error(error_body(failure_of(error))))

    headers = {**relay.headers, "Cache-Control": "no-store"}
    async with aclosing(batches), aclosing(encoded()) as body:
        await StreamingResponse(body, headers=headers, media_type="text/event-stream")(scope, receive, send)
