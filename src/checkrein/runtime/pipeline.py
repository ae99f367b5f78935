"""The one path that every tool call takes. Entry points translate to it and decide nothing."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from checkrein.core.approval import Answer, ApprovalRequest
from checkrein.core.call import Call
from checkrein.core.decision import ALLOWED, Decision, Reason, Verdict
from checkrein.core.errors import Denied, LimitPassed, StoreError
from checkrein.core.graph import CLEAN, Event, Inputs
from checkrein.core.values import Unreadable, copy_arguments, snapshot
from checkrein.runtime.approvals import Approvals, CallKey
from checkrein.runtime.history import History
from checkrein.runtime.journal import Journal
from checkrein.runtime.tool import UNDESCRIBED, Tool, result_labels
from checkrein.spec.models import Manifest


@dataclass(slots=True)
class Admitted:
    """A call that may run: its decision is committed and `event` is in the graph."""

    call: Call
    manifest: Manifest
    decision: Decision
    event: Event


@dataclass(slots=True)
class Waiting:
    """A call that needs approval first."""

    call: Call
    request: ApprovalRequest


class Pipeline:
    def __init__(
        self, tools: dict[str, Tool], journal: Journal, approvals: Approvals, *, enforce: bool
    ) -> None:
        self.tools = tools
        self.enforce = enforce
        self.approvals = approvals
        self._journal = journal

    def decide(
        self, history: History, name: str, args: object, inputs: Inputs, agent: str | None
    ) -> tuple[Call, Decision]:
        """Run the checks on a private copy of the arguments. The caller holds the run's lock."""
        graph = history.graph
        call = Call(name, {}, b"", agent, inputs, graph.labels if inputs is None else graph.labels_of(inputs))
        try:
            call.args, call.encoded = copy_arguments(args)
            tool = self.tools.get(name)
            if tool is None or history.closed:
                return call, Decision.of([_RUN_CLOSED if history.closed else _UNKNOWN_TOOL])
            for gate in tool.gates:
                if reasons := gate(call, history):
                    return call, Decision.of(reasons)
            found: Sequence[Reason] = ()
            for check in tool.checks:
                if reasons := check(call, history):
                    found = [*found, *reasons]
            return call, Decision.of(found) if found else ALLOWED
        except Exception as error:  # noqa: BLE001 - whatever fails, the call is denied
            return call, Decision.of([failure(error)])

    def admit(
        self, history: History, name: str, args: object, inputs: Inputs, agent: str | None
    ) -> Admitted | Waiting:
        """Decide, settle any approval and commit the record, all in one step of the run. Raises Denied."""
        with history.lock:
            call, decision = self.decide(history, name, args, inputs, agent)
            try:
                if (decision.verdict is Verdict.ALLOW and not history.asked) or not self.enforce:
                    return self._start(history, call, decision)
                if decision.verdict is not Verdict.DENY:
                    return self._settle_approval(history, call, decision)
            except Denied:
                raise
            except Exception as error:  # noqa: BLE001 - whatever fails, the call is denied
                decision = Decision.of([failure(error)])
            raise self.refusal(history, call, decision)

    def decide_by_policy(
        self, history: History, kind: str, row: tuple[str, ...], inputs: Inputs, agent: str | None
    ) -> Decision:
        """Decide an HTTP request or a prompt. The caller holds the run's lock."""
        if history.closed or history.policy is None:
            return Decision.of([_RUN_CLOSED] if history.closed else [])
        call = Call("", {}, b"", agent, inputs, history.graph.labels_of(inputs))
        try:
            return Decision.of(history.policy.rules_for(kind, row).check(call, history.memory))
        except Exception as error:  # noqa: BLE001 - whatever fails, the action is denied
            return Decision.of([failure(error)])

    def refusal(self, history: History | None, call: Call, decision: Decision) -> Denied:
        """Record a denial, and return the error for it."""
        self._journal.decision(history, call, decision, wait=False)
        return Denied(decision)

    def rejection(self, history: History, call: Call, request: ApprovalRequest, answer: Answer) -> Denied:
        decision = Decision.of([_REJECTED, *request.decision.reasons])
        self._journal.decision(history, call, decision, wait=False, approval=request.id, approver=answer.by)
        return Denied(decision, answer.note)

    def outside_run(self, name: str) -> Denied:
        return self.refusal(None, Call(name, {}, b"", None, None, CLEAN), Decision.of([_NO_RUN]))

    def release(
        self, history: History, admitted: Admitted, result: object, error: BaseException | None
    ) -> None:
        """Learn from a call's result or error, and record its outcome. Raises Denied to withhold a result."""
        fault = self._take_in(history, admitted, result if error is None else error, failed=error is not None)
        withheld = fault is not None and error is None and self.enforce
        if error is None:
            outcome = "withheld" if withheld else "ok"
        else:
            outcome = "error" if isinstance(error, Exception) else "uncertain"
        self._journal.outcome(history, admitted.call, admitted.event.id, outcome, error)
        if withheld:
            cause = (
                str(fault) if isinstance(fault, Unreadable) else f"could not be read ({type(fault).__name__})"
            )
            raise Denied.because(
                "result.withheld",
                f"The call succeeded, but its result is withheld: it {cause}.",
                suggestion="Do not repeat a side effect. For a read, ask for less at a time.",
            )

    def adopt(self, history: History, call: Call, result: object, *, failed: bool) -> None:
        """Add a call that happened elsewhere. The caller holds the run's lock."""
        manifest = self._manifest(call)
        admitted = Admitted(call, manifest, ALLOWED, history.add_call(manifest, call))
        self._take_in(history, admitted, result, failed=failed)

    def _take_in(
        self, history: History, admitted: Admitted, result: object, *, failed: bool
    ) -> Exception | None:
        call, manifest = admitted.call, admitted.manifest
        labels, fault, content = result_labels(manifest, call.args), None, None
        try:
            content = snapshot(result)
        except Exception as error:  # noqa: BLE001 - a result that cannot be read is withheld
            fault = error
        try:
            with history.lock:
                history.add_result(manifest, call, admitted.event, content, labels, failed=failed)
        except Exception as error:  # noqa: BLE001 - and so is one that cannot be learnt from
            fault = error
        return fault

    def _manifest(self, call: Call) -> Manifest:
        tool = self.tools.get(call.tool)
        return tool.manifest if tool else UNDESCRIBED

    def _start(self, history: History, call: Call, decision: Decision, **more: Any) -> Admitted:
        manifest = self._manifest(call)
        self._journal.decision(
            history, call, decision, wait=self.enforce, begun=len(history.graph.events) + 1, **more
        )
        return Admitted(call, manifest, decision, history.add_call(manifest, call))

    def _settle_approval(self, history: History, call: Call, decision: Decision) -> Admitted | Waiting:
        """An approval or an edit is followed even if the call no longer asks. A rejection is not."""
        tool, asks = self.tools[call.tool], decision.verdict is Verdict.ASK
        key = (history.id, call.agent, tool.digest, orjson.dumps(call.args, option=orjson.OPT_SORT_KEYS))
        approval = self.approvals.find(key)
        if approval and approval.key != key:
            return self._admit_edited(history, call, key, approval.key[-1])
        if approval and (answer := approval.answer):
            if asks and not answer.approved:
                raise self.rejection(history, call, approval.request, answer)
            if answer.approved and answer.args is not None and answer.args != call.args:
                self.approvals.remove(approval.request.id)
                return self._admit_edited(history, call, key, answer.args)
            if answer.approved and approval.covers(decision):
                return self._start_approved(history, call, decision, approval.request.id, answer)
        if not asks:
            return self._start(history, call, decision)
        waiting = approval.request if approval and approval.covers(decision) else None
        request = waiting or _request(history, tool, call, decision)
        self._journal.decision(history, call, decision, wait=True, approval=request.id)
        if waiting is None:
            history.asked = True
            self.approvals.open(key, request)
        return Waiting(call, request)

    def _admit_edited(self, history: History, call: Call, key: CallKey, args: object) -> Admitted | Waiting:
        step = self.admit(history, call.tool, args, call.inputs, call.agent)
        if isinstance(step, Waiting):
            self.approvals.redirect(key, step.request.id)
        return step

    def _start_approved(
        self, history: History, call: Call, decision: Decision, approval: str, answer: Answer
    ) -> Admitted:
        allowed = Decision(Verdict.ALLOW, decision.reasons)
        admitted = self._start(history, call, allowed, approval=approval, approver=answer.by)
        self.approvals.remove(approval)
        if answer.remember:
            history.provenance.remember(call.tool, self.tools[call.tool].flow.values(call))
        return admitted


