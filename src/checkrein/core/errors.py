"""The error tree. No error holds a prompt, an argument or a result.

CheckreinError
├── SpecError           the spec does not load
├── StoreError          the store cannot be opened, read or written
├── UsageError          the application called Checkrein wrongly
│   ├── AlreadyFinished a permit was used before
│   └── Unguardable     an adapter met a path that it cannot guard
├── ToolTimeout         the tool did not answer in time, and may still take effect
├── Denied              the call did not run, or its result is withheld
│   └── ConfirmationRequired  the user must confirm it first
└── ApprovalRequired    the call waits for a person
    └── ChatPaused      a chat waits for one or more of them
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from checkrein.core.decision import Decision, Reason


class CheckreinError(Exception):
    """The base of every error that Checkrein raises."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in something that an operator wrote. `line` is None where there is no file."""

    file: str
    line: int | None
    key: str
    message: str
    suggestion: str = ""

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, (place, self.key, f"{self.message} {self.suggestion}".strip())))


class SpecError(CheckreinError):
    """The spec does not load. `problems` lists every fault found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class StoreError(CheckreinError):
    """The store cannot be opened, read or written."""


class UsageError(CheckreinError, ValueError):
    """The application passed something that Checkrein cannot act on."""


class AlreadyFinished(UsageError):
    """A permit was finished or failed before, perhaps by another process."""


class Unguardable(UsageError):
    """An adapter met a path on which a model or a tool would act unchecked."""

    def __str__(self) -> str:
        path, way_out = self.args
        return f"Checkrein cannot guard {path}. {way_out}"


class ToolTimeout(CheckreinError, TimeoutError):
    """The tool did not answer within its `timeout`. Whether it took effect is unknown."""


class Denied(CheckreinError):
    """The call was refused. Its text, with any `note` from an approver, is meant for the model."""

    def __init__(self, decision: Decision, note: str = "") -> None:
        super().__init__(decision)
        self.decision = decision
        self.note = note
        if decision.id:  # for the traceback: the error's text is the model's
            self.add_note(_lookup(decision.id))

    @classmethod
    def because(cls, code: str, message: str, *, suggestion: str) -> "Denied":
        return cls(Decision.of([Reason.deny(code, message, suggestion=suggestion)]))

    def __str__(self) -> str:
        return f"Denied: {_summary(self.decision)} {self.note}".rstrip()


class ConfirmationRequired(Denied):
    """The call did not run. Once the user agrees to `question` in their next message, it runs once."""

    def __init__(self, decision: Decision, question: str) -> None:
        super().__init__(decision, "The question is added to your reply. Repeat the call if they agree.")
        self.args, self.question = (decision, ""), question


class ApprovalRequired(CheckreinError):
    """The call did not run. Once `approval_id` is approved, the same call in the same run runs once."""

    def __init__(self, decision: Decision, approval_id: str) -> None:
        super().__init__(decision, approval_id)
        self.decision = decision
        self.approval_id = approval_id

    def __str__(self) -> str:
        return f"Approval {self.approval_id} is required: {_summary(self.decision)}"


class ChatPaused(ApprovalRequired):
    """Once `approval_ids` are answered, the same `chat` call in the same run goes on, in any process."""

    def __init__(self, waiting: Sequence[ApprovalRequired]) -> None:
        super().__init__(waiting[0].decision, waiting[0].approval_id)
        self.args = (tuple(waiting),)
        self.approval_ids = tuple(dict.fromkeys(one.approval_id for one in waiting))


class LimitPassed(Exception):
    """A policy's evaluation was stopped; the text names the limit. Callers see it only as a denial."""

    location: str | None = None

    def at(self, location: str | None) -> "LimitPassed":
        """The innermost rule to say where it happened is the one that is named."""
        self.location = self.location or location
        return self

    def reason(self) -> Reason:
        return Reason.deny(
            "policy.limit",
            f"The policy passed {self}.",
            suggestion="`checkrein policy check` finds costly rules; the limits are under `policy`.",
            location=self.location,
        )


def _summary(decision: Decision) -> str:
    return " ".join(reason.message for reason in decision.reasons if reason.verdict is decision.verdict)


def _lookup(decision_id: str) -> str:
    return f"On record: checkrein explain {decision_id}"


def explain(error: BaseException | Decision) -> str:
    """A refusal in plain words: each reason with its cause and narrowest fix, then the next step."""
    from checkrein.core.codes import catalogue

    decision = error.decision if isinstance(error, Denied | ApprovalRequired) else error
    if not isinstance(decision, Decision):
        return str(error) if isinstance(error, CheckreinError) else "Checkrein did not raise this error."
    headline = {
        "allow": "The call is allowed.",
        "ask": "The call needs approval.",
        "deny": "The call is denied.",
    }
    lines = [headline[decision.verdict]]
    for reason in decision.reasons:
        tags = (reason.code, reason.location, "report only" if reason.verdict == "allow" else None)
        lines.append(f"- {reason.message} [{', '.join(filter(None, tags))}]")
        if reason.suggestion:
            lines.append(f"  {reason.suggestion}")
        if entry := catalogue().get(reason.code):
            lines += [f"  {line}" for line in entry.lines()]
    if decision.id:
        lines.append(_lookup(decision.id))
    if isinstance(error, ApprovalRequired):
        lines.append(
            f"To go on: guard.approvals.approve({error.approval_id!r}, by=...), then repeat the call."
        )
    return "\n".join(lines)
