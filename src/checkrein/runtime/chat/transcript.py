"""A conversation as the model sees it. A turn does work only for the messages that it adds."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from checkrein.core.values import as_text
from checkrein.runtime.chat import spill
from checkrein.runtime.chat.intake import Intake, Message
from checkrein.runtime.wire.dialect import Dialect
from checkrein.runtime.wire.items import Attached, Call, Item, Result, Said

if TYPE_CHECKING:
    from checkrein.runtime.run import Run

# Lower than providers count for prose, so that an estimate errs on the high side.
BYTES_PER_TOKEN = 3
_ATTACHMENT_TOKENS = 2000
_MESSAGE_TOKENS = 8


@dataclass(slots=True, repr=False)
class Transcript:
    """`given` holds private copies of the application's messages, and `results` positions in `sent`."""

    dialect: Dialect
    given: list[Any] = field(default_factory=list)
    sent: list[Message] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    compacted: int = 0
    tokens: int = 0
    leading: bool = True

    @classmethod
    def of(
        cls, run: "Run", dialect: Dialect, intake: Intake, messages: list[Any], *, resuming: bool
    ) -> "Transcript":
        """Start from the last turn's transcript, if `messages` continues it."""
        last = run.history.transcripts.get(dialect.name)
        transcript = last.copy() if last and messages[: len(last.given)] == last.given else cls(dialect)
        transcript._take(intake, messages[len(transcript.given) :], resuming=resuming)
        transcript.compact(run)
        run.history.transcripts[dialect.name] = transcript.copy()
        return transcript

    def copy(self) -> "Transcript":
        return replace(
            self, given=[*self.given], sent=[*self.sent], system=[*self.system], results=[*self.results]
        )

    def add(self, messages: Sequence[Message]) -> None:
        for message in messages:
            items = self.dialect.read(message)
            if any(isinstance(item, Result) for item in items):
                self.results.append(len(self.sent))
            self.system += [item.text for item in items if isinstance(item, Said) and item.role == "system"]
            self.tokens += _tokens(items)
            self.sent.append(message)

    def compact(self, run: "Run") -> None:
        """Old results go in batches, since each change to the start of a prompt empties the provider's cache."""
        keep = run.pipeline.tools.spec.settings.chat.keep_results
        due = max(len(self.results) // keep - 1, 0) * keep
        for position in self.results[self.compacted : due]:
            before = self.sent[position]
            self.sent[position] = after = self.dialect.rewrite(before, partial(spill.compacted, run))
            self.tokens += _tokens(self.dialect.read(after)) - _tokens(self.dialect.read(before))
        self.compacted = due

    def _take(self, intake: Intake, messages: list[Any], *, resuming: bool) -> None:
        read = []
        for message in messages:
            plain = self.dialect.plain(message, leading=self.leading)
            items = self.dialect.read(plain)
            self.leading &= all(isinstance(item, Said) and item.role == "system" for item in items)
            read.append((plain, items))
        # The user may say the same thing twice, so what follows the model's last word is always new.
        answered = max((n for n, (_, items) in enumerate(read) if any(map(_by_model, items))), default=-1)
        for n, (plain, items) in enumerate(read):
            by_user = any(isinstance(item, Said) and item.role == "user" for item in items)
            self.add([intake.take(plain, items, is_new_turn=by_user and n > answered and not resuming)])
        self.given += deepcopy(messages)


def tokens_in(value: object) -> int:
    return len(as_text(value).encode()) // BYTES_PER_TOKEN


def _by_model(item: Item) -> bool:
    return isinstance(item, Call) or (isinstance(item, Said) and item.role == "assistant")


def _tokens(items: Sequence[Item]) -> int:
    total = _MESSAGE_TOKENS
    for item in items:
        value = (
            item.arguments
            if isinstance(item, Call)
            else item.content
            if isinstance(item, Result)
            else item.text
        )
        total += tokens_in(value) + _ATTACHMENT_TOKENS * isinstance(item, Attached)
    return total
