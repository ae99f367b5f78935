"""A decision with the facts and events behind each policy rule that fired."""

from checkrein.core.action import Action
from checkrein.engine.context import RunContext
from checkrein.engine.decide import decide, policy_rules
from checkrein.policy.trace import Trace, trace


def traced(run: RunContext, action: Action) -> Trace:
    """It may hold content. The caller holds the run's lock."""
    state, decision = run.state, decide(run, action)
    rules = run.tools.of(action).rules if action.kind == "tool" else policy_rules(action, state)
    if not (state.policy and rules) or (action.kind == "tool" and run.tools.get(action.tool) is None):
        return Trace(decision)
    return trace(state.policy, rules, action, state.memory, decision)
