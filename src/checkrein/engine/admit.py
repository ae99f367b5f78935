"""Takes a tool call to a permit, by way of its hooks and judges, and of a person if it asks."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from checkrein.content.placeholders import Minter
from checkrein.content.secret_arguments import declared_secrets, secrets_in
from checkrein.core.action import Action
from checkrein.core.approval import Answer, Approver
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import ApprovalRequired, ConfirmationRequired, Denied, StoreError, UsageError
from checkrein.core.hooks import HookResults
from checkrein.engine.approvals import Answered, Edited, Unqualified, Waiting
from checkrein.engine.confirm import may_await_user, question_for
from checkrein.engine.context import RunContext, RunningCall, Transaction
from checkrein.engine.decide import decide, prepare, translate
from checkrein.engine.entry import Entry, note_key
from checkrein.engine.execute import SANDBOXED, Handler
from checkrein.engine.permit import Permit
from checkrein.engine.reading import needs_reading, read_requests
from checkrein.engine.reasons import DUPLICATE, REJECTED, REJECTED_BEFORE, UNSANDBOXED, failure
from checkrein.engine.release import minted
from checkrein.engine.state import PERMIT_PREFIX
from checkrein.engine.stops import keep_untraced
from checkrein.engine.tool import DETECTED
from checkrein.engine.unattended import UNATTENDED, refusal_entry
from checkrein.engine.waits import Callback, Steps

if TYPE_CHECKING:
    from checkrein.store.session import Session

# An approver that keeps editing, or a run that keeps giving new reasons, ends in a pending approval.
_MOST_QUESTIONS = 8

_Outcome = RunningCall | Denied | Edited | Waiting


@dataclass(slots=True, repr=False)
class CallRequest:
    """A call as its caller gave it, and what admission has learnt of it so far."""

    tool: str
    args: object
    inputs: Sequence[int] | None
    agent: str | None
    has_handler: bool = False  # so it can be given a stored result, and needs no durable permit
    sandboxed: bool = False
    approver: Approver | None = None
    can_confirm: bool = True  # whether a question can reach the user in the conversation
    objections: Callable[[], Sequence[Reason]] = tuple  # what only the entry point can know
    results: HookResults = field(default_factory=HookResults)
    judged: bytes | None = None  # the final arguments, once the judges have seen them
    edit: Edited | None = None

    def handled_by(self, handler: Handler | None) -> Self:
        self.has_handler = handler is not None
        self.sandboxed |= getattr(handler, SANDBOXED, False)
        return self


class _NeedsJudges(NamedTuple):
    call: Action


class _Review(NamedTuple):
    """What the store says of a call: its limits, budgets, idempotency key and earlier rejection."""

    reasons: list[Reason]
    replay: tuple[Any] | None


def dry_run(
    run: RunContext, tool: str, args: object, inputs: Sequence[int] | None, agent: str | None
) -> Decision:
    """The decision that admission would start from. Nothing is reserved or recorded, and no judge is asked."""
    said: Sequence[Reason] = ()
    if run.guard.reader and needs_reading(run, tool, args, inputs, agent):
        read_requests(run)
    if run.guard.hooks.cover("hook", "pre_tool", tool):
        _consult_hooks(run, request := CallRequest(tool, args, inputs, agent), dry_run=True)
        args, said = request.args, request.results.reasons
    with run.lock:
        call = prepare(run, translate(run, tool, args, inputs, agent))
        decision = decide(run, call, said)
        if not _needs_store(run, call) or decision.verdict is Verdict.DENY:
            return decision
        try:
            found = run.guard.store.read(partial(_review, run, call, dry_run=True)).reasons
        except StoreError as error:
            found = [failure(error)]
        return Decision.of([*decision.reasons, *found])


def guarded_call(run: RunContext, request: CallRequest, handler: Handler) -> Steps[Any]:
    """The whole path around `handler(**args)`. Returns what may be released of its result."""
    permit = yield from admit(run, request.handled_by(handler))
    return (yield from permit.running(handler))


def admit(run: RunContext, request: CallRequest) -> Steps[Permit]:
    """Raises Denied or ApprovalRequired."""
    hooks, questions, is_new = run.guard.hooks, 0, True
    run.guard.nudge_upkeep()
    if run.guard.reader and needs_reading(run, request.tool, request.args, request.inputs, request.agent):
        yield Callback(partial(read_requests, run))
    while True:
        if is_new and hooks.cover("hook", "pre_tool", request.tool):
            yield Callback(partial(_consult_hooks, run, request, dry_run=False))
        with run.lock:
            step = _attempt(run, request)
            _keep_use(run.keeper, step)
        is_new = isinstance(step, Edited)
        match step:
            case RunningCall():
                return Permit(run, step, request.args)
            case Denied():
                step.note = step.note or request.results.note
                raise step
            case _NeedsJudges(call):
                event = run.event("pre_tool", call.args, call.agent, tool=call.tool)
                yield Callback(partial(hooks.consult, run, "judge", event, request.results))
                request.judged = call.encoded
            case Edited(args):
                request.args, request.edit, request.results, request.judged = args, step, HookResults(), None
            case Waiting(call, waiting):
                approver, questions = request.approver or run.approver, questions + 1
                if approver is None or questions > _MOST_QUESTIONS:
                    raise ApprovalRequired(waiting.decision, waiting.id)
                yield from _ask(run, approver, step)
                request.args = call.args


def _keep_use(keeper: RunContext | None, step: object) -> None:
    """A child in memory leaves no history, so its stored parent would resume with the grant unused."""
    if not (keeper and keeper.stored and isinstance(step, RunningCall)):
        return
    call, state = step.action, keeper.state
    if step.tool.flow.may_use_grant(state.provenance):
        keeper.stored.unsaved.append(
            Entry("use", call.tool, call.agent, content=state.instance, args=call.args)
        )
        with suppress(StoreError):  # it is saved once the store is back
            keeper.sync()


def _consult_hooks(run: RunContext, request: CallRequest, *, dry_run: bool) -> None:
    """Hooks see the arguments before placeholders are restored, and only if the caller may use the tool."""
    with run.lock:
        call = translate(run, request.tool, request.args, request.inputs, request.agent)
        if objections := decide(run, call, scope_only=True).objections:
            request.results.reasons += objections
            return
    event = run.event("pre_tool", call.args, call.agent, tool=call.tool, dry_run=dry_run)
    is_final = bool(request.edit and request.edit.is_final)
    run.guard.hooks.consult(run, "hook", event, request.results, final=is_final)
    rewrite = request.results.rewrite
    # The copy that the hooks saw, whatever its caller has done to the original since.
    request.args = run.mode.pick(rewrite.value if rewrite else call.args, request.args)


def _attempt(run: RunContext, request: CallRequest) -> _Outcome | _NeedsJudges:
    call, decision = _decide(run, request, request.args)
    is_denied = decision.verdict is Verdict.DENY and not may_await_user(run, call, decision)
    if is_denied and run.mode.stops(decision):
        return _noted(run, call, run.denial(call, decision))
    if (
        not is_denied
        and request.judged != call.encoded
        and run.guard.hooks.cover("judge", "pre_tool", call.tool)
    ):
        return _NeedsJudges(call)
    try:
        if run.stored or run.mode.stops(decision) or _needs_store(run, call):
            return _noted(run, call, run.commit(partial(_commit, run, request, call, decision)))
        return _start_in_memory(run, call, decision)
    except Exception as error:  # noqa: BLE001 - whatever fails, the call is denied
        if not run.mode.observes:
            return run.denial(call, Decision.of([failure(error)]))
        run.detach(error)
        return _start_in_memory(run, call, decision)


def _noted(run: RunContext, call: Action, step: _Outcome) -> _Outcome:
    if isinstance(step, Denied):
        keep_untraced(run, step.decision.id, call, step.decision)
    elif isinstance(step, Waiting) and step.is_new:
        keep_untraced(run, step.request.id, call, step.request.decision)
    return step


def _decide(run: RunContext, request: CallRequest, args: object) -> tuple[Action, Decision]:
    call = prepare(run, translate(run, request.tool, args, request.inputs, request.agent))
    found = [*request.objections(), *request.results.reasons]
    if run.tools.of(call).manifest.runs_code and not request.sandboxed:
        found.append(UNSANDBOXED)
    return call, decide(run, call, found)


def _needs_store(run: RunContext, call: Action) -> bool:
    return run.state.has_asked or run.tools.of(call).controls is not None


def _review(run: RunContext, call: Action, session: "Session", *, dry_run: bool = False) -> _Review:
    tool, state, approvals = run.tools.of(call), run.state, run.guard.approvals
    reasons, replay = list[Reason](), None
    if tool.controls:
        review = tool.controls.review(session, state.claim(call.agent), call)
        reasons, replay = review.reasons, review.replay
    if state.has_asked and approvals.was_rejected(session, state, call):
        # In a real call, the approval step finds a rejection that has not lapsed, with its note.
        stands = dry_run and approvals.rejection_stands(session, state, tool, call)
        reasons.append(REJECTED if stands else REJECTED_BEFORE)
    return _Review(reasons, replay)


def _start_in_memory(run: RunContext, call: Action, decision: Decision) -> RunningCall:
    """Admit a call that needs nothing of the store but its record, which commits by itself."""
    running = RunningCall(call, run.tools.of(call), decision, len(run.state.graph.events) + 1)
    hidden = _secret_arguments(run, running)
    run.audit(call, decision, call=running.id)
    run.state.apply(Entry("call", call.tool, call.agent, args=call.args, time=run.tools.clock()), call)
    if hidden:
        run.add(*hidden)
    return running


def _commit(
    run: RunContext, request: CallRequest, call: Action, decision: Decision, transaction: Transaction
) -> _Outcome:
    """The part of admission that must be atomic across processes."""
    session, state = transaction.session, run.state
    if transaction.is_stale:
        call, decision = _decide(run, request, call.args)
    tool = run.tools.of(call)
    review = _Review([], None) if call.fault else _review(run, call, session)
    duplicate = [DUPLICATE] if review.replay and not request.has_handler else []
    decision = Decision.of([*decision.reasons, *review.reasons, *duplicate])
    answered = None if run.mode.observes else _settle_approval(run, request, call, decision, transaction)
    if not isinstance(answered, Answered | None):
        return answered

    allowed = Decision(Verdict.ALLOW, decision.reasons) if answered else decision
    running = RunningCall(call, tool, allowed, len(state.graph.events) + 1)
    running.replay = run.mode.pick(review.replay, None)
    if tool.controls and not running.replay:
        # A duplicate that only observe mode lets through is charged, and leaves the key with the first call.
        takes_key = allowed.verdict is Verdict.ALLOW and not review.replay
        running.reservation = tool.controls.reserve(session, state.claim(call.agent), call, key=takes_key)
    by = {"approval": answered.request.id, "approver": answered.answer.by} if answered else {}
    run.audit(call, allowed, transaction, call=running.id, **by)
    durable = _durable(running) if run.stored and not request.has_handler else None
    entries = transaction.entries
    entries.append(
        Entry("call", call.tool, call.agent, content=durable, args=call.args, inputs=request.inputs)
    )
    entries += _secret_arguments(run, running)
    if answered and any(reason.code == DETECTED for reason in decision.reasons):
        entries.append(Entry("cleared"))
    if answered and answered.answer.remember:
        entries.append(Entry("remember", call.tool, call.agent, args=call.args))
    return running


def _settle_approval(
    run: RunContext, request: CallRequest, call: Action, decision: Decision, transaction: Transaction
) -> Answered | Denied | Edited | Waiting | None:
    """An approval, or None, lets the call go on. Anything else is recorded here."""
    state, tool = run.state, run.tools.of(call)
    if decision.verdict is Verdict.ASK and run.is_unattended(call.agent):
        transaction.entries.append(refusal_entry(tool, call, decision, state))
        decision = Decision.of([UNATTENDED, *decision.reasons])
    if decision.verdict is Verdict.ALLOW and not state.has_asked:
        return None
    if request.can_confirm and (question := question_for(run, call, decision)):
        transaction.entries.append(question)
        return ConfirmationRequired(run.audit(call, decision, transaction), question.content)
    if decision.verdict is Verdict.DENY:
        return Denied(run.audit(call, decision, transaction))
    step = run.guard.approvals.settle(transaction.session, state, tool, call, decision, request.edit)
    if isinstance(step, Answered) and not step.answer.approved:
        return _rejection(run, call, step, transaction)
    if isinstance(step, Waiting):
        transaction.entries += [] if state.has_asked else [Entry("asked")]
        asking = decision if decision.verdict is Verdict.ASK else step.request.decision
        recorded = run.audit(call, asking, transaction, approval=step.request.id)
        waiting = replace(step.request, decision=replace(step.request.decision, id=recorded.id))
        if step.is_new:
            transaction.afterwards.append(partial(run.guard.announce, waiting))
        return step._replace(request=waiting)
    return step


def _ask(run: RunContext, approver: Approver, waiting: Waiting) -> Steps[None]:
    """Put a call to the run's approver, and store the answer. Raises Denied unless it approves.

    An approver that cannot reach anybody raises this request's ApprovalRequired, which leaves it waiting.
    """
    approvals, request = run.guard.approvals, waiting.request
    try:
        answer = yield Callback(partial(approver, request))
        answer = Answer(approved=answer) if isinstance(answer, bool) else answer
        if not isinstance(answer, Answer):
            raise TypeError
        try:
            approvals.answer(request.id, answer)
        except UsageError as error:  # unless unqualified, somebody else answered first or the request expired
            if isinstance(error, Unqualified):
                raise
            if not answer.approved:
                approvals.bar(run.state.owner, request)
    except BaseException as error:
        if isinstance(error, ApprovalRequired) and error.approval_id == request.id:
            raise
        with suppress(StoreError):  # it then expires
            approvals.withdraw(request.id)
        if not isinstance(error, Exception):  # interrupted: nobody is left to use the approval
            raise
        unfit = Reason.deny("approval.unqualified", str(error), suggestion="Ask another approver.")
        reason = unfit if isinstance(error, Unqualified) else failure(error)
        raise run.denial(waiting.call, Decision.of([reason])) from error
    if not answer.approved:
        with suppress(StoreError):
            approvals.withdraw(request.id)
        raise _rejection(run, waiting.call, Answered(request, answer), None)


def _rejection(run: RunContext, call: Action, answered: Answered, transaction: Transaction | None) -> Denied:
    request, answer = answered
    decision = Decision.of([REJECTED, *request.decision.reasons])
    return Denied(
        run.audit(call, decision, transaction, approval=request.id, approver=answer.by), answer.note
    )


def _durable(running: RunningCall) -> dict[str, Any]:
    """The permit's name is not its event's id, since those start again if a history is lost."""
    reservation = running.reservation and running.reservation.encode()
    return {"name": PERMIT_PREFIX + secrets.token_hex(12), "reservation": reservation}


def _secret_arguments(run: RunContext, running: RunningCall) -> list[Entry]:
    """Give a placeholder to each secret that the call is given, so that it is redacted if a tool repeats it."""
    call, state = running.action, run.state
    offered = state.notes.get(note_key("schema", running.tool.name)) if state.notes else None
    declared = declared_secrets(call, filter(None, (running.tool.secret_schema, offered)))
    found = secrets_in(run.boundary.scanner, call)
    if not (declared or found):
        return []
    minter = Minter(state.placeholders)
    for value in declared:
        minter.declare(value)
    for kind, value in found:
        minter.name("secret", kind, value, tokenized=False)
    return minted(minter)
