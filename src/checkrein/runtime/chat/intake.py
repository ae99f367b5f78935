"""Takes one of the application's messages through the hooks and the content boundary, and into the run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from checkrein.flow.passages import own_words
from checkrein.runtime.actions import running_call
from checkrein.runtime.chat import notes, spill
from checkrein.runtime.wire.dialect import Dialect
from checkrein.runtime.wire.items import Attached, Call, Item, Result, Said

if TYPE_CHECKING:
    from checkrein.runtime.run import Run

Message = dict[str, Any]


class Intake:
    """`agent` is the one that the caller named, if any."""

    def __init__(self, run: "Run", dialect: Dialect, model: str, agent: str | None) -> None:
        self._run, self._dialect, self._model, self._agent = run, dialect, model, agent
        self._history, self._spec = run.history, run.pipeline.tools.spec.digest
        self._calls: dict[str | None, Call] = {}
        self._results: dict[str | None, int] = {}
        # In a tool's handler, a `user` message is one agent's prompt for another.
        self._inputs = [permit.id] if (permit := running_call(run.history)) else None

    def take(self, message: Message, items: Sequence[Item], *, is_new_turn: bool) -> Message:
        """The message as the model may see it. One that the run has taken before is not checked again."""
        self._calls |= {item.id: item for item in items if isinstance(item, Call)}
        name = _seen_key(self._dialect, message)
        if (seen := self._history.notes.get(name)) and not is_new_turn:
            sent: Message = seen["sent"] or message
            if seen["spec"] == self._spec:
                return sent
            return self._dialect.rewrite(sent, lambda _, value: self._run.protect(value))
        self._results = {item.id: self._adopt(item) for item in items if isinstance(item, Result)}
        sent = self._dialect.rewrite(message, self._edit)
        for item in items:
            if isinstance(item, Attached):
                self._run.record(item.text or item.type, role="context", agent=self._agent)
            elif isinstance(item, Said) and not self._is_recorded(item):
                inputs = self._inputs if item.role == "user" else None
                self._run.record(item.text, role=item.role, agent=self._agent, inputs=inputs)
        notes.keep(self._run, {name: {"spec": self._spec, "sent": None if sent == message else sent}})
        return sent

    def take_volatile(self, text: str) -> str:
        sent = self._edit(Said("system", text), text)
        self._run.record(text, role="system", agent=self._agent)
        return str(sent)

    def seen(self, messages: Sequence[Message]) -> dict[str, Any]:
        """The notes by which the loop's own messages are known when the application passes them back."""
        return {_seen_key(self._dialect, message): {"spec": self._spec, "sent": None} for message in messages}

    def _edit(self, item: Item, value: Any) -> Any:
        run = self._run
        if isinstance(item, Result):
            event = self._results.get(item.id) or len(self._history.graph.events)
            return spill.shown(run, run.protect(value, "result", untrusted=True), event)
        if not isinstance(item, Said):
            return run.protect(value, untrusted=isinstance(item, Attached))
        if item.role == "assistant":
            return run.protect(self._history.notes.get(reply_key(value), value))
        agent = self._agent or self._history.caller.agent
        value = run.pipeline.hooks.apply(
            "pre_prompt", self._history, value, agent=agent, model=self._model, role=item.role
        )
        foreign = item.role == "user" and (self._history.is_public(agent) or bool(own_words(value)[1]))
        return run.protect(value, untrusted=foreign)

    def _adopt(self, result: Result) -> int:
        call = self._calls.pop(result.id, None)
        if call is None or result.tool not in (None, call.tool):
            return self._run.record(result.content, role="context", agent=self._agent)
        return self._run.adopt(
            call.tool, call.arguments, result.content, failed=result.failed, agent=self._agent
        )

    def _is_recorded(self, said: Said) -> bool:
        """Whether it is a reply of this run's, or a prompt that the run holds and no model has answered."""
        if said.role == "assistant":
            return reply_key(said.text) in self._history.notes
        for event in reversed(self._history.graph.events):
            if event.kind != "message" or event.name == "assistant":
                break
            if (event.name, event.content) == (said.role, said.text):
                return True
        return False


def reply_key(text: str) -> str:
    """Names the note that leads from a reply as the user saw it to the form that a model may see."""
    return notes.key("reply", text)


def _seen_key(dialect: Dialect, message: Message) -> str:
    return notes.key("seen", dialect.name, message)
