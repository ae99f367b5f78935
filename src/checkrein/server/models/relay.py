"""One request through the gateway: to the guard, to the provider, and through the guard again."""

from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing, suppress
from functools import partial

import anyio
import httpx2
import orjson
from starlette.concurrency import run_in_threadpool

from checkrein.confine.exchange import Exchange
from checkrein.content.stream import CONTEXT
from checkrein.core.errors import CheckreinError, StoreError
from checkrein.core.values import as_text, strings
from checkrein.gateway.mcp.http import callers
from checkrein.gateway.mcp.http.messages import single
from checkrein.model.conversation import Conversation, Reply
from checkrein.model.turn import ModelTurn, output_limit
from checkrein.model.wire.base import ServedFormat, masked_options
from checkrein.model.wire.items import Json, Turn
from checkrein.model.wire.outbox import Checks, Outbox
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
    _outbox: Outbox

    def __init__(self, visit: RequestContext, format: ServedFormat, raw: bytes) -> None:
        self._visit, self.request = visit, ModelRequest(format, raw)
        self.editor = format.editor(self.request.body)
        self.reply_id: str | None = None  # of a Responses stream, once the provider has named it
        self.headers: dict[str, str] = {}
        self._name = single(visit.request.headers, CONVERSATION)
        self._endings = ExitStack()
        self._fault: BaseException | None = _NOT_SENT
        self._shown: list[str] = []
        self._sent: list[Json] = []
        self._unread: list[Json] = []
        self._unfed, self._has_fed = "", False

    async def events(self) -> AsyncGenerator[list[Json], None]:
        try:
            step = await run_in_threadpool(self._begin)
            if isinstance(step, Exchange):
                async with aclosing(self._ask(step)) as batches:
                    async for batch in batches:
                        yield batch
            else:
                yield await run_in_threadpool(self._release, step, step.extra["events"])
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
        # A reply that was held as a stream cannot answer a request for a whole one, nor the reverse.
        if (held := conversation.take_held()) and held.extra.get("stream") == request.stream:
            return held
        for kind in request.unknown:
            conversation.admit_unknown(kind)
        self._turn = turn = conversation.turn(
            request.model, request.max_tokens, request.hosted, as_text(tools), request.asides, provider.url
        )
        self._endings.callback(lambda: turn.abandon(self._fault))
        limit = output_limit(run.spec)
        protect = partial(run.protect, untrusted=True)
        body = request.outgoing(turn.values, turn.instructions, tools, max_tokens=limit, protect=protect)
        body = masked_options(body, run.protect, (request.format.messages_key, request.format.system_key))
        checks = Checks(turn.shown, turn.masked, lambda text: turn.aside(text) == text)
        repeated = [body.get("instructions"), body.get("tools")] if "input" in body else []
        self._outbox = Outbox(self.editor, checks, frozenset(strings(repeated)))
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
                            self._unread.append(event)
                            self.reply_id = self.reply_id or (event.get("response") or {}).get("id")
                            self._unfed += collector.feed(event)
                        if self._is_due() and (batch := await run_in_threadpool(self._feed)):
                            yield batch
                with upstream.reading():
                    whole = collector.turn()
            else:
                await response.aread()
                with upstream.reading():
                    self._unread.append(orjson.loads(response.content))
                    whole = format.turn(orjson.loads(response.content))  # the event is edited in place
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

    def _read(self) -> None:
        events, self._unread = self._unread, []
        for event in events:
            with upstream.reading():
                self._outbox.add(event)
                unknown = [*self.editor.unknown(event)]
            for kind in unknown:
                self._conversation.admit_unknown(kind)

    def _feed(self) -> list[Json]:
        piece, self._unfed, self._has_fed = self._unfed, "", True
        self._read()
        self._shown.append(shown := self._turn.feed(piece))
        with upstream.reading():
            return self._outgoing(self._outbox.release(shown))

    def _finish(self, whole: Turn) -> list[Json]:
        if whole.finish == "cut":
            raise upstream.broken("ended early")
        turn, context = self._turn, self._conversation.context
        if whole.usage:  # a reply that is refused has still been paid for
            turn.settle(whole.usage)
        self._read()
        for attached in whole.attached:
            context.read(attached.text or attached.type)
        rest = turn.finish(whole.text, whole.calls, whole.usage)
        if self.request.stream and not turn.withholds:
            rest = turn.feed(self._unfed) + turn.flush()
        with upstream.reading():
            events = self._outbox.close(rest)
        extra = {"events": self._outbox.checked, "stream": self.request.stream}
        return self._release(Reply("".join([*self._shown, rest]), whole.calls, extra), events)

    def _release(self, reply: Reply, events: list[Json]) -> list[Json]:
        written, editor, format = len(reply.text), self.editor, self.request.format
        released = {call.id: call for call in self._conversation.release(reply)}
        withheld = [
            {"id": call.id, "tool": call.tool, "message": reply.refused[call.id]}
            for call in reply.calls
            if call.id in reply.refused
        ]
        with upstream.reading():
            events = editor.with_calls(events, [released.get(call.id) for call in reply.calls])
            if question := reply.text[written:]:
                events = editor.with_text(events, question)
            editor.extend(events, {"checkrein": {"withheld": withheld}} if withheld else {})
            events = self._outgoing(events)
            items = [item for message in self._as_received().messages for item in format.read(message)]
        self._conversation.delivered(reply, items)
        return events

    def _outgoing(self, events: list[Json]) -> list[Json]:
        self._sent += (events := self.editor.outgoing(events))
        return events

    def _as_received(self) -> Turn:
        if not self.request.stream:
            return self.request.format.turn(self._sent[0])
        collector = self.request.format.collector()
        for event in self._sent:
            collector.feed(event)
        return collector.turn()
