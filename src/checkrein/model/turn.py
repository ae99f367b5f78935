"""One model call that a framework makes: what goes in, what it costs, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from checkrein.core.errors import Denied
from checkrein.core.graph import UNTRUSTED, Event
from checkrein.core.values import as_text
from checkrein.engine.authorize import admit_model, was_turned_away
from checkrein.engine.entry import message
from checkrein.model.answers import AnswerChecks
from checkrein.model.chat import posture
from checkrein.model.chat.intake import for_model
from checkrein.model.chat.output import Output
from checkrein.model.chat.transcript import BYTES_PER_TOKEN
from checkrein.model.ledger import CALLS, Ledger, call_key
from checkrein.model.text import hooked, protect, render, reply, reply_filter
from checkrein.model.wire.items import Call, Item, Message, Result, Usage, value_of

if TYPE_CHECKING:
    from checkrein.model.context import AgentContext

_WITHHELD = "(This message is withheld.)"


class ModelTurn:
    """`values` has, for each item, what to send in its place, and `instructions` is the whole system prompt.

    End it with `finish`, or else with `abandon`, which leaving its `with` block does.
    """

    def __init__(
        self,
        context: "AgentContext",
        items: Sequence[Item],
        model: str,
        instructions: str,
        varies: bool,
        live: bool | None,
        max_tokens: int | None,
        offered: str = "",  # the tools' definitions, which are paid for too
    ) -> None:
        self._context, self._model, self._run = context, model, context.run
        run, agent = context.run, context.agent
        self._answers = AnswerChecks(run)
        self._output = Output(run, agent, self._answers)
        items = [Message("system", instructions), *items]
        self._system = [item.text for item in items if isinstance(item, Message) and item.role == "system"]
        texts = [as_text(value_of(item)) for item in items]
        with run.lock:
            run.sync()
            sources = [context.instruct(instructions, varies=varies) if instructions else None]
            sources += map(self._source, items[1:], texts[1:])
            self._seen = [event for event in sources if event]
            ledger = Ledger.of(run.state)
            inputs = ledger.inputs(agent, self._seen)
        prompt = max(
            (n for n, item in enumerate(items) if isinstance(item, Message) and item.role == "user"),
            default=0,
        )
        sent = [
            self._sent(ledger, *each, is_needed=n in (0, prompt))
            for n, each in enumerate(zip(items, texts, sources, strict=True))
        ]
        self.values: list[Any] = sent[1:]
        self.instructions = "\n\n".join(filter(None, (sent[0], posture.instructions(run, self._answers))))
        most = max_tokens or run.spec.settings.chat.max_output_tokens
        self._reserved = Usage(sum(map(len, (*texts, offered))) // BYTES_PER_TOKEN, most)
        self._hold = admit_model(run, model, agent, live=live, ids=inputs, **asdict(self._reserved))
        self._is_over = False
        self.withholds = self._output.needs_whole_reply
        self._filter = reply_filter(run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.abandon(error)

    def feed(self, piece: str) -> str:
        """What may be shown so far of a streamed reply. Nothing, if the turn `withholds`. Raises Denied."""
        return "" if self.withholds else self._filtered(self._filter.feed, piece)

    def flush(self) -> str:
        """The rest of a streamed reply, unless the turn `withholds`: then show what `finish` returns."""
        return "" if self.withholds else self._filtered(self._filter.flush)

    def shown(self, data: Any) -> Any:
        """JSON data with each string as a client may see it, whatever escapes hid it. Raises Denied."""
        if isinstance(data, dict):
            return {self.shown(key): self.shown(value) for key, value in data.items()}
        if isinstance(data, list):
            return [*map(self.shown, data)]
        return self._filtered(partial(reply, self._run), data) if isinstance(data, str) else data

    def finish(
        self, text: str, calls: Sequence[Call] = (), usage: Usage | None = None, *, is_final: bool = False
    ) -> str:
        """Record the model's whole reply, and return the text to show and keep. Raises Denied.

        A reply with calls `is_final` if they only deliver the text, as a framework's "done" tool does.
        """
        context, run = self._context, self._run
        written = len(text) + sum(len(as_text(call.arguments)) for call in calls)
        self._settle(usage or Usage(self._reserved.input_tokens, written // BYTES_PER_TOKEN))
        if text or is_final or not calls:
            text = hooked(run, "post_output", text, context.agent, model=self._model)
        checked = self._output.release(text, self._system, is_final=is_final or not calls)
        self._output.record()
        metadata = {CALLS: [*map(call_key, calls)]} if calls else None
        with run.lock:
            event = context.add(message("assistant", checked.released, context.agent, metadata), self._seen)
            context.released(checked.shown, event)
            if context.parent:
                context.parent.follows.append(event.id)
        return checked.shown

    def aside(self, text: str) -> str:
        """Record text that came beside the reply, such as reasoning, and return what to show and keep."""
        if not text:
            return text
        context, checked = self._context, self._output.release(text, self._system, is_final=False)
        with self._run.lock:
            event = context.add(message("assistant", checked.released, context.agent), self._seen)
            context.released(checked.shown, event)
        return checked.shown

    def abandon(self, error: BaseException | None = None) -> None:
        """The call failed or was cancelled. After `finish` this does nothing."""
        self._settle(Usage(0, 0) if error and was_turned_away(error) else self._reserved)

    def _settle(self, spent: Usage) -> None:
        if not self._is_over:
            self._is_over = True
            self._hold.settle(input_tokens=spent.input_tokens, output_tokens=spent.output_tokens)

    def _filtered(self, step: Callable[..., str], *piece: str) -> str:
        with self._output.refusing():
            return step(*piece)

    def _source(self, item: Item, text: str) -> Event | None:
        """The item's event. What the run did not record is added as untrusted."""
        context = self._context
        if isinstance(item, Call):
            ledger = Ledger.of(self._run.state)
            found = ledger.author(item, context.agent) or ledger.author(item)
            return found or context.add(message("context", text, context.agent, {CALLS: [call_key(item)]}))
        if not text and isinstance(item, Message | Result):
            return None
        # A bare "image" could match a clean message that says just that.
        text = text or f"(An attachment of the type {getattr(item, 'type', '')}.)"
        return context.find(text) or context.add(message("context", text, context.agent))

    def _sent(self, ledger: Ledger, item: Item, text: str, source: Event | None, *, is_needed: bool) -> Any:
        """A blocked message stays in the framework's history, where it must not block every later turn."""
        value = value_of(item)
        if not (source and text and not self._run.mode.observes):
            return value
        key = (type(item), getattr(item, "role", None), text, source.id)
        if key not in ledger.sent:
            try:
                sent = self._protected(item, value, source, is_screened=text in ledger.screened)
            except Denied as denied:
                if is_needed:
                    raise self._output.refusal(denied.decision, "prompt") from None
                sent = {} if isinstance(item, Call) else _WITHHELD
            ledger.sent[key] = None if sent == value else sent
        return value if ledger.sent[key] is None else ledger.sent[key]

    def _protected(self, item: Item, value: Any, source: Event, *, is_screened: bool) -> Any:
        run = self._run
        if not isinstance(item, Result):
            foreign = source.name == "context"
            return for_model(run, item, value, self._context.agent, self._model, foreign=foreign)
        if source.kind == "message" and source.name == "system":  # a refusal, or the framework's words
            return protect(run, value, "result")
        if not is_screened:
            value = protect(run, value, "result", untrusted=UNTRUSTED in source.labels)
        label = self._answers.label(source.id)
        shown = f"{label}\n" * bool(label) + render(run, value, event=source.id)
        return value if shown == as_text(value) else shown
