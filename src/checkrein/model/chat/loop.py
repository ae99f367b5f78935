"""Asks the model and answers its tool calls, until it has a reply or reaches a bound."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import ChatPaused, UsageError
from checkrein.engine.context import RunContext
from checkrein.model.answers import AnswerChecks
from checkrein.model.chat import posture
from checkrein.model.chat.intake import Intake, reply_key
from checkrein.model.chat.model_call import ModelCall
from checkrein.model.chat.output import Checked, Output
from checkrein.model.chat.progress import Progress, Round
from checkrein.model.chat.reply import Reply, Report
from checkrein.model.chat.shape import Schema, Shape
from checkrein.model.chat.toolbox import Toolbox
from checkrein.model.chat.transcript import Transcript
from checkrein.model.chat.waits import Blocking
from checkrein.model.signature import Tools
from checkrein.model.text import hooked, reply_filter
from checkrein.model.wire.items import Json, Request, Turn, Usage
from checkrein.model.wire.provider import provider_of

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

    def __init__(
        self,
        run: RunContext,
        waits: Blocking,
        client: object,
        *,
        model: str,
        messages: str | Iterable[Any],
        stream: bool,
        tools: Tools = (),
        api: str | None = None,
        agent: str | None = None,
        schema: Schema | None = None,
        volatile: str = "",
        verifier: Callable[..., Any] | None = None,
        **options: Any,
    ) -> None:
        self._run, self._waits, self._provider = run, waits, provider_of(client, api)
        self._format, self._settings = self._provider.format, run.spec.settings.chat
        if not (isinstance(model, str) and model and messages) or isinstance(messages, Mapping):
            raise UsageError("`chat` needs a model's name, and a text or a list of messages.")
        self._given = (
            [self._format.text_message("user", messages)] if isinstance(messages, str) else [*messages]
        )
        self._agent = agent or run.acting_agent()
        answers, shape = AnswerChecks(run, verifier), None if schema is None else Shape(schema)
        self._intake = Intake(run, self._format, model, agent, answers.label)
        self._toolbox = Toolbox(run, tools or (), self._agent, waits, answers.label)
        self._output = Output(run, self._agent, answers, shape)
        self._withholds = self._output.needs_whole_reply
        self._request = Request(
            model=model,
            messages=[],
            instruction=posture.instructions(run, answers),
            volatile=volatile,
            tools=(),
            schema=shape.schema if shape else None,
            max_tokens=self._settings.max_output_tokens,
            stream=stream,
            options=options,
        )
        self._added: list[Json] = []
        self._calls: list[ModelCall] = []
        self._has_spoken = False
        self.written: dict[int, bytes] = {}
        self.reply: Reply | None = None

    async def pieces(self) -> AsyncGenerator[str, None]:
        waits = self._waits
        await waits.with_hooks(self._open)
        for round_ in self._progress.rounds:
            await self._answer(round_)
        for _ in range(self._settings.max_steps):
            call = await waits.do(self._next_call)
            async with aclosing(self._spoken(call)) as spoken:
                async for piece in spoken:
                    yield piece
            turn, text = call.turn, call.turn.text
            if text or not turn.calls:
                text = await waits.with_hooks(
                    partial(hooked, self._run, "post_output", text, self._agent, model=self._request.model)
                )
            checked = await waits.do(self._output.check, self._format, turn, text, self._transcript.system)
            if not turn.calls:
                await waits.do(self._end, turn, checked)
                if self._withholds and checked.shown:
                    yield checked.shown
                return
            await self._answer(await waits.do(self._begin_round, turn, checked))
        raise await waits.do(self._output.refusal, Decision.of([_TOO_MANY_STEPS]))

    def _open(self) -> None:
        run, format, given = self._run, self._format, self._given
        self._transcript = transcript = Transcript.continued_by(run, format, given)
        new = transcript.read(given)
        self._progress = Progress(run, format.name, self._agent, transcript.digest)
        transcript.take(run, self._intake, new, resuming=bool(self._progress.rounds))
        if text := self._request.volatile:
            self._request = replace(self._request, volatile=self._intake.take_volatile(text))

    def _next_call(self) -> ModelCall:
        self._transcript.compact(self._run)
        request = replace(self._request, messages=self._transcript.sent[:], tools=self._toolbox.offered)
        self._calls.append(
            ModelCall(self._run, self._provider, request, self._transcript.tokens, self._agent)
        )
        return self._calls[-1]

    async def _spoken(self, call: ModelCall) -> AsyncGenerator[str, None]:
        """Make the call, and give what may be shown of its text before the end."""
        waits, gap = self._waits, "\n\n" * self._has_spoken
        through = reply_filter(self._run) if self._request.stream and not self._withholds else None
        async with aclosing(call.pieces(waits)) as pieces:
            async for piece in pieces:
                if through and (released := await waits.do(self._filtered, through.feed, piece)):
                    yield gap + released
                    gap, self._has_spoken = "", True
        if call.turn.finish == "cut":
            raise await waits.do(self._output.refusal, Decision.of([_CUT_OFF]))
        if through and (released := await waits.do(self._filtered, through.flush)):
            self._has_spoken = True
            yield gap + released

    def _filtered(self, step: Callable[..., str], *piece: str) -> str:
        with self._output.refusing():
            return step(*piece)

    def _begin_round(self, turn: Turn, checked: Checked) -> Round:
        round_ = Round(checked.messages, turn.calls)
        allowed, reason = (
            (self._settings.max_calls, _TOO_MANY_CALLS) if turn.finish == "stop" else (0, _UNFINISHED)
        )
        for call in turn.calls[allowed:]:
            round_.results[call.id] = self._toolbox.refuse(call, Decision.of([reason]))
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

    def _end(self, turn: Turn, checked: Checked) -> None:
        added = [*self._added, *checked.messages]
        self._progress.end(self._intake.seen(added) | {reply_key(checked.shown): checked.kept})
        spent = [call.spent for call in self._calls]
        active = (*posture.boundaries(self._run), *["answers"] * self._output.answers.active)
        self.reply = Reply(
            checked.shown,
            self._given + deepcopy(added),
            checked.data,
            turn.finish,
            Usage(sum(one.input_tokens for one in spent), sum(one.output_tokens for one in spent)),
            checked.reasons,
            checked.citations,
            Report(active, self.written),
        )
