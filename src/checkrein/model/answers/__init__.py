"""Checks a final answer against what its run really recorded."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason, Shadowed, Verdict
from checkrein.core.errors import Denied, UsageError
from checkrein.engine.authorize import recorded
from checkrein.engine.context import RunContext
from checkrein.engine.reasons import RUN_CLOSED, failure
from checkrein.model.answers.checks import ECHO, echoes, unfounded, unsupported
from checkrein.model.answers.evidence import INSTRUCTION, cited_in, evidence_of
from checkrein.model.answers.verifier import FAILED, Draft, Verifier, verify
from checkrein.model.text import restore
from checkrein.spec.answers import NoEcho

__all__ = ["AnswerChecks", "Draft", "Reviewed", "Verifier"]

MAX_ANSWER_CHARACTERS = 1_000_000
_NOTHING_RESTRICTED = NoEcho()
_TOO_LONG = Reason.deny(
    "answer.too_long",
    f"The answer has more than {MAX_ANSWER_CHARACTERS:,} characters.",
    suggestion="Ask for a shorter one.",
)


@dataclass(frozen=True, slots=True)
class Reviewed:
    """The text that may be released. `citations` are the ids of the events that it cites."""

    text: str = field(repr=False)
    reasons: tuple[Reason, ...] = ()
    citations: tuple[int, ...] = ()
    abstained: bool = False


class AnswerChecks:
    def __init__(self, run: RunContext, verifier: Verifier | None = None) -> None:
        if verifier is not None and not callable(verifier):
            raise UsageError("`verifier` is a function that takes a draft and returns True or False.")
        self._run, self._verifier, self._spec = run, verifier, run.spec
        self._settings = settings = self._spec.settings.answers
        self.active = (
            verifier is not None
            or settings.require != "nothing"
            or bool(settings.supported)
            or settings.no_echo != _NOTHING_RESTRICTED
        )
        self.instruction = run.mode.pick(INSTRUCTION, "") if settings.require == "citations" else ""

    def label(self, event_id: int) -> str:
        """The line to put before a source, without a line break. Empty for an event that cannot be cited."""
        if not self.instruction:
            return ""
        with self._run.lock:
            mark = evidence_of(self._run.state, self._settings).marks.get(event_id)
        return f"[ref:{mark}]" if mark else ""

    def review(self, text: str, *, system: Sequence[str] = (), agent: str | None = None) -> Reviewed:
        """Check the answer as the model wrote it, and record the decision. Raises Denied."""
        system = [system] if isinstance(system, str) else system
        if not all(isinstance(part, str) for part in (text, *system)):
            raise UsageError("The answer and the system prompts must be text.")
        if not self.active:
            return Reviewed(text)
        try:
            reasons, citations = self._objections(text, system)
            reasons = list(self._run.guard.shadow.apply(reasons))
            action = self._action([reason for reason in reasons if not isinstance(reason, Shadowed)])
        except Denied as refusal:
            reasons, citations, action = list(refusal.decision.reasons), (), "fail"
        except Exception as error:  # noqa: BLE001 - whatever fails, the answer is denied
            reasons, citations, action = [failure(error)], (), "fail"
        if action == "annotate":
            reasons = [replace(reason, verdict=Verdict.ALLOW) for reason in reasons]
        decision = self._record(Decision.of(reasons), action, citations, agent)
        if action == "release" or self._run.mode.observes:
            return Reviewed(text, decision.reasons, citations)
        if action == "annotate":
            note = " ".join(reason.message for reason in reasons if not isinstance(reason, Shadowed))
            return Reviewed(f"{text}\n\n(Not verified. {note})", decision.reasons, citations)
        if action == "abstain":
            return Reviewed(self._settings.abstention, decision.reasons, abstained=True)
        raise Denied(decision)

    def without_echo(self, text: str, *, system: Sequence[str], agent: str | None) -> str:
        """What a model says beside a tool call is no answer and needs no evidence, but is dropped if it echoes."""
        with self._run.lock:
            reasons = self._echoes(text, system)
        if reasons:
            self._record(Decision.of(reasons), "drop", (), agent)
        return self._run.mode.pick("", text) if reasons else text

    def _echoes(self, text: str, system: Sequence[str]) -> list[Reason]:
        run, evidence = self._run, evidence_of(self._run.state, self._settings)
        if self._settings.no_echo.system_prompt:
            evidence.prompts.add(system)
        seen = restore(run, text) if self._spec.settings.content.restore_in_reply else text
        return list(echoes(self._spec, {text, seen}, evidence, run.state.provenance.secrets))

    def _objections(self, text: str, system: Sequence[str]) -> tuple[list[Reason], tuple[int, ...]]:
        run, state, spec = self._run, self._run.state, self._spec
        with run.lock:
            run.sync()
            if state.closed or len(text) > MAX_ANSWER_CHARACTERS:
                raise Denied(Decision.of([RUN_CLOSED if state.closed else _TOO_LONG]))
            evidence = evidence_of(state, self._settings)
            known = evidence.by_mark
            citations = tuple(dict.fromkeys(known[mark] for mark, _ in cited_in(text) if mark in known))
            if reasons := self._echoes(text, system):
                return reasons, citations  # a verifier may be another model, which must not see it either
            reasons += unfounded(spec, text, evidence, citations)
            reasons += unsupported(spec, text, evidence, citations, state.placeholders)
            if self._verifier is None:
                return reasons, citations
            sources = {id_: state.graph.events[id_ - 1].content for id_ in citations or evidence.marks}
        draft = Draft(text, citations, deepcopy(sources))
        return reasons + verify(self._verifier, draft, self._settings.verifier_seconds), citations

    def _action(self, reasons: list[Reason]) -> str:
        codes, chosen = {reason.code for reason in reasons}, self._settings.on_violation
        if FAILED in codes:
            return "fail"
        if ECHO in codes and chosen == "annotate":
            return "abstain"
        return chosen if codes else "release"

    def _record(
        self, decision: Decision, action: str, citations: tuple[int, ...], agent: str | None
    ) -> Decision:
        answer = Action.named("answer", agent or self._run.state.caller.agent)
        return recorded(self._run, answer, decision, action=action, citations=list(citations))
