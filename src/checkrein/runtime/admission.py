"""Takes one call to a permit, by way of the approver if it asks. Its callers do the waiting."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from checkrein.core.approval import Answer, ApprovalRequest, Approver
from checkrein.core.decision import Decision
from checkrein.core.errors import ApprovalRequired, UsageError
from checkrein.core.graph import Inputs
from checkrein.runtime.history import History
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Pipeline, Waiting, failure

# An approver that keeps editing, or a run that keeps giving new reasons, ends in a pending approval.
_MOST_QUESTIONS = 8


@dataclass(slots=True)
class Admission:
    pipeline: Pipeline
    history: History
    approver: Approver | None
    tool: str
    args: object = field(repr=False)
    inputs: Inputs
    agent: str | None
    answer: object = field(default=None, repr=False)
    _waiting: Waiting | None = None
    _questions: int = 0

    def advance(self) -> Permit | ApprovalRequest:
        """The permit, or the next question for the approver. Raises Denied or ApprovalRequired."""
        step = self._resume(self._waiting) if self._waiting else self._admit(self.args)
        if not isinstance(step, Waiting):
            return step
        self._waiting, self._questions = step, self._questions + 1
        if self.approver is None or self._questions > _MOST_QUESTIONS:
            raise ApprovalRequired(step.request.decision, step.request.id)
        return step.request

    @contextmanager
    def asking(self, request: ApprovalRequest) -> Iterator[Approver]:
        """Whatever the approver raises becomes its answer, which denies."""
        if self.approver is not None:
            try:
                yield self.approver
            except Exception as error:  # noqa: BLE001
                self.answer = error
            except BaseException:  # cancelled or interrupted: nobody is left to use the approval
                self.pipeline.approvals.remove(request.id)
                raise

    def _admit(self, args: object) -> Permit | Waiting:
        step = self.pipeline.admit(self.history, self.tool, args, self.inputs, self.agent)
        return step if isinstance(step, Waiting) else Permit(self.pipeline, self.history, step, args)

    def _resume(self, waiting: Waiting) -> Permit | Waiting:
        approvals, request, answer = self.pipeline.approvals, waiting.request, self.answer
        if isinstance(answer, bool):
            answer = Answer(approved=answer)
        try:
            if not isinstance(answer, Answer):
                error = answer if isinstance(answer, Exception) else TypeError()
                raise self.pipeline.refusal(
                    self.history, waiting.call, Decision.of([failure(error)])
                ) from error
            with suppress(UsageError):  # somebody else answered first, or the request expired
                approvals.answer(request.id, answer)
            if not answer.approved:
                raise self.pipeline.rejection(self.history, waiting.call, request, answer)
            return self._admit(waiting.call.args)
        finally:
            if not (isinstance(answer, Answer) and answer.approved):
                approvals.remove(request.id)
