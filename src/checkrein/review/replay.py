"""What a guard would have said about each call of a saved conversation."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from checkrein.core.approval import Origin
from checkrein.core.decision import Decision, Verdict
from checkrein.core.errors import UsageError
from checkrein.model.wire.items import Attachment, Call, Item, Message, Result
from checkrein.review.conversations import Conversation, LogItem
from checkrein.runtime.replay import ownership_of
from checkrein.runtime.run import Run


@dataclass(frozen=True, slots=True)
class ReplayedCall:
    call: Call
    decision: Decision
    origins: tuple[Origin, ...]


@dataclass(slots=True)
class Replay:
    """The decisions on one conversation's calls.

    Each of `results` has the number of calls that were checked before it came.
    `unchecked` counts, by type, what was neither words nor a call with its result.
    """

    calls: list[ReplayedCall] = field(default_factory=list)
    results: list[tuple[int, Call, Result]] = field(default_factory=list)
    unchecked: Counter[str] = field(default_factory=Counter)


def replay(conversation: Conversation, start_run: Callable[..., Run]) -> Replay:
    """Check each call against what came before it. The history follows the log, whatever the verdicts.

    `start_run` is called as `Guard.run` is: with the prompt, and with `principal` if the log names one.
    """
    if conversation.principal is not None:
        start_run = partial(start_run, principal=conversation.principal)
    opening, prompt = _opening(conversation)
    current = opening
    try:
        player = _Player(start_run(prompt))
        for current in conversation.entries:
            if current is not opening:
                player.play(current.item, current.node)
    except UsageError as error:
        raise (current.node.error(str(error)) if current else error) from None
    return player.replay


def _opening(conversation: Conversation) -> tuple[LogItem | None, str | None]:
    """The run's prompt. Started without one, a run takes its agent's `task` for the user's words."""
    for entry in conversation.entries:
        match entry.item:
            case Message("user", text):
                return entry, text
            case Call():
                break
    return None, None


class _Player:
    """A call joins the history with its result, so calls made together are all checked before any joins."""

    def __init__(self, run: Run) -> None:
        self.replay = Replay()
        self._run = run
        self._waiting: list[Call] = []
        self._turn_is_over = False
        self._message: object = None

    def play(self, item: Item, message: object) -> None:
        match item:
            case Message():
                self._run.record(item.text, role=item.role)
                self._turn_is_over |= item.role == "user"
            case Attachment():
                self._read_untrusted(item.type, item.text)
            case Call():
                self._check(item, message)
            case Result():
                self._answer(item)
                self._turn_is_over = True

    def _check(self, call: Call, message: object) -> None:
        if self._turn_is_over or self._reuses_an_id(call, message):
            for unanswered in self._waiting:
                self._run.adopt(unanswered.tool, unanswered.arguments, None)
            self._waiting, self._turn_is_over = [], False
        decision = self._run.check(call.tool, call.arguments)
        self.replay.calls.append(ReplayedCall(call, decision, self._run.origins(call.tool, call.arguments)))
        self._waiting.append(call)
        self._message = message

    def _reuses_an_id(self, call: Call, message: object) -> bool:
        """Some providers number each message's calls afresh. A result then answers the latest."""
        return message is not self._message and any(
            call.id == other.id for other in self._waiting if other.id
        )

    def _answer(self, result: Result) -> None:
        call = next((call for call in self._waiting if _answers(result, call)), None)
        if call is None:
            self._read_untrusted("result with no call", str(result.content))
        else:
            self._waiting.remove(call)
            self.replay.results.append((len(self.replay.calls), call, result))
            self._run.adopt(call.tool, call.arguments, result.content, failed=result.failed)
            if not result.failed:
                self._check_result(call, result)

    def _check_result(self, call: Call, result: Result) -> None:
        """A lookup is let through, and judged by whose record it returns."""
        calls = self.replay.calls
        at = next(at for at in reversed(range(len(calls))) if calls[at].call is call)
        if (decision := calls[at].decision).verdict is not Verdict.DENY and (
            reasons := ownership_of(self._run, call.tool, call.arguments, result.content)
        ):
            calls[at] = replace(calls[at], decision=Decision.of([*decision.reasons, *reasons]))

    def _read_untrusted(self, type: str, text: str) -> None:
        self.replay.unchecked[type] += 1
        self._run.record(text or type, role="context")


def _answers(result: Result, call: Call) -> bool:
    if result.tool is None:
        return result.id == call.id
    return result.tool == call.tool and result.id in (None, call.id)
