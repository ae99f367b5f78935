"""A chat's messages as the model sees them. A turn does work only for the messages that it adds."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from checkrein.core.graph import UNTRUSTED, Event
from checkrein.engine.context import RunContext
from checkrein.engine.entry import note_key
from checkrein.model.chat import spill
from checkrein.model.history import History, HistoryIndex, tokens_in
from checkrein.model.text import protect
from checkrein.model.wire.formats import Format
from checkrein.model.wire.items import Attachment, Call, Item, Json, Message, Result, by_model, value_of

_ATTACHMENT_TOKENS = 2000
_MESSAGE_TOKENS = 8
_SYSTEM = ("system", "developer")


@dataclass(slots=True, repr=False)
class Transcript:
    """`given` holds private copies of the application's messages, and `results` positions in `sent`.

    `digest` stands for all of `given`.
    """

    format: Format
    given: list[Any] = field(default_factory=list)
    sent: list[Json] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    compacted: int = 0
    tokens: int = 0
    digest: str = ""
    leading: bool = True

    @classmethod
    def continued_by(cls, run: RunContext, format: Format, messages: list[Any]) -> "Transcript":
        """The last turn's transcript if `messages` continues it, else an empty one."""
        with run.lock:
            run.sync()
            last: Transcript | None = HistoryIndex.of(run.state).transcripts.get(format.name)
        return last.copy() if last and messages[: len(last.given)] == last.given else cls(format)

    def copy(self) -> "Transcript":
        return replace(
            self, given=[*self.given], sent=[*self.sent], system=[*self.system], results=[*self.results]
        )

    def add(self, messages: Sequence[Json]) -> None:
        for message in messages:
            items = self.format.read(message)
            if any(isinstance(item, Result) for item in items):
                self.results.append(len(self.sent))
            self.system += [
                item.text for item in items if isinstance(item, Message) and item.role == "system"
            ]
            self.tokens += _tokens(items)
            self.sent.append(message)

    def compact(self, run: RunContext) -> None:
        """Old results go in batches, since each change to the start of a prompt empties the provider's cache."""
        keep = run.spec.settings.chat.keep_results
        due = max(len(self.results) // keep - 1, 0) * keep
        for position in self.results[self.compacted : due]:
            before = self.sent[position]
            self.sent[position] = after = self.format.rewrite(before, partial(spill.compacted, run))
            self.tokens += _tokens(self.format.read(after)) - _tokens(self.format.read(before))
        self.compacted = due

    def read(self, messages: list[Any]) -> list[Json]:
        """Those of `messages` that are new, each still in its author's role."""
        new = messages[len(self.given) :]
        plain = [self.format.normalize(message, leading=True) for message in new]
        for message in plain:
            self.digest = note_key("given", self.digest, message)
        self.given += deepcopy(new)
        return plain

    def take(self, history: History, model: str, new: list[Json], *, resuming: bool) -> None:
        """Match the application's new messages to the run. One that it has taken before is not checked again."""
        run = history.run
        calls: list[Call] = []
        read = [(message, self.format.read(message)) for message in new]
        # The user may say the same thing twice, so what follows the model's last word is always new.
        answered = max((n for n, (_, items) in enumerate(read) if any(map(by_model, items))), default=-1)
        for n, (message, items) in enumerate(read):
            by_user = any(isinstance(item, Message) and item.role == "user" for item in items)
            calls += [item for item in items if isinstance(item, Call)]
            results = [(item, _pop_call(calls, item)) for item in items if isinstance(item, Result)]
            is_new_turn = by_user and n > answered and not resuming
            sent = None if is_new_turn else self._sent_before(run, message)
            for one in sent or self._take(history, model, message, items, results):
                self.add([one])
                self.leading &= one.get("role") in _SYSTEM
                # Some formats send a later system message as the user's. The run must not take it for that.
                if not self.leading and one.get("role") in _SYSTEM:
                    self.sent[-1] = self.format.normalize(self.sent[-1], leading=False)
        self.compact(run)
        with run.lock:
            HistoryIndex.of(run.state).transcripts[self.format.name] = self.copy()

    def seen(self, run: RunContext, message: Json, sent: Json, *added: Json) -> dict[str, Any]:
        """The note by which a message is known when the application passes it again, in any process."""
        note = {"spec": run.spec.digest, "sent": None if sent == message else sent}
        return {self._seen_key(message): {**note, "added": [*added]} if added else note}

    def _seen_key(self, message: Json) -> str:
        return note_key("seen", self.format.name, message)

    def _sent_before(self, run: RunContext, message: Json) -> list[Json] | None:
        if not (seen := run.state.notes.get(self._seen_key(message))):
            return None
        sent: list[Json] = [seen["sent"] or message, *seen.get("added", ())]
        if seen["spec"] == run.spec.digest:
            return sent
        return [self.format.rewrite(one, lambda _, value: protect(run, value)) for one in sent]

    def _take(
        self,
        history: History,
        model: str,
        message: Json,
        items: Sequence[Item],
        results: Sequence[tuple[Result, Call | None]],
    ) -> list[Json]:
        """The message as it is sent, and then those that hooks add."""
        run, texts = history.run, list[str]()
        adopted = [(result, history.take(result, call)) for result, call in results]

        def edit(item: Item, value: Any) -> Any:
            source = _event_of(item, adopted) if isinstance(item, Result) else history.match(item)
            return history.shown(item, value, source, model, partial(spill.shown, run), texts.append)

        # The run takes in no message that is blocked.
        sent = self.format.rewrite(message, edit)
        for item in items:
            if isinstance(item, Message | Attachment) and not history.match(item):
                history.take(item)
        added = [
            self.format.normalize({"role": "system", "content": history.take_added(text)}, leading=True)
            for text in dict.fromkeys(texts)
        ]
        run.keep(self.seen(run, message, sent, *added))
        return [sent, *added]


def _pop_call(calls: list[Call], result: Result) -> Call | None:
    """Where a format gives no ids, a tool's results come in the order of its calls."""
    for n, call in enumerate(calls):
        if call.id == result.id and result.tool in (None, call.tool):
            return calls.pop(n)
    return None


def _event_of(part: Result, adopted: Sequence[tuple[Result, Event]]) -> Event:
    """Of results that cannot be told apart, an untrusted one."""
    alike = [(result, event) for result, event in adopted if (result.id, result.tool) == (part.id, part.tool)]
    same = [(result, event) for result, event in alike if result.content == part.content]
    return max((event for _, event in same or alike), key=lambda event: UNTRUSTED in event.labels)


def _tokens(items: Sequence[Item]) -> int:
    total = _MESSAGE_TOKENS
    for item in items:
        total += tokens_in(value_of(item)) + _ATTACHMENT_TOKENS * isinstance(item, Attachment)
    return total
