"""The one path that every tool call takes. Entry points translate to it and decide nothing."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from checkrein.controls.step import Controls
from checkrein.core.action import Action
from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.decision import ALLOWED, Decision, Reason, Verdict
from checkrein.core.errors import Denied, StoreError
from checkrein.core.graph import CLEAN, Inputs
from checkrein.core.haste import WouldWait, may_wait
from checkrein.core.values import copy_arguments
from checkrein.runtime.approvals import Answered, Approvals, Edited, Waiting
from checkrein.runtime.entry import Entry
from checkrein.runtime.history import History
from checkrein.runtime.hook import Heard
from checkrein.runtime.hook_types import CALL_POINTS
from checkrein.runtime.journal import Journal
from checkrein.runtime.reasons import (
    DUPLICATE,
    NO_RUN,
    REJECTED,
    RUN_CLOSED,
    UNKNOWN_TOOL,
    UNSANDBOXED,
    failure,
)
from checkrein.runtime.recorder import Recorder
from checkrein.runtime.screening import DETECTED, barred
from checkrein.runtime.tool import Tool, Tools
from checkrein.runtime.unattended import UNATTENDED, refusal_entry
from checkrein.runtime.upkeep import Upkeep

if TYPE_CHECKING:
    from checkrein.runtime.hooks import Hooks
    from checkrein.store.session import Session

Ids = Sequence[int] | None


@dataclass(slots=True)
class Attempt:
    """A call as its caller gave it. Only a caller that runs the handler itself can be given a `replay`."""

    history: History
    name: str
    args: object
    inputs: Ids
    agent: str | None
    takes_replay: bool = False
    sandboxed: bool = False
    original: str | None = None  # stands for the arguments that an approver edited into these
    heard: Heard | None = None  # what hooks and judges have said of these arguments
    judged: bytes | None = None  # the final arguments, once the judges have seen them
    rewritten: bool = False  # these arguments are from a request for approval, so hooks have had their turn

    def with_heard(self, decision: Decision) -> Decision:
        return self.heard.added_to(decision) if self.heard else decision


class Unheard(NamedTuple):
    """The hooks must be consulted first or, given the checked `call`, the judges. Both run outside the lock."""

    call: Action | None = None


@dataclass(slots=True)
class Admitted:
    """A call that may run: its decision is committed, and it is event `id`. With `replay`, it has run before."""

    call: Action
    tool: Tool
    decision: Decision
    id: int
    reservation: Any = None
    replay: tuple[Any] | None = None
    follows: list[int] = field(default_factory=list)  # further events that its result depends on


class Pipeline:
    def __init__(
        self,
        tools: Tools,
        journal: Journal,
        recorder: Recorder,
        approvals: Approvals,
        controls: Controls,
        unattended: frozenset[str],
        upkeep: Upkeep,
        vault_values: Callable[[], Sequence[str]],
        *,
        hooks: Callable[["Pipeline"], "Hooks"],
        enforce: bool,
    ) -> None:
        self.tools, self.recorder, self.approvals, self.controls = tools, recorder, approvals, controls
        self.enforce, self.boundary, self.vault_values = enforce, tools.boundary, vault_values
        self.announce: Callable[[ApprovalRequest], None] = lambda request: None
        self.journal, self._unattended, self.upkeep = journal, unattended, upkeep
        self.warm: set[str] = set()  # the kinds of step that async code has done before
        self.hooks = hooks(self)

    def decide(
        self,
        history: History,
        name: str,
        args: object,
        ids: Iterable[int] | None,
        agent: str | None,
        *,
        manifest_only: bool = False,
    ) -> tuple[Action, Decision]:
        """Run the checks on a private copy of the arguments. The caller holds the run's lock."""
        graph = history.graph
        inputs = None if ids is None else graph.resolve(ids)
        call = Action(
            name, {}, b"", agent, inputs, graph.labels if inputs is None else graph.labels_of(inputs)
        )
        try:
            call.args, call.encoded = copy_arguments(args)
            tool = history.setting.tools.get(name)
            if tool is None or history.closed:
                return call, Decision.of([RUN_CLOSED if history.closed else UNKNOWN_TOOL])
            for gate in tool.manifest_gates if manifest_only else tool.gates:
                if reasons := gate(call, history):
                    return call, Decision.of(reasons)
            found: Sequence[Reason] = ()
            for check in () if manifest_only else tool.checks:
                if reasons := check(call, history):
                    found = [*found, *reasons]
            return call, Decision.of(found) if found else ALLOWED
        except Exception as error:  # noqa: BLE001 - whatever fails, the call is denied
            return call, Decision.of([failure(error)])

    def decide_by_policy(
        self,
        history: History,
        kind: str,
        row: tuple[str, ...],
        inputs: Inputs,
        agent: str | None,
        shown: Collection[str] | None = None,
    ) -> Decision:
        """Decide an HTTP request or a prompt. The caller holds the run's lock.

        `shown` has the labels of what the model is given, if that is not simply its inputs.
        """
        if history.closed:
            return Decision.of([RUN_CLOSED])
        call = Action("", {}, b"", agent, inputs, history.graph.labels_of(inputs))
        try:
            shown = call.labels if shown is None else shown
            reasons = list(barred(self.tools.spec, shown, "model", row[0])) if kind == "prompt" else []
            if history.policy:
                reasons += history.policy.rules_for(kind, row).check(call, history.memory)
            return Decision.of(self.tools.shadow.apply(reasons))
        except Exception as error:  # noqa: BLE001 - whatever fails, the action is denied
            return Decision.of([failure(error)])

    def is_unattended(self, history: History, agent: str | None) -> bool:
        return not self._unattended.isdisjoint((agent, history.caller.agent, *history.caller.delegators))

    def catch_up(self, history: History) -> Decision | None:
        """Read what is new in a stored run. If that fails, the denial."""
        try:
            self.recorder.sync(history)
        except StoreError as error:
            return Decision.of([failure(error)])
        return None

    def dry_run(self, attempt: Attempt, *, manifest_only: bool = False) -> tuple[Action, Decision]:
        """Decide, and neither reserve nor record."""
        history = attempt.history
        with history.lock:
            unreachable = self.catch_up(history) if history.stored else None
            ids = None if unreachable else attempt.inputs
            call, decision = self.decide(
                history, attempt.name, attempt.args, ids, attempt.agent, manifest_only=manifest_only
            )
        return call, attempt.with_heard(unreachable or decision)

    def needs_hooks(self, attempt: Attempt) -> bool:
        return attempt.heard is None and bool(self.hooks.matching("hook", CALL_POINTS, str(attempt.name)))

    def admit(self, attempt: Attempt) -> Admitted | Waiting | Unheard:
        """Decide, settle any approval, reserve and commit the record, all in one step of the run. Raises Denied."""
        history = attempt.history
        if self.hooks.before_calls and self.needs_hooks(attempt):
            return Unheard()
        self.upkeep.nudge()
        with history.lock:
            unreachable = self.catch_up(history) if history.stored else None
            call, decision = self.decide(
                history, attempt.name, attempt.args, None if unreachable else attempt.inputs, attempt.agent
            )
            try:
                step = self._admit(attempt, call, attempt.with_heard(unreachable or decision))
            except WouldWait:  # nothing was committed
                history.unreported = None
                raise
            except Exception as error:  # noqa: BLE001 - whatever fails, the call is denied
                history.unreported = None
                if self.enforce:
                    step = self.refusal(history, call, Decision.of([failure(error)]))
                else:
                    step = self._start(history, call, decision)
            self.journal.report(history)
            if isinstance(step, Waiting) and step.new:
                self.announce(step.request)
            if isinstance(step, Edited):
                attempt.args, attempt.original = step
                attempt.heard = attempt.judged = None
                return self.admit(attempt)
            if isinstance(step, Denied):
                step.note = step.note or (attempt.heard.note if attempt.heard else "")
                raise step
            return step

    def refusal(self, history: History | None, call: Action, decision: Decision) -> Denied:
        """Record a denial, and return the error for it."""
        return Denied(self.journal.decision(history, call, decision, wait=False))

    def rejection(
        self, history: History, call: Action, request: ApprovalRequest, answer: Answer, *, wait: bool = False
    ) -> Denied:
        decision = Decision.of([REJECTED, *request.decision.reasons])
        decision = self.journal.decision(
            history, call, decision, wait=wait, approval=request.id, approver=answer.by
        )
        return Denied(decision, answer.note)

    def outside_run(self, name: str) -> Denied:
        return self.refusal(None, Action(name, {}, b"", None, None, CLEAN), Decision.of([NO_RUN]))

    def _admit(
        self, attempt: Attempt, call: Action, decision: Decision
    ) -> Admitted | Waiting | Unheard | Edited | Denied:
        history = attempt.history
        if decision.verdict is not Verdict.DENY and (
            stop := self.controls.stopped(call.tool, call.agent, history.caller.tenant)
        ):
            decision = Decision.of([stop])
        if (
            decision.verdict is not Verdict.DENY
            and self.tools.describe(call.tool).manifest.runs_code
            and not attempt.sandboxed
        ):
            decision = Decision.of([UNSANDBOXED])
        if self.enforce and decision.verdict is Verdict.DENY:
            return self.refusal(history, call, decision)
        if (
            self.hooks.before_calls
            and decision.verdict is not Verdict.DENY
            and attempt.judged != call.encoded
            and self.hooks.matching("judge", CALL_POINTS, call.tool)
        ):
            return Unheard(call)
        settled = not self.enforce or (decision.verdict is Verdict.ALLOW and not history.asked)
        if settled and history.stored is None and self.tools.describe(call.tool).controls is None:
            return self._start(history, call, decision)
        return self.recorder.commit(history, partial(self._admit_in, attempt, call, decision))

    def _start(self, history: History, call: Action, decision: Decision) -> Admitted:
        """Admit a call that touches nothing in the store but its record."""
        history.stored = None  # only observe mode comes here with a stored run, once the store has failed
        id_ = len(history.graph.events) + 1
        self.journal.decision(history, call, decision, wait=self.enforce, begun=id_)
        history.apply(
            Entry("call", call.tool, call.agent, args=call.args, time=history.setting.clock()), call
        )
        return Admitted(call, self.tools.describe(call.tool), decision, id_)

    def _admit_in(
        self,
        attempt: Attempt,
        call: Action,
        decision: Decision,
        session: "Session",
        entries: list[Entry],
        changed: bool,
    ) -> Admitted | Waiting | Edited | Denied:
        """The part of admission that must be atomic across processes."""
        history, tool = attempt.history, self.tools.describe(call.tool)
        if changed:
            call, decision = self.decide(history, call.tool, call.args, attempt.inputs, call.agent)
            decision = attempt.with_heard(decision)
        controls, replay = tool.controls if decision.verdict is not Verdict.DENY else None, None
        if controls:
            review = controls.review(session, history.claim(call.agent), call)
            reasons, replay = review.reasons, review.replay
            decision = Decision.of(
                [*decision.reasons, *reasons, *[DUPLICATE] * bool(replay and not attempt.takes_replay)]
            )
        answered = None
        if self.enforce:
            step = self._consult(session, entries, attempt, call, decision)
            if not isinstance(step, Answered | None):
                return step
            if answered := step:
                decision = Decision(Verdict.ALLOW, decision.reasons)
        admitted = Admitted(
            call, tool, decision, len(history.graph.events) + 1, replay=replay if self.enforce else None
        )
        if controls and decision.verdict is Verdict.ALLOW and not replay:
            admitted.reservation = controls.reserve(session, history.claim(call.agent), call)
        approval, approver = (answered.request.id, answered.answer.by) if answered else (None, None)
        self.journal.decision(
            history, call, decision, wait=True, begun=admitted.id, approval=approval, approver=approver
        )
        entries.append(Entry("call", call.tool, call.agent, args=call.args, inputs=attempt.inputs))
        if answered and any(reason.code == DETECTED for reason in decision.reasons):
            entries.append(Entry("cleared"))
        if answered and answered.answer.remember:
            entries.append(Entry("remember", call.tool, call.agent, args=call.args))
        return admitted

    def _consult(
        self, session: "Session", entries: list[Entry], attempt: Attempt, call: Action, decision: Decision
    ) -> Answered | Waiting | Edited | Denied | None:
        """The approval step. It lets the call go on by giving an approval or None, and records anything else."""
        history, tool = attempt.history, self.tools.describe(call.tool)
        if decision.verdict is Verdict.ASK and self.is_unattended(history, call.agent):
            entries.append(refusal_entry(call, decision, history))
            decision = Decision.of([UNATTENDED, *decision.reasons])
        if decision.verdict is Verdict.DENY:
            return Denied(self.journal.decision(history, call, decision, wait=True))
        if decision.verdict is Verdict.ALLOW and not (history.asked or history.stored):
            return None
        step = self.approvals.settle(session, history, tool, call, decision, attempt.original)
        if step is not None:
            may_wait()  # now, while it can be undone: the commit uses an answer up, and more work follows it
        if isinstance(step, Waiting):
            history.asked = True
            asking = decision if decision.verdict is Verdict.ASK else step.request.decision
            recorded = self.journal.decision(history, call, asking, wait=True, approval=step.request.id)
            identified = replace(step.request.decision, id=recorded.id)
            step = step._replace(request=replace(step.request, decision=identified))
        elif isinstance(step, Edited) and self.hooks.before_calls:
            from checkrein.store.approvals import by_call

            # A fresh edit uses its request up. One that is left was made later, for arguments already rewritten.
            attempt.rewritten = by_call(session, step.original, history.setting.clock()) is not None
        elif isinstance(step, Answered) and not step.answer.approved:
            return self.rejection(history, call, *step, wait=True)
        return step
