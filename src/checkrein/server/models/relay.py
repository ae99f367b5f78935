"""One request through the gateway: to the guard, to the provider, and through the guard again."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack, aclosing, suppress
from functools import partial

import anyio
import httpx2
import orjson
from starlette.concurrency import run_in_threadpool

from checkrein.confine.exchange import Exchange
from checkrein.content.stream import CONTEXT
from checkrein.core.errors import CheckreinError, StoreError
from checkrein.core.values import as_text
from checkrein.gateway.mcp.http import callers
from checkrein.gateway.mcp.http.messages import single
from checkrein.model.conversation import Conversation, Reply
from checkrein.model.turn import ModelTurn
from checkrein.model.wire.base import Collector, ServedFormat
from checkrein.model.wire.items import Json, Turn
from checkrein.model.wire.request import ModelRequest
from checkrein.runtime.adapter import open_conversation
from checkrein.runtime.run import Run
from checkrein.server import access
from checkrein.server.models import errors, upstream
from checkrein.server.routing import RequestContext
from checkrein.spec.chat import Provider
from checkrein.spec.load import LOOP, require_reach

CONVERSATION = "Checkrein-Conversation"
_NOT_SENT = CheckreinError()  # a turn that is abandoned with this costs nothing


class Relay:
    """`events` yields the reply in batches, each as soon as it may be shown. The methods that are not async block."""

    _conversation: Conversation
    _run: Run
    _turn: ModelTurn

    def __init__(self, visit: RequestContext, format: ServedFormat, raw: bytes) -> None:
        self._visit, self.request = visit, ModelRequest(format, raw)
        self.writer = format.writer(self.request.body)
        self.headers: dict[str, str] = {}
        self._name = single(visit.request.headers, CONVERSATION)
        self._endings = ExitStack()
        self._fault: BaseException | None = _NOT_SENT
        self._is_started = False
        self._thoughts: list[Json] = []
        self._thoughts_read = self._thoughts_sent = 0
        self._shown: list[str] = []
        self._unfed, self._has_fed = "", False

    async def events(self) -> AsyncGenerator[list[Json], None]:
        try:
            step = await run_in_threadpool(self._begin)
            if isinstance(step, Exchange):
                async with aclosing(self._ask(step)) as batches:
                    async for batch in batches:
                        yield batch
            else:
                yield await run_in_threadpool(self._release, step, step.text)
        except httpx2.HTTPError:
            raise upstream.broken("did not arrive") from None
        finally:
            with anyio.CancelScope(shield=True), suppress(StoreError):  # the client may have gone
                await run_in_threadpool(self._endings.close)

    def _begin(self) -> Exchange | Reply:
        visit, request, headers = self._visit, self.request, self._visit.request.headers
        agent = callers.granted_agent(visit.token, single(headers, "Checkrein-Agent"))
        conversation, run = open_conversation(
            visit.service.store,
            partial(access.open_run, visit.service, visit.token, agent=agent),
            access.run_id(visit.token, agent or ""),
            self._name,
            request.items,
            f"{request.format.path} {request.model}",
        )
        self._conversation, self._run = conversation, run
        self._endings.callback(conversation.leave)
        if run.id.isascii():
            self.headers[CONVERSATION] = run.id
        require_reach(run.spec, "The model gateway", LOOP)
        provider = upstream.provider_for(run, request.format.api, request.model)
        tools = request.offered(conversation.context.offer)
        if held := conversation.take_held():
            self.writer.metadata, self._thoughts = held.extra["facts"], held.extra["thoughts"]
            return held
        self._turn = turn = conversation.turn(
            request.model, request.max_tokens, request.hosted, as_text(tools), request.asides, provider.url
        )
        self._endings.callback(lambda: turn.abandon(self._fault))
        limit = run.spec.settings.chat.max_output_tokens
        protect = partial(run.protect, untrusted=True)
        body = request.outgoing(turn.values, turn.instructions, tools, max_tokens=limit, protect=protect)
        return self._exchange(provider, body)

    def _exchange(self, provider: Provider, body: Json) -> Exchange:
        return upstream.exchange_for(
            self._run, provider, self.request.format, body, self._visit.request.headers
        )

    async def _ask(self, exchange: Exchange) -> AsyncGenerator[list[Json], None]:
        format, response = self.request.format, await self._send(exchange)
        try:
            if not response.is_success:
                self._fault = _NOT_SENT
                raise await errors.of_response(response, self._run.mask)
            if self.request.stream:
                yield []  # the client gets its headers now
                collector = format.collector()
                async with aclosing(upstream.events(response, self._run.mask)) as events:
                    async for event in events:
                        with upstream.reading():
                            self.writer.observe(event)
                            self._unfed += collector.feed(event)
                        if self._is_due() and (batch := await run_in_threadpool(self._feed, collector)):
                            yield batch
                with upstream.reading():
                    whole = collector.turn()
            else:
                await response.aread()
                with upstream.reading():
                    self.writer.observe(answer := orjson.loads(response.content))
                    whole = format.turn(answer)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()
        yield await run_in_threadpool(self._finish, whole)

    async def _send(self, exchange: Exchange) -> httpx2.Response:
        connections: upstream.Connections = self._visit.request.app.state.connections
        self._fault = None
        try:
            return await connections.send(exchange)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            self._fault = _NOT_SENT
            raise

    def _is_due(self) -> bool:
        """The first word goes at once. After it, a thread is woken only as often as the reply filter scans."""
        return len(self._unfed) > CONTEXT // 8 or (not self._has_fed and " " in self._unfed.lstrip())

    def _feed(self, collector: Collector) -> list[Json]:
        piece, self._unfed, self._has_fed = self._unfed, "", True
        if not (shown := self._turn.feed(piece)):
            return []
        if not self._is_started:  # reasoning has to come before the text
            with upstream.reading():
                so_far = collector.turn()
            self._check_thoughts(so_far)
        self._shown.append(shown)
        return [*self._text(shown)]

    def _finish(self, whole: Turn) -> list[Json]:
        if whole.finish == "cut":
            raise upstream.broken("ended early")
        turn, context = self._turn, self._conversation.context
        for attached in whole.attached:
            context.read(attached.text or attached.type)
        self._check_thoughts(whole)
        rest = turn.finish(whole.text, whole.calls, whole.usage)
        if self.request.stream and not turn.withholds:
            rest = turn.feed(self._unfed) + turn.flush()
        extra = {"facts": self.writer.metadata, "thoughts": self._thoughts}
        return self._release(Reply("".join([*self._shown, rest]), whole.calls, extra), rest)

    def _check_thoughts(self, so_far: Turn) -> None:
        """Reasoning is signed, so a block that the guard would change is left out."""
        with upstream.reading():
            found = self.writer.find_reasoning(so_far.messages)[self._thoughts_read :]
        self._thoughts_read += len(found)
        self._thoughts += [block for block, text in found if self._turn.aside(text) == text]

    def _release(self, reply: Reply, rest: str) -> list[Json]:
        written, writer = len(reply.text), self.writer
        calls = self._conversation.release(reply)
        withheld = [
            {"id": call.id, "tool": call.tool, "message": reply.refused[call.id]}
            for call in reply.calls
            if call.id in reply.refused
        ]
        return [
            *self._text(rest + reply.text[written:]),
            *self._unsent_thoughts(),
            *(event for call in calls for event in writer.call(call)),
            *writer.end({"checkrein": {"withheld": withheld}} if withheld else {}),
        ]

    def _text(self, piece: str) -> Iterator[Json]:
        if not self._is_started:
            self._is_started = True
            yield from self.writer.start()
            yield from self._unsent_thoughts()
        if piece:
            yield from self.writer.text(piece)

    def _unsent_thoughts(self) -> Iterator[Json]:
        for block in self._thoughts[self._thoughts_sent :]:
            self._thoughts_sent += 1
            yield from self.writer.reasoning(block)
