"""Checks what a model wrote, and gives the forms of it that the user and later prompts get."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.errors import Denied
from checkrein.runtime.actions import action, record
from checkrein.runtime.answers import AnswerChecks
from checkrein.runtime.chat.intake import Message
from checkrein.runtime.chat.shape import MISFIT, Shape
from checkrein.runtime.wire.dialect import Dialect
from checkrein.runtime.wire.items import Item, Said, Turn

if TYPE_CHECKING:
    from checkrein.runtime.run import Run


@dataclass(slots=True, repr=False)
class Checked:
    """`shown` is for the user. `kept`, which is also the text in `messages`, is for later prompts."""

    shown: str = ""
    kept: str = ""
    messages: list[Message] = field(default_factory=list)
    data: Any = None
    reasons: tuple[Reason, ...] = ()
    citations: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Output:
    run: "Run"
    dialect: Dialect
    agent: str | None
    answers: AnswerChecks
    shape: Shape | None

    def check(self, turn: Turn, text: str, system: list[str]) -> Checked:
        """`text` is the turn's, after the hooks. The run takes in none of a reply that is refused."""
        run, checked = self.run, Checked()
        for attached in turn.attached:
            run.record(attached.text or attached.type, role="context", agent=self.agent)
        is_as_written = True
        if self.answers.active and turn.calls:
            text = self.answers.without_echo(text, system=system, agent=self.agent)
        elif self.answers.active:
            reviewed = self.answers.review(text, system=system, agent=self.agent)
            checked.reasons, checked.citations = reviewed.reasons, reviewed.citations
            is_as_written, text = reviewed.text == text, reviewed.text
        try:
            checked.shown = run.reply(text)
            released = run.reply(text, restore=False) if checked.shown != text else text
            checked.kept = run.protect(released)
            checked.messages = self._messages(turn, checked.kept)
        except Denied as denied:
            raise self.refusal(denied.decision) from None
        fits = self.shape.read(checked.shown) if self.shape and is_as_written and not turn.calls else (None,)
        record(
            run.pipeline, run.history, action("reply", self.agent), ALLOWED if fits else Decision.of([MISFIT])
        )
        checked.data = fits[0] if fits else None
        if text or not turn.calls:
            # The user's "yes" agrees to this, so it holds nothing that was kept from them.
            run.record(released, role="assistant", agent=self.agent)
        return checked

    def refusal(self, decision: Decision) -> Denied:
        return self.run.pipeline.refusal(self.run.history, action("reply", self.agent), decision)

    def _messages(self, turn: Turn, kept: str) -> list[Message]:
        if not (kept.strip() or turn.calls):
            return []  # providers refuse an empty message, and reasoning with nothing after it
        if kept != turn.text and not turn.calls:
            return [self.dialect.plain(self.dialect.says("assistant", kept), leading=False)]
        texts = iter([kept])

        def edit(item: Item, value: Any) -> Any:
            if not isinstance(item, Said):
                return self.run.protect(value)
            # The whole text goes into the first block. Providers refuse an empty one.
            return value if kept == turn.text else next(texts, "") or "…"

        return [self.dialect.rewrite(message, edit) for message in turn.messages]
