"""A conversation as the model sees it. A turn does work only for the messages that it adds."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from checkrein.core.graph import RunGraph
from checkrein.core.values import as_text
from checkrein.engine.context import RunContext
from checkrein.engine.entry import note_key
from checkrein.model.chat import spill
from checkrein.model.chat.intake import Intake
from checkrein.model.wire.formats import Format
from checkrein.model.wire.items import Attachment, Item, Json, Message, Result, by_model, value_of

# Lower than providers count for prose, so that an estimate errs on the high side.
BYTES_PER_TOKEN = 3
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
            last = _LAST.get(run.state.graph, {}).get(format.name)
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

    def take(self, run: RunContext, intake: Intake, new: list[Json], *, resuming: bool) -> None:
        read = [(message, self.format.read(message)) for message in new]
        # The user may say the same thing twice, so what follows the model's last word is always new.
        answered = max((n for n, (_, items) in enumerate(read) if any(map(by_model, items))), default=-1)
        for n, (message, items) in enumerate(read):
            by_user = any(isinstance(item, Message) and item.role == "user" for item in items)
            self.add([intake.take(message, items, is_new_turn=by_user and n > answered and not resuming)])
            self.leading &= message.get("role") in _SYSTEM
            # Some formats send a later system message as the user's. The run must not take it for that.
            if not self.leading and message.get("role") in _SYSTEM:
                self.sent[-1] = self.format.normalize(self.sent[-1], leading=False)
        self.compact(run)
        _LAST.setdefault(run.state.graph, {})[self.format.name] = self.copy()


# The last chat of each run in each format.
_LAST: "WeakKeyDictionary[RunGraph, dict[str, Transcript]]" = WeakKeyDictionary()


def tokens_in(value: object) -> int:
    return len(as_text(value).encode()) // BYTES_PER_TOKEN


def _tokens(items: Sequence[Item]) -> int:
    total = _MESSAGE_TOKENS
    for item in items:
        total += tokens_in(value_of(item)) + _ATTACHMENT_TOKENS * isinstance(item, Attachment)
    return total
