"""The one function that gives a verdict, for every kind of action and for dry runs alike."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from checkrein.content.access import barred
from checkrein.core.action import Action, Kind
from checkrein.core.decision import ALLOWED, Decision, Reason, Verdict
from checkrein.core.errors import StoreError
from checkrein.core.values import Unreadable, copy_arguments
from checkrein.engine.context import RunContext, frames
from checkrein.engine.reasons import CANNOT_WAIT, FACTS_LOST, NO_TENANT, RUN_CLOSED, UNKNOWN_TOOL, failure
from checkrein.engine.state import RunState
from checkrein.engine.tool import Check
from checkrein.flow.lines import lines_in

if TYPE_CHECKING:
    from checkrein.policy.engine import Rules


def decide(
    run: RunContext, action: Action, found: Sequence[Reason] = (), *, scope_only: bool = False
) -> Decision:
    """Deny beats ask, and ask beats allow. No step lifts another's objection. The caller holds the run's lock.

    `found` is what steps that wait have reported: hooks, judges, the store, the resolver or the file system.
    """
    try:
        reasons = _objections(run, action, scope_only)
    except Exception as error:  # noqa: BLE001 - whatever fails, the action is denied
        reasons = [failure(error)]
    if found:
        reasons = [*dict.fromkeys((*run.guard.shadow.apply(found), *reasons))]
    return Decision.of(reasons) if reasons else ALLOWED


def _objections(run: RunContext, action: Action, scope_only: bool) -> list[Reason]:
    if barrier := action.fault or halt(run, action):
        return [barrier]
    gates: Sequence[Check] = ()
    if action.kind != "tool":
        checks = _CHECKS.get(action.kind, ())
    elif tool := run.tools.get(action.tool):
        tool = tool.acting(action)
        gates, checks = (tool.scope, ()) if scope_only else (tool.gates, tool.checks)
    else:
        return [UNKNOWN_TOOL]
    state, shadow, reasons = run.state, run.guard.shadow.apply, list[Reason]()
    for gate in gates:
        if said := gate(action, state):
            reasons += shadow(said)
            if any(reason.verdict is not Verdict.ALLOW for reason in reasons):
                return reasons
    for check in checks:
        if said := check(action, state):
            reasons += shadow(said)
    return reasons


def halt(run: RunContext, action: Action) -> Reason | None:
    """Whether the run has ended, or the kill switch stops the action or whatever it is done for.

    The switches are a copy that is read again twice a second. Raises StoreError if that fails.
    """
    state = run.state
    if state.closed:
        return RUN_CLOSED
    if not (state.id and (stops := run.guard.switches.in_force())):  # without an id, it is Checkrein's own
        return None
    actions = [action, *(frame.call.action for frame in frames() if frame.call)]
    agents = [one.agent for one in actions]
    agents += [name for above in state.lineage() for name in (above.caller.agent, *above.caller.delegators)]
    return stops.reason(
        state.caller.tenant, agents, [one.tool for one in actions if one.kind in ("tool", "other")]
    )


def translate(
    run: RunContext, tool: str, args: object, ids: Iterable[int] | None, agent: str | None
) -> Action:
    """A tool call with a private copy of its arguments, after all that the store holds of the run."""
    run.enter_conversation()
    fault, graph = _catch_up(run) if run.stored else None, run.state.graph
    inputs = None if ids is None or fault else graph.resolve(ids)
    labels = graph.labels if inputs is None else graph.labels_of(inputs)
    try:
        copy, encoded = copy_arguments(args)
    except Exception as error:  # noqa: BLE001 - arguments that cannot be read deny the call
        copy, encoded, fault = {}, b"", fault or failure(error)
    return Action(tool, copy, encoded, agent, inputs, labels, "tool", (), None, fault)


def prepare(run: RunContext, call: Action) -> Action:
    """The call as it would run: placeholders restored, text cleaned and shell lines parsed."""
    tool = run.tools.describe(call.tool)
    if call.fault or not tool.name:
        return call
    try:
        call = tool.prepare.apply(call, run.state.placeholders)
        lines = lines_in(tool.manifest, call.args) if tool.confine.has_commands else None
    except (Unreadable, RecursionError) as error:
        return call._replace(fault=failure(error))
    return call._replace(lines=lines) if lines else call


def action_of(
    run: RunContext,
    kind: Kind,
    name: str,
    agent: str | None,
    *subject: str,
    content: str = "",
    ids: Iterable[int] | None = None,
) -> Action:
    """`translate` for an action that is not a tool call."""
    fault = _catch_up(run)
    graph = run.state.graph
    inputs = None if ids is None or fault else graph.resolve(ids)
    encoded = content.encode(errors="replace")
    return Action(name, {}, encoded, agent, inputs, graph.labels_of(inputs), kind, subject, None, fault)


def without_waiting(decision: Decision) -> Decision:
    """Only a tool call can wait for a person."""
    return Decision.of([CANNOT_WAIT, *decision.reasons]) if decision.verdict is Verdict.ASK else decision


def may_use(run: RunContext, tool: str, agent: str | None) -> bool:
    """Whether this agent may use the tool with any arguments at all."""
    known, call = run.tools.get(tool), Action.named(tool, agent, kind="tool")
    if run.mode.observes or known is None:
        return run.mode.observes
    return not any(
        Decision.of(run.guard.shadow.apply(gate(call, run.state))).objections for gate in known.scope
    )


def policy_rules(action: Action, state: RunState) -> "Rules | None":
    """Those for a model call or an HTTP request."""
    kind = "prompt" if action.kind == "model" else "request"
    return state.policy.rules_for(kind, action.subject) if state.policy else None


def _catch_up(run: RunContext) -> Reason | None:
    try:
        run.sync()
    except StoreError as error:
        return failure(error)
    return None


def _policy(action: Action, state: RunState) -> Sequence[Reason]:
    if not (rules := policy_rules(action, state)):
        return ()
    reasons = rules.check(action, state.memory)
    return reasons if rules.run_facts.isdisjoint(state.lost_facts) else [*reasons, FACTS_LOST]


def _audience(action: Action, state: RunState) -> Sequence[Reason]:
    """Object to showing a model, or its tenant, a class of data that `content.access` keeps from it."""

    def objections() -> Iterator[Reason]:
        spec, tenant = state.rules.spec, state.caller.tenant
        yield from barred(spec, action.labels, "model", action.subject[0])
        if spec.settings.require.tenant and not tenant:
            yield NO_TENANT
        yield from barred(spec, state.graph.labels, "tenant", tenant)

    return list(objections())


# The file and sandbox rules read the file system, so what they say comes in `found`.
_CHECKS: dict[Kind, tuple[Check, ...]] = {"model": (_audience, _policy), "http": (_policy,)}
