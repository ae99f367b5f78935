"""Checks what a model wrote, and gives the forms of it that the user and later prompts get."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.action import Action
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.errors import Denied
from checkrein.engine.authorize import enforce
from checkrein.engine.context import RunContext
from checkrein.engine.record import record
from checkrein.model.answers import AnswerChecks
from checkrein.model.chat.shape import MISFIT, Shape
from checkrein.model.text import protect
from checkrein.model.text import reply as shown_reply
from checkrein.model.wire.formats import Format
from checkrein.model.wire.items import Item, Json, Message, Turn


@dataclass(slots=True, repr=False)
class Checked:
    """`shown` is for the user, and `released` is the same before any placeholder is restored.

    `kept`, which is also the text in `messages`, is for later prompts.
    """

    shown: str = ""
    released: str = ""
    kept: str = ""
    is_as_written: bool = True
    messages: list[Json] = field(default_factory=list)
    data: Any = None
    reasons: tuple[Reason, ...] = ()
    citations: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Output:
    run: RunContext
    agent: str | None
    answers: AnswerChecks
    shape: Shape | None = None

    @property
    def needs_whole_reply(self) -> bool:
        """If so, none of a reply may be shown before the checks have passed."""
        return bool(self.answers.active or self.shape or self.run.guard.hooks.active("post_output"))

    def check(self, format: Format, turn: Turn, text: str, system: list[str]) -> Checked:
        """`text` is the turn's, after the hooks. The run takes in none of a reply that is refused."""
        run = self.run
        for attached in turn.attached:
            record(run, attached.text or attached.type, "context", agent=self.agent)
        checked = self.release(text, system, is_final=not turn.calls)
        with self.refusing():
            checked.kept = protect(run, checked.released)
            checked.messages = self._messages(format, turn, checked.kept)
        shape = self.shape if checked.is_as_written and not turn.calls else None
        fits = shape.read(checked.shown) if shape else (None,)
        self.record(ALLOWED if fits else Decision.of([MISFIT]))
        checked.data = fits[0] if fits else None
        if checked.released or not turn.calls:
            # The user's "yes" agrees to this, so it holds nothing that was kept from them.
            record(run, checked.released, "assistant", agent=self.agent)
        return checked

    def release(self, text: str, system: list[str], *, is_final: bool) -> Checked:
        """The answer checks and the content boundary. Text beside a tool call is not final."""
        checked = Checked()
        if self.answers.active and not is_final:
            text = self.answers.without_echo(text, system=system, agent=self.agent)
        elif self.answers.active:
            reviewed = self.answers.review(text, system=system, agent=self.agent)
            checked.reasons, checked.citations = reviewed.reasons, reviewed.citations
            checked.is_as_written, text = reviewed.text == text, reviewed.text
        if text:
            with self.refusing():
                checked.shown = shown_reply(self.run, text)
                checked.released = (
                    shown_reply(self.run, text, restores=False) if checked.shown != text else text
                )
        return checked

    def record(self, decision: Decision = ALLOWED) -> None:
        enforce(self.run, Action.named("reply", self.agent), decision)

    def refusal(self, decision: Decision, of: str = "reply") -> Denied:
        return self.run.denial(Action.named(of, self.agent), decision)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Record what the content boundary blocks."""
        try:
            yield
        except Denied as denied:
            raise self.refusal(denied.decision) from None

    def _messages(self, format: Format, turn: Turn, kept: str) -> list[Json]:
        if not (kept.strip() or turn.calls):
            return []  # providers refuse an empty message, and reasoning with nothing after it
        if kept != turn.text and not turn.calls:
            return [format.normalize(format.text_message("assistant", kept), leading=False)]
        texts = iter([kept])

        def edit(item: Item, value: Any) -> Any:
            if not isinstance(item, Message):
                return protect(self.run, value)
            # The whole text goes into the first block. Providers refuse an empty one.
            return value if kept == turn.text else next(texts, "") or "…"

        return [format.rewrite(message, edit) for message in turn.messages]