def failure(error: Exception) -> Reason:
    """Why an error denies. Only Checkrein's own errors are quoted, since others may hold content."""
    if isinstance(error, Unreadable):
        return Reason.deny("arguments.invalid", f"The arguments {error}.", suggestion="Pass one JSON object.")
    if isinstance(error, LimitPassed):
        return error.reason()
    if isinstance(error, StoreError):
        return Reason.deny(
            "store.unavailable",
            f"The call cannot be recorded. {error}",
            suggestion="Try again once the store works.",
        )
    return Reason.deny(
        "check.failed",
        f"A check failed with {type(error).__name__}.",
        suggestion="Look for a fault in the approver or another callback; otherwise report it as a bug.",
    )


def _request(history: History, tool: Tool, call: Call, decision: Decision) -> ApprovalRequest:
    return ApprovalRequest(
        id=f"apr_{secrets.token_hex(12)}",
        run_id=history.id,
        tool=call.tool,
        args=orjson.loads(call.encoded),
        decision=decision,
        origins=tool.origins(call, history),
        agent=call.agent,
        principal=history.caller.principal,
        tenant=history.caller.tenant,
    )


_UNKNOWN_TOOL = Reason.deny(
    "manifest.unknown_tool",
    "This tool has no manifest.",
    suggestion="Add it under `tools` in the spec, or declare it with `@guard.tool`.",
)
_NO_RUN = Reason.deny(
    "run.missing",
    "The tool was called outside a run.",
    suggestion="Call it inside `with guard.run(prompt):`. In another thread, enter `with run:` there too.",
)
_RUN_CLOSED = Reason.deny("run.closed", "The run has ended.", suggestion="Start a new run.")
_REJECTED = Reason.deny("approval.rejected", "An approver refused this call.", suggestion="Do not repeat it.")
