"""Asks the model and answers its tool calls, until it has a reply or reaches a bound."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from checkrein.core.action import Action
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.errors import ChatPaused, UsageError
from checkrein.engine.authorize import admit_model_server
from checkrein.engine.context import RunContext
from checkrein.engine.waits import Steps
from checkrein.model.answers import AnswerChecks
from checkrein.model.chat import spill
from checkrein.model.chat.reply import MISFIT, Reply, Report, Schema, Shape, boundaries
from checkrein.model.chat.toolbox import Progress, Round, ServerTools, Toolbox
from checkrein.model.chat.transcript import Transcript
from checkrein.model.chat.waits import Blocking
from checkrein.model.context import admit_hosted
from checkrein.model.history import History, Prompt, tokens_in
from checkrein.model.signature import Tools
from checkrein.model.text import protect
from checkrein.model.turn import ModelTurn, guidance, output_limit
from checkrein.model.wire.base import masked_options
from checkrein.model.wire.common import json_of
from checkrein.model.wire.items import Item, Json, Message, Request, Turn, Usage
from checkrein.model.wire.provider import provider_of, url_of
from checkrein.store.audit import Written

_CUT_OFF = Reason.deny(
    "reply.cut_off", "The model's reply broke off.", suggestion="Make the same call again."
)
_UNFINISHED = Reason.deny(
    "chat.unfinished_call",
    "The reply ended before its tool calls were complete.",
    suggestion="Raise `chat.max_output_tokens`.",
)
_TOO_MANY_CALLS = Reason.deny(
    "chat.max_calls", "One reply made too many tool calls.", suggestion="Raise `chat.max_calls`."
)
_TOO_MANY_STEPS = Reason.deny(
    "chat.max_steps",
    "The model kept calling tools and gave no answer.",
    suggestion="Make the same call again to go on, or raise `chat.max_steps`.",
)


class Loop:
    """`reply` is set once `pieces` has ended. `written` collects the audit records."""

    _progress: Progress
    _transcript: Transcript
    _said: Turn  # the model's newest reply, unchecked

    def __init__(
        self,
        run: RunContext,
        waits: Blocking,
        server_tools: ServerTools,
        client: object,
        *,
        model: str,
        messages: str | Iterable[Any],
        stream: bool,
        tools: Tools = (),
        hosted_tools: Iterable[object] = (),
        servers: str | Iterable[str] = (),
        api: str | None = None,
        agent: str | None = None,
        schema: Schema | None = None,
        volatile: str = "",
        verifier: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        self._run, self._waits, self._provider = run, waits, provider_of(client, api, self._admit_redirect)
        self._format, self._settings = self._provider.format, run.spec.settings.chat
        if not (isinstance(model, str) and model and messages) or isinstance(messages, Mapping):
            raise UsageError("`chat` needs a model's name, and a text or a list of messages.")
        self._given = (
            [self._format.text_message("user", messages)] if isinstance(messages, str) else [*messages]
        )
        self._history = History(run, agent, run.running_call(), trusted=True)
        self._answers, self._shape = AnswerChecks(run, verifier), None if schema is None else Shape(schema)
        self._toolbox = Toolbox(self._history, tools or (), waits)
        self._server_tools = partial(server_tools, servers, self._history.agent) if servers else dict
        self._request = Request(
            model=model,
            messages=[],
            instruction=guidance(run, self._answers),
            volatile=volatile,
            tools=(),
            hosted_tools=[*map(self._hosted, hosted_tools or ())],
            schema=self._shape.schema if self._shape else None,
            max_tokens=output_limit(run.spec),
            stream=stream,
            options=options,
        )
        self._added: list[Json] = []
        self._spent = Usage(0, 0)
        self._has_spoken = False
        self.written: list[Written] = []
        self.reply: Reply | None = None

    async def pieces(self) -> AsyncGenerator[str, None]:
        waits = self._waits
        await waits.with_hooks(self._open)
        for round_ in self._progress.rounds:
            await self._answer(round_)
        for _ in range(self._settings.max_steps):
            turn, body = await waits.drive(self._admitting(), lambda one: one[0].settle(Usage(0, 0)))
            streams = self._request.stream and not (turn.withholds or self._shape)
            async with aclosing(self._spoken(turn, body, streams=streams)) as spoken:
                async for piece in spoken:
                    yield piece
            if calls := await waits.with_hooks(partial(self._finish, turn)):
                await self._answer(calls)
                continue
            if self.reply and self.reply.text and (turn.withholds or self._shape):
                yield self.reply.text
            return
        reply = Action.named("reply", self._history.agent)
        raise await waits.do(self._run.denial, reply, Decision.of([_TOO_MANY_STEPS]))

    def _admit_redirect(self, url: str) -> None:
        admit_model_server(self._run, url_of(self._provider) or "", self._history.agent, url)

    def _hosted(self, given: object) -> Json:
        tool = None if isinstance(given, str) or callable(given) else json_of(given)
        if not (tool and self._format.hosted_names(tool)):
            raise UsageError(
                "`hosted_tools` lists definitions of the provider's own tools. Give your own as `tools`."
            )
        return tool

    def _open(self) -> None:
        run, history, format, model = self._run, self._history, self._format, self._request.model
        self._toolbox.add(self._server_tools())
        self._transcript = transcript = Transcript.continued_by(run, format, self._given)
        new = transcript.read(self._given)
        self._progress = Progress(run, format.name, history.agent, transcript.digest)
        for name in format.hosted_in(self._request.options, self._request.hosted_tools, new):
            admit_hosted(history, name)
        with history.refusing():
            options = masked_options(self._request.options, partial(protect, run))
            self._request = replace(self._request, options=options)
            transcript.take(history, model, new, resuming=bool(self._progress.rounds))
            if text := self._request.volatile:
                said = Message("system", text)
                sent = history.shown(said, text, history.match(said), model, partial(spill.shown, run))
                history.take(said)
                self._request = replace(self._request, volatile=sent)

    def _admitting(self) -> Steps[tuple[ModelTurn, Json]]:
        """The next turn and its request's body. As steps, so that a cancelled caller frees what was reserved."""
        yield from ()
        transcript, format = self._transcript, self._format
        transcript.compact(self._run)
        request = replace(self._request, messages=transcript.sent[:], tools=self._toolbox.offered)
        body = format.body(request)
        fixed = [request.instruction, request.volatile, request.schema, request.tools, request.hosted_tools]
        turn = ModelTurn(
            self._history,
            request.model,
            Prompt(transcript.system, transcript.tokens + tokens_in(fixed)),
            live=self._provider.live,
            url=url_of(self._provider),
            max_tokens=format.output_limit(request.options),
            answers=self._answers,
        )
        return turn, body

    async def _spoken(self, turn: ModelTurn, body: Json, *, streams: bool) -> AsyncGenerator[str, None]:
        """Make the call. If it `streams`, give what may be shown of its text before the end."""
        waits, gap = self._waits, "\n\n" * self._has_spoken
        async with aclosing(self._received(turn, body)) as pieces:
            async for piece in pieces:
                if streams and (released := await waits.do(turn.feed, piece)):
                    yield gap + released
                    gap, self._has_spoken = "", True
        if self._said.finish == "cut":
            raise await waits.do(turn.refusal, Decision.of([_CUT_OFF]))
        if streams and (released := await waits.do(turn.flush)):
            self._has_spoken = True
            yield gap + released

    async def _received(self, turn: ModelTurn, body: Json) -> AsyncGenerator[str, None]:
        """The reply's text as it arrives, unchecked. However the call ends, its cost is settled."""
        waits, format, end = self._waits, self._format, partial(turn.abandon, None)
        is_answered = False
        try:
            if self._request.stream:
                collector = format.collector()
                async with aclosing(waits.stream(self._provider, body)) as events:
                    async for event in events:
                        is_answered = True
                        text = collector.feed(event)
                        turn.count(text, collector.usage)
                        if text:
                            yield text
                self._said = collector.turn()
            else:
                response, is_answered = await waits.send(self._provider, body), True
                self._said = format.turn(response)
            if self._said.finish != "cut":
                end = partial(turn.settle, self._said.usage)
        except Exception as error:
            # A reply that cannot be read has still been paid for.
            if not is_answered:
                end = partial(turn.abandon, error)
            raise
        finally:
            await waits.do(end)

    def _finish(self, turn: ModelTurn) -> Round | None:
        """Check and record the model's reply. It begins a round of tool calls, or else sets `reply`."""
        run, said = self._run, self._said
        self._spent += turn.spent
        for attached in said.attached:
            self._history.take(attached)
        checked = turn.check(said.text, is_final=said.is_final)
        with turn.refusing():
            messages = self._messages(protect(run, checked.released))
        shape = self._shape if checked.is_as_written and said.is_final else None
        fits = shape.read(checked.shown) if shape else (None,)
        turn.record(checked, said.calls, ALLOWED if fits else Decision.of([MISFIT]))
        if not said.is_final:
            return self._begin_round(messages)
        added, notes = [*self._added, *messages], dict[str, Any]()
        for message in added:
            notes |= self._transcript.seen(run, message, message)
        self._progress.end(notes)
        self.reply = Reply(
            checked.shown,
            self._given + deepcopy(added),
            fits[0] if fits else None,
            said.finish,
            self._spent,
            checked.reasons,
            checked.citations,
            Report((*boundaries(run), *["answers"] * self._answers.active), self.written),
        )
        return None

    def _messages(self, kept: str) -> list[Json]:
        """The model's reply for later prompts, with `kept` as its text."""
        format, said = self._format, self._said
        if not (kept.strip() or said.calls or said.attached):
            return []  # providers refuse an empty message, and reasoning with nothing after it
        if kept != said.text and said.is_final and not (said.attached and said.text):
            return [format.normalize(format.text_message("assistant", kept), leading=False)]
        texts = iter([kept])

        def edit(item: Item, value: Any) -> Any:
            if not isinstance(item, Message):
                return protect(self._run, value)
            # The whole text goes into the first block. Providers refuse an empty one.
            return value if kept == said.text else next(texts, "") or "…"

        return [format.rewrite(message, edit) for message in said.messages]

    def _begin_round(self, messages: list[Json]) -> Round:
        said = self._said
        round_ = Round(messages, said.calls)
        allowed, reason = (
            (self._settings.max_calls, _TOO_MANY_CALLS) if said.finish == "stop" else (0, _UNFINISHED)
        )
        for call in said.calls[allowed:]:
            round_.results[call.id] = self._toolbox.refuse(call, reason)
        self._progress.rounds.append(round_)
        return round_

    async def _answer(self, round_: Round) -> None:
        try:
            asked = await self._waits.each(self._toolbox.answer(round_, call) for call in round_.unanswered)
        finally:
            if round_ is self._progress.rounds[-1]:
                await self._waits.do(self._progress.save)
        if waiting := [one for one in asked if one is not None]:
            raise ChatPaused(waiting)
        results = self._format.results([round_.results[call.id] for call in round_.calls])
        self._added += [*round_.messages, *results]
        self._transcript.add([*round_.messages, *results])
