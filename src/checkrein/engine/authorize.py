"""Admits the actions that cannot wait for a person: model calls, HTTP requests, files and the sandbox."""

from collections.abc import Collection, Sequence
from typing import Unpack

from checkrein.controls.hold import Cost, Hold
from checkrein.core.action import Action
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.errors import CheckreinError, Denied, StoreError
from checkrein.core.hooks import HookEvent, HookResults
from checkrein.engine.context import RunContext, Transaction
from checkrein.engine.decide import action_of, decide, without_waiting
from checkrein.engine.reasons import failure
from checkrein.parse.url import without_credentials


def authorize(run: RunContext, action: Action, found: Sequence[Reason] = (), /, **more: object) -> None:
    """Decide, and record the decision with `more`. Raises Denied unless the action may go on."""
    with run.lock:
        decision = without_waiting(decide(run, action, found))
    enforce(run, action, decision, **more)


def enforce(run: RunContext, action: Action, decision: Decision, /, **more: object) -> None:
    """Record a decision. Raises Denied if it stops the action, or cannot be recorded."""
    decision = recorded(run, action, decision, **more)
    if run.mode.stops(decision):
        raise Denied(decision)


def recorded(run: RunContext, action: Action, decision: Decision, /, **more: object) -> Decision:
    try:
        return run.audit(action, decision, None, **more)
    except StoreError as error:
        raise run.denial(action, Decision.of([failure(error)])) from None


def admit_model_server(run: RunContext, url: str, agent: str | None, redirect: str | None = None) -> None:
    """Hold a model client's base URL, or a redirect from it, to the network rules. Raises Denied."""
    origin = without_credentials(redirect or url)
    if reasons := run.tools.bounds.urls.check_model_server(origin, without_credentials(url)):
        decision = Decision.of(run.guard.shadow.apply(reasons))
        enforce(run, Action.named("http", agent, origin), decision, method="POST", url=origin)


def admit_model(
    run: RunContext,
    model: str,
    agent: str | None,
    *,
    live: bool | None,
    url: str | None = None,
    ids: Sequence[int] | None = None,
    name: str = "model",
    shown: Collection[str] | None = None,
    **most: Unpack[Cost],
) -> Hold:
    """Decide, reserve the `most` that the call may cost, and record both in one transaction. Raises Denied.

    `shown` has the labels of what the model is given, if that is not simply its inputs.
    A model that is not `live` is scripted, and needs no price. None stands for one that could be either.
    `url` is where it is served, which must pass the network rules and picks the price list.
    """
    needs_price = live is not False or model in run.spec.settings.prices
    if url:
        admit_model_server(run, url, agent)
    with run.lock:
        action = action_of(run, "model", name, agent, model, ids=ids)
        action = action if shown is None else action._replace(labels=frozenset(shown))
        return reserve(run, action, model if needs_price else None, most, url)


def reserve(
    run: RunContext, action: Action, priced_as: str | None, cost: Cost, url: str | None = None
) -> Hold:
    """Set aside one call and its cost. A model call gets a decision and a budget record, and counts once."""
    budgets, state = run.guard.budgets, run.state
    quote = budgets.quote(priced_as, cost, url)
    price = "not needed" if priced_as is None else "known" if quote.pricing else None

    def work(transaction: Transaction) -> Hold | Denied:
        decision, earlier = decided, ALLOWED
        if transaction.is_stale:
            # Only what is new is added, since a judge is not shown all that its inputs hold.
            labels = action.labels | (state.graph.labels_of(action.inputs) - known)
            decision = without_waiting(decide(run, action._replace(labels=labels)))
        if action.kind == "model":
            decision = run.record(action, decision, transaction, model=action.subject[0], price=price)
            if run.mode.stops(decision) or (decision.objections and action.tool != "model"):
                # Nor is a judge or a reader shown, in observe mode, what it may not see.
                run.count(action, decision, transaction, always_enforced=True)
                return Denied(decision)
            decision, earlier = ALLOWED, decision
        session, claim = transaction.session, state.claim(action.agent)
        decision = Decision.of([*decision.reasons, *budgets.objections(session, claim, quote)])
        run.guard.audit.budget(state, action, decision, wait=True)
        run.count(action, Decision.of([*earlier.reasons, *decision.reasons]), transaction)
        return Denied(decision) if run.mode.stops(decision) else budgets.take(session, claim, quote, decision)

    with run.lock:
        decided, known = without_waiting(decide(run, action)), frozenset(state.graph.labels_of(action.inputs))
        try:
            outcome = run.commit(work)
        except StoreError as error:
            decision = Decision.of([failure(error)])
            run.mode.stop(run.denial(action, decision))
            return Hold(decision.reasons, quote.pricing, lambda spent: None)
    if isinstance(outcome, Denied):
        raise outcome
    return outcome


def was_turned_away(error: BaseException) -> bool:
    """After any other error, such as a timeout, the provider may have done the work."""
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return isinstance(status, int) or isinstance(error, CheckreinError)


def review(run: RunContext, event: HookEvent, action: Action) -> HookResults:
    """Put a prompt, a reply or a result to its hooks and then its judges, outside the lock. Raises Denied."""
    results, hooks = HookResults(), run.guard.hooks
    hooks.consult(run, "hook", event, results)
    hooks.consult(run, "judge", event, results)
    if results.reasons:
        try:
            enforce(run, action, Decision.of(results.reasons), point=event.point)
        except Denied as denied:
            denied.note = results.note
            raise
    return results
