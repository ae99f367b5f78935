"""Takes one of the application's messages through the hooks and the content boundary, and into the run."""

from collections.abc import Callable, Sequence
from typing import Any

from checkrein.core.graph import UNTRUSTED
from checkrein.engine.context import RunContext
from checkrein.engine.entry import message as message_entry
from checkrein.engine.entry import note_key
from checkrein.engine.record import adopt, record, screened
from checkrein.flow.passages import own_words
from checkrein.model.chat import spill
from checkrein.model.text import hooked, protect
from checkrein.model.wire.formats import Format
from checkrein.model.wire.items import Attachment, Call, Item, Json, Message, Result


class Intake:
    """`agent` is the one that the caller named, if any."""

    def __init__(
        self, run: RunContext, format: Format, model: str, agent: str | None, label: Callable[[int], str]
    ) -> None:
        self._run, self._format, self._model, self._agent = run, format, model, agent
        self._state, self._spec = run.state, run.spec.digest
        self._label = label
        self._calls: list[Call] = []
        self._results: list[tuple[Result, int]] = []
        # In a tool's handler, a `user` message is one agent's prompt for another.
        self._permit = run.running_call()

    def take(self, message: Json, items: Sequence[Item], *, is_new_turn: bool) -> Json:
        """The message as the model may see it. One that the run has taken before is not checked again."""
        self._calls += [item for item in items if isinstance(item, Call)]
        answered = [(item, self._call_of(item)) for item in items if isinstance(item, Result)]
        name = _seen_key(self._format, message)
        if (seen := self._state.notes.get(name)) and not is_new_turn:
            sent: Json = seen["sent"] or message
            if seen["spec"] == self._spec:
                return sent
            return self._format.rewrite(sent, lambda _, value: protect(self._run, value))
        self._results = [(result, self._adopt(result, call)) for result, call in answered]
        sent = self._format.rewrite(message, self._edit)
        for item in items:
            if isinstance(item, Attachment):
                record(self._run, item.text or item.type, "context", agent=self._agent)
            elif isinstance(item, Message) and not self._is_recorded(item):
                self._record(item)
        self._run.keep({name: {"spec": self._spec, "sent": None if sent == message else sent}})
        return sent

    def take_volatile(self, text: str) -> str:
        sent = self._edit(Message("system", text), text)
        record(self._run, text, "system", agent=self._agent)
        return str(sent)

    def seen(self, messages: Sequence[Json]) -> dict[str, Any]:
        """The notes by which the loop's own messages are known when the application passes them back."""
        return {_seen_key(self._format, message): {"spec": self._spec, "sent": None} for message in messages}

    def _edit(self, item: Item, value: Any) -> Any:
        run = self._run
        if event := self._event_of(item) if isinstance(item, Result) else self._context_of(item, value):
            return spill.shown(run, protect(run, value, "result", untrusted=True), event, self._label(event))
        if isinstance(item, Message) and item.role == "assistant":
            value = self._state.notes.get(reply_key(value), value)
        return for_model(run, item, value, self._agent or self._state.caller.agent, self._model)

    def _record(self, said: Message) -> None:
        run, history = self._run, self._state
        if not (self._permit and said.role == "user"):
            record(run, said.text, said.role, agent=self._agent)
            return
        # The handler may have put anything that it read into the prompt, even in a run that is still clean.
        entry = message_entry("user", said.text, self._agent or self._permit.action.agent, None)
        entry.relayed = True
        with history.lock:
            entry.inputs = [*range(self._permit.id, len(history.graph.events) + 1)]
            run.add(screened(run, entry))

    def _call_of(self, result: Result) -> Call | None:
        """Where a format gives no ids, a tool's results come in the order of its calls."""
        for n, call in enumerate(self._calls):
            if call.id == result.id and result.tool in (None, call.tool):
                return self._calls.pop(n)
        return None

    def _context_of(self, item: Item, text: Any) -> int | None:
        """Text that the run holds as `context` stays untrusted, whichever role the application sends it in."""
        by_application = isinstance(item, Message) and item.role != "assistant"
        return self._state.contexts.get(text) if by_application else None

    def _event_of(self, part: Result) -> int:
        """Of results that cannot be told apart, an untrusted one."""
        alike = [one for one in self._results if (one[0].id, one[0].tool) == (part.id, part.tool)]
        same = [one for one in alike if one[0].content == part.content]
        events = self._state.graph.resolve([event for _, event in same or alike])
        return max(events, key=lambda event: UNTRUSTED in event.labels).id

    def _adopt(self, result: Result, call: Call | None) -> int:
        if call is None:
            return record(self._run, result.content, "context", agent=self._agent)
        return adopt(
            self._run, call.tool, call.arguments, result.content, failed=result.failed, agent=self._agent
        )

    def _is_recorded(self, said: Message) -> bool:
        """Whether it is a reply or a context of this run's, or a prompt that it holds and no model has answered."""
        if said.role == "assistant":
            return reply_key(said.text) in self._state.notes
        if self._context_of(said, said.text):
            return True
        for event in reversed(self._state.graph.events):
            if event.kind != "message" or event.name == "assistant":
                break
            if (event.name, event.content) == (said.role, said.text):
                return True
        return False


def for_model(
    run: RunContext, item: Item, value: Any, agent: str | None, model: str, *, foreign: bool = False
) -> Any:
    """Anything but a tool's result, after the hooks and the content boundary. Raises Denied."""
    if not isinstance(item, Message):
        return protect(run, value, untrusted=foreign or isinstance(item, Attachment))
    if item.role != "assistant":
        value = hooked(run, "pre_prompt", value, agent, model=model, role=item.role)
    foreign |= item.role == "user" and (run.state.is_public(agent) or bool(own_words(value)[1]))
    return protect(run, value, untrusted=foreign)


def reply_key(text: str) -> str:
    """Names the note that leads from a reply as the user saw it to the form that a model may see."""
    return note_key("reply", text)


def _seen_key(format: Format, message: Json) -> str:
    return note_key("seen", format.name, message)
