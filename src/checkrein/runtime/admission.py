"""Takes one call to a permit, by way of the approver if it asks."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from checkrein.core.approval import Answer, ApprovalRequest, Approver
from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import ApprovalRequired, StoreError, UsageError
from checkrein.runtime.approvals import Unqualified, Waiting
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Attempt, Pipeline
from checkrein.runtime.reasons import failure
from checkrein.runtime.waiting import call_async, call_blocking

# An approver that keeps editing, or a run that keeps giving new reasons, ends in a pending approval.
_MOST_QUESTIONS = 8


@dataclass(slots=True)
class Admission:
    pipeline: Pipeline
    attempt: Attempt = field(repr=False)
    approver: Approver | None
    answer: object = field(default=None, repr=False)
    _waiting: Waiting | None = None
    _questions: int = 0

    def wait(self) -> Permit:
        while isinstance(step := self._advance(), ApprovalRequest):
            with self._asking(step) as approver:
                self.answer = call_blocking(approver, step)
        return step

    async def await_permit(self) -> Permit:
        while isinstance(step := await asyncio.to_thread(self._advance), ApprovalRequest):
            with self._asking(step) as approver:
                self.answer = await call_async(approver, step)
        return step

    def _advance(self) -> Permit | ApprovalRequest:
        """The permit, or the next question for the approver. Raises Denied or ApprovalRequired."""
        step = self._resume(self._waiting) if self._waiting else self._admit()
        if not isinstance(step, Waiting):
            return step
        self._waiting, self._questions = step, self._questions + 1
        if self.approver is None or self._questions > _MOST_QUESTIONS:
            raise ApprovalRequired(step.request.decision, step.request.id)
        return step.request

    @contextmanager
    def _asking(self, request: ApprovalRequest) -> Iterator[Approver]:
        """Whatever the approver raises becomes its answer, which denies."""
        if self.approver is not None:
            try:
                yield self.approver
            except Exception as error:  # noqa: BLE001
                self.answer = error
            except BaseException:  # cancelled or interrupted: nobody is left to use the approval
                self._withdraw(request)
                raise

    def _admit(self) -> Permit | Waiting:
        attempt = self.attempt
        step = self.pipeline.admit(attempt)
        return (
            step if isinstance(step, Waiting) else Permit(self.pipeline, attempt.history, step, attempt.args)
        )

    def _resume(self, waiting: Waiting) -> Permit | Waiting:
        history, (call, request) = self.attempt.history, waiting
        answer = Answer(approved=self.answer) if isinstance(self.answer, bool) else self.answer
        try:
            if not isinstance(answer, Answer):
                raise answer if isinstance(answer, Exception) else TypeError()
            self._give(request, answer)
        except Exception as error:
            self._withdraw(request)
            unfit = isinstance(error, Unqualified)
            reason = (
                Reason.deny("approval.unqualified", str(error), suggestion="Ask another approver.")
                if unfit
                else failure(error)
            )
            raise self.pipeline.refusal(history, call, Decision.of([reason])) from error
        if not answer.approved:
            self._withdraw(request)
            raise self.pipeline.rejection(history, call, request, answer)
        self.attempt.args = call.args
        return self._admit()

    def _give(self, request: ApprovalRequest, answer: Answer) -> None:
        try:
            self.pipeline.approvals.answer(request.id, answer)
        except UsageError as error:  # unless unqualified, somebody else answered first or the request expired
            if isinstance(error, Unqualified):
                raise

    def _withdraw(self, request: ApprovalRequest) -> None:
        with suppress(StoreError):  # it then expires
            self.pipeline.approvals.withdraw(request.id)
