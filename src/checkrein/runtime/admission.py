"""Takes one call to a permit, by way of its hooks and judges, and of the approver if it asks."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from checkrein.core.action import Action
from checkrein.core.approval import Answer, ApprovalRequest, Approver
from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import ApprovalRequired, StoreError, UsageError
from checkrein.core.haste import WouldWait, is_small
from checkrein.runtime.approvals import Unqualified, Waiting
from checkrein.runtime.deadline import off_loop
from checkrein.runtime.history import History
from checkrein.runtime.hook import Heard, event_for
from checkrein.runtime.hook_types import CALL_POINTS
from checkrein.runtime.inline import inline
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Admitted, Attempt, Pipeline, Unheard
from checkrein.runtime.reasons import failure
from checkrein.runtime.waiting import call_async, call_blocking, finish_in_thread

T = TypeVar("T")

# An approver that keeps editing, or a run that keeps giving new reasons, ends in a pending approval.
_MOST_QUESTIONS = 8


def is_brief(pipeline: Pipeline, name: object, args: object) -> bool:
    """Whether admitting this call is worth trying on the event loop."""
    tool = pipeline.tools.get(name) if type(name) is str else None
    return bool(tool and not tool.confine.reads_disk and not pipeline.hooks.before_calls and is_small(args))


async def admit_inline(
    pipeline: Pipeline, history: History, name: object, args: object, step: Callable[[], T]
) -> T:
    """Do the `step` that admits a call on the event loop, if the call is brief. Raises WouldWait."""
    if not is_brief(pipeline, name, args):
        raise WouldWait
    await asyncio.sleep(0)  # or a series of calls would starve other tasks
    return inline(pipeline, history, f"admit {name}", step)


@dataclass(slots=True)
class Admission:
    pipeline: Pipeline
    attempt: Attempt = field(repr=False)
    approver: Approver | None
    answer: object = field(default=None, repr=False)
    _waiting: Waiting | None = None
    _questions: int = 0

    def check(self) -> Decision:
        """A dry run of the steps before the judges."""
        if self.pipeline.hooks.before_calls and self.pipeline.needs_hooks(self.attempt):
            self._hear_hooks(dry_run=True)
        return self.pipeline.dry_run(self.attempt)[1]

    def wait(self) -> Permit:
        while not isinstance(step := self._advance(), Permit):
            if isinstance(step, Unheard):
                self._hear(step.call)
                continue
            approver, request = step
            try:
                self.answer = call_blocking(approver, request)
            except Exception as error:  # noqa: BLE001 - it becomes the answer, which denies
                self.answer = error
            except BaseException:  # interrupted: nobody is left to use the approval
                self._withdraw(request)
                raise
        return step

    async def await_permit(self) -> Permit:
        while not isinstance(step := await self._aadvance(), Permit):
            if isinstance(step, Unheard):
                await off_loop(partial(self._hear, step.call))
                continue
            approver, request = step
            try:
                self.answer = await call_async(approver, request)
            except Exception as error:  # noqa: BLE001 - as above
                self.answer = error
            except BaseException:
                await finish_in_thread(self._withdraw, request)
                raise
        return step

    async def _aadvance(self) -> Permit | Unheard | tuple[Approver, ApprovalRequest]:
        attempt = self.attempt
        if self._waiting is None:
            with suppress(WouldWait):
                return await admit_inline(
                    self.pipeline, attempt.history, attempt.name, attempt.args, self._advance
                )
        return await asyncio.to_thread(self._advance)

    def _advance(self) -> Permit | Unheard | tuple[Approver, ApprovalRequest]:
        """The permit, or who is to be consulted next. Raises Denied or ApprovalRequired."""
        waiting, self._waiting = self._waiting, None
        step = self._resume(waiting) if waiting else self._admit()
        if not isinstance(step, Waiting):
            return step
        self._waiting, self._questions = step, self._questions + 1
        if self.approver is None or self._questions > _MOST_QUESTIONS:
            raise ApprovalRequired(step.request.decision, step.request.id)
        return self.approver, step.request

    def _admit(self) -> Permit | Waiting | Unheard:
        attempt = self.attempt
        step = self.pipeline.admit(attempt)
        return (
            Permit(self.pipeline, attempt.history, step, attempt.args) if isinstance(step, Admitted) else step
        )

    def _hear(self, checked: Action | None) -> None:
        if checked is None:
            self._hear_hooks(dry_run=False)
        else:
            self._consult("judge", checked, dry_run=False)
            self.attempt.judged = checked.encoded

    def _hear_hooks(self, *, dry_run: bool) -> None:
        attempt = self.attempt
        call, decision = self.pipeline.dry_run(attempt, manifest_only=True)
        if decision.objections:
            attempt.heard = Heard(list(decision.reasons))
            return
        rewrite = self._consult("hook", call, dry_run=dry_run).rewrite
        if self.pipeline.enforce:  # the copy that the hooks saw, whatever its caller has done since
            attempt.args = rewrite.value if rewrite else call.args

    def _consult(self, kind: str, call: Action, *, dry_run: bool) -> Heard:
        attempt, hooks = self.attempt, self.pipeline.hooks
        event = event_for("pre_tool", attempt.history, call.args, call.agent, tool=call.tool, dry_run=dry_run)
        heard, consulted = attempt.heard or Heard(), hooks.matching(kind, CALL_POINTS, call.tool)
        hooks.hear(consulted, attempt.history, event, heard, final=attempt.rewritten)
        attempt.heard = heard
        return heard

    def _resume(self, waiting: Waiting) -> Permit | Waiting | Unheard:
        history, call, request = self.attempt.history, waiting.call, waiting.request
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
