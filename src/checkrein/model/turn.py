"""One model call, for every entry point: its admission, its cost, and the checks on its reply."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from checkrein.content.wrapping import instruction
from checkrein.core.action import Action
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.errors import Denied
from checkrein.core.values import as_text
from checkrein.engine.authorize import admit_model, enforce, was_turned_away
from checkrein.engine.context import RunContext
from checkrein.model.answers import AnswerChecks
from checkrein.model.history import History, Prompt, tokens_in
from checkrein.model.text import hooked, protect, reply, reply_filter
from checkrein.model.wire.items import Call, Usage
from checkrein.spec.load import Spec

_PLACEHOLDERS = (
    "A kind and a code in square brackets, as in [KIND_code], stand for a hidden value. "
    "Use it as it is written."
)


@dataclass(slots=True, repr=False)
class Checked:
    """`shown` is for the user, and `released` is the same before any placeholder is restored."""

    shown: str = ""
    released: str = ""
    is_as_written: bool = True
    reasons: tuple[Reason, ...] = ()
    citations: tuple[int, ...] = ()


class ModelTurn:
    """An admitted model call, whose cost is reserved. `spent` is the best estimate of that cost so far.

    `values` has, for each item, what to send in its place, and `instructions` is the whole system prompt.
    End it with `finish`, or else with `abandon`, which leaving its `with` block does.
    """

    def __init__(
        self,
        history: History,
        model: str,
        prompt: Prompt,
        *,
        live: bool | None,
        max_tokens: int | None,
        answers: AnswerChecks | None = None,
        url: str | None = None,
    ) -> None:
        run = history.run
        self._history, self._run, self._agent, self._model = history, run, history.agent, model
        self._prompt, self._answers, self._filter = prompt, answers or AnswerChecks(run), reply_filter(run)
        self.values: list[Any] = [*prompt.values]
        self.instructions = "\n\n".join(filter(None, (prompt.instructions, guidance(run, self._answers))))
        self.withholds = self._answers.active or run.guard.hooks.active("post_output")
        self.spent = self._reserved = Usage(
            prompt.tokens, max_tokens or run.spec.settings.chat.max_output_tokens
        )
        self._streamed, self._is_over, self._opening = 0, False, ""
        self._hold = admit_model(
            run,
            model,
            self._agent,
            live=live,
            url=url,
            ids=history.inputs(prompt.sources),
            **asdict(self._reserved),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.abandon(error)

    def feed(self, piece: str) -> str:
        """What may be shown so far of a streamed reply. Nothing, if the turn `withholds`. Raises Denied."""
        self._opening = self._opening or piece.strip()
        with self.refusing():
            return "" if self.withholds else self._filter.feed(piece)

    def flush(self) -> str:
        """The rest of a streamed reply, unless the turn `withholds`: then show what `finish` returns."""
        with self.refusing():
            return "" if self.withholds else self._filter.flush() + self._questions(self._opening)

    def shown(self, data: Any) -> Any:
        """JSON data with each string as a client may see it, whatever escapes hid it. Raises Denied."""
        if isinstance(data, dict):
            return {self.shown(key): self.shown(value) for key, value in data.items()}
        if isinstance(data, list):
            return [*map(self.shown, data)]
        with self.refusing():
            return reply(self._run, data) if isinstance(data, str) else data

    def masked(self, text: str) -> str:
        """Text with its hidden values masked, and nothing else changed. Raises Denied."""
        with self.refusing():
            return as_text(protect(self._run, text, "reply"))

    def finish(
        self, text: str, calls: Sequence[Call] = (), usage: Usage | None = None, *, is_final: bool = False
    ) -> str:
        """Settle, check and record the model's whole reply. Returns the text to show and keep. Raises Denied.

        A reply with calls `is_final` if they only deliver the text, as a framework's "done" tool does.
        """
        written = "".join([text, *(as_text(call.arguments) for call in calls)])
        self.settle(usage or Usage(self._reserved.input_tokens, tokens_in(written)))
        checked = self.check(text, is_final=is_final or not calls)
        self.record(checked, calls)
        return checked.shown

    def aside(self, text: str) -> str:
        """Record text that came beside the reply, such as reasoning, and return what to show and keep."""
        if not text:
            return text
        checked = self._release(text, is_final=False)
        self._history.add_reply(checked.released, checked.shown, self._prompt.sources)
        return checked.shown

    def abandon(self, error: BaseException | None = None) -> None:
        """The call failed or was cancelled. After `finish` this does nothing."""
        self.settle(Usage(0, 0) if error and was_turned_away(error) else self.spent)

    def count(self, piece: str, reported: Usage | None) -> None:
        """Estimate a stream's cost so far. Most providers count only at its end, which may never come."""
        self._streamed += max(tokens_in(piece), 1)
        reported, most = reported or Usage(0, 0), self._reserved
        self.spent = replace(
            reported,
            input_tokens=reported.input_tokens or most.input_tokens,
            output_tokens=max(reported.output_tokens, min(self._streamed, most.output_tokens)),
        )

    def settle(self, usage: Usage | None) -> None:
        """Charge the call, once. Without a `usage`, it costs all that was reserved."""
        if not self._is_over:
            self._is_over, self.spent = True, usage or self._reserved
            self._hold.settle(**asdict(self.spent))

    def check(self, text: str, *, is_final: bool) -> Checked:
        """The hooks, the answer checks and the content boundary. Text beside a tool call is not final."""
        if text or is_final:
            text = hooked(self._run, "post_output", text, self._agent, model=self._model)
        checked = self._release(text, is_final=is_final)
        if questions := self._questions(checked.shown.strip()):
            checked.shown, checked.released = checked.shown + questions, checked.released + questions
        return checked

    def record(self, checked: Checked, calls: Sequence[Call], decision: Decision = ALLOWED) -> None:
        """Audit the reply and add it to the run, which takes in none of one that is refused. Raises Denied."""
        enforce(self._run, Action.named("reply", self._agent), decision)
        self._history.add_reply(checked.released, checked.shown, self._prompt.sources, calls)

    def refusal(self, decision: Decision) -> Denied:
        """Audit the denial of a reply, and return the error for it."""
        return self._run.denial(Action.named("reply", self._agent), decision)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Audit what the content boundary blocks."""
        try:
            yield
        except Denied as denied:
            raise self.refusal(denied.decision) from None

    def _questions(self, text: str) -> str:
        """What the user must confirm goes last, in Checkrein's own words. JSON is for a program, and gets none."""
        waiting = [] if text.startswith(("{", "[")) else self._run.state.provenance.requests.questions
        return "\n\n" * bool(text and waiting) + "\n\n".join(question.text for question in waiting)

    def _release(self, text: str, *, is_final: bool) -> Checked:
        checked, answers, system = Checked(), self._answers, self._prompt.system
        if answers.active and not is_final:
            text = answers.without_echo(text, system=system, agent=self._agent)
        elif answers.active:
            reviewed = answers.review(text, system=system, agent=self._agent)
            checked.reasons, checked.citations = reviewed.reasons, reviewed.citations
            checked.is_as_written, text = reviewed.text == text, reviewed.text
        if text:
            with self.refusing():
                checked.shown = reply(self._run, text)
                checked.released = reply(self._run, text, restores=False) if checked.shown != text else text
        return checked


def output_limit(spec: Spec) -> int | None:
    """The limit for a request that has none. Only a budget needs one, and some servers refuse it.

    The profile's own budget is there to stop a runaway loop, which it does without cutting replies short.
    """
    settings = spec.settings
    is_capped = any(
        each.money is not None
        or (each.tokens is not None and spec.layer_of("budgets", name, "tokens") != "profile")
        for name, each in settings.budgets.items()
    )
    is_chosen = settings.chat.max_output_tokens != type(settings.chat)().max_output_tokens
    return settings.chat.max_output_tokens if is_capped or is_chosen else None


def guidance(run: RunContext, answers: AnswerChecks) -> str:
    """What is added to the system prompt. It depends on the spec alone, so it is the same in every request."""
    hides = "pii" in run.boundary.plan("prompt").categories
    parts = (instruction(run.boundary.settings.wrap), _PLACEHOLDERS * hides, answers.instruction)
    return run.mode.pick("\n\n".join(filter(None, parts)), "")
