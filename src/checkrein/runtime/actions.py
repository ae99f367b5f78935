"""Recording what is decided about an action that is not a tool call: a request, a file or a prompt."""

from collections.abc import Mapping, Sequence

from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.core.errors import Denied, StoreError
from checkrein.core.graph import CLEAN
from checkrein.runtime.handling import CURRENT
from checkrein.runtime.history import History
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Pipeline
from checkrein.runtime.reasons import CANNOT_WAIT, RUN_CLOSED, failure


def action(name: str, agent: str | None, content: str = "") -> Action:
    return Action(name, {}, content.encode(errors="replace"), agent, None, CLEAN)


def record(
    pipeline: Pipeline,
    history: History | None,
    call: Action,
    decision: Decision,
    more: Mapping[str, object] | None = None,
) -> None:
    """Raises Denied unless the action may go on. One that may is recorded first."""
    proceeds = decision.verdict is Verdict.ALLOW
    decision = recorded(pipeline, history, call, decision, more, wait=proceeds)
    if pipeline.enforce and not proceeds:
        raise Denied(decision)


def recorded(
    pipeline: Pipeline,
    history: History | None,
    call: Action,
    decision: Decision,
    more: Mapping[str, object] | None,
    *,
    wait: bool,
) -> Decision:
    """The decision with its id. Raises Denied if it must `wait` for a record that cannot be written."""
    try:
        decision = pipeline.journal.decision(
            history, call, decision, wait=wait and pipeline.enforce, more=more
        )
    except StoreError as error:
        raise pipeline.refusal(history, call, Decision.of([failure(error)])) from None
    if history:
        pipeline.journal.report(history)
    return decision


def halts(pipeline: Pipeline, history: History, tool: str, agent: str | None) -> Sequence[Reason]:
    """Why the run may do nothing now: it has ended, here or in another process, or been stopped."""
    if history.stored:
        with history.lock:
            if unreachable := pipeline.catch_up(history):
                return unreachable.reasons
    return [RUN_CLOSED] if history.closed else switched_off(pipeline, history, tool, agent)


def switched_off(pipeline: Pipeline, history: History, tool: str, agent: str | None) -> list[Reason]:
    try:
        stop = pipeline.controls.stopped(tool, agent, history.caller.tenant)
    except StoreError as error:
        stop = failure(error)
    return [stop] if stop else []


def priced_name(pipeline: Pipeline, model: str, *, live: bool | None) -> str | None:
    """The name to reserve a model's cost under. A scripted model has a price only if the spec gives it one.

    A model that may be either needs a price where a budget counts money.
    """
    settings = pipeline.tools.spec.settings
    if live is None:
        live = any(budget.money is not None for budget in settings.budgets.values())
    return model if live or model in settings.prices else None


def without_waiting(reasons: Sequence[Reason]) -> Decision:
    decision = Decision.of(reasons)
    return Decision.of([CANNOT_WAIT, *reasons]) if decision.verdict is Verdict.ASK else decision


def running_call(history: History | None) -> Permit | None:
    """The call of this run whose handler the code is in."""
    frame = CURRENT.get()
    while frame and not (frame.permit and frame.run.history is history):
        frame = frame.outer
    return frame.permit if frame else None


def acting_agent(history: History | None) -> str | None:
    permit = running_call(history)
    return permit.agent if permit else history.caller.agent if history else None
