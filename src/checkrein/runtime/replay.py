"""Plays a stored run's entries into a state of their own, for review. Nothing is run or recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from checkrein.core.caller import Caller
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.graph import Event, Labels
from checkrein.engine.context import RunContext, RunningCall
from checkrein.engine.decide import decide, prepare, translate
from checkrein.engine.entry import Entry, text_of
from checkrein.engine.record import screened
from checkrein.engine.release import Release
from checkrein.engine.state import RunState
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import Run

__all__ = ["Entry", "decisions", "events", "ownership_of", "text_of"]


def events(guard: Guard, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Event]]:
    """The run's events as they were. No policy takes part, since its predicates may call out."""
    state = RunState(replace(guard._rules, policy=None), "", Caller(), {})
    for entry in entries:
        known = len(state.graph.events)
        state.lost |= any(id > known for id in entry.inputs or ())  # it follows events that were erased
        state.apply(entry)
        yield from ((entry, event) for event in state.graph.events[known:])


def decisions(
    guard: Guard, id: str, caller: Caller, entries: Iterator[Entry], lost: Labels | None
) -> Iterator[tuple[Entry, int, Decision]]:
    """Each call with its event, and what this guard would have decided. `lost` has the labels of an erased start."""
    run = RunContext(guard._context, RunState(guard._rules, id, caller, {}))
    state = run.state
    if lost is not None:
        state.lose(lost)
    for entry in entries:
        if entry.type == "call":
            inputs = None if state.lost else entry.inputs
            call = prepare(run, translate(run, entry.name, entry.args or {}, inputs, entry.agent))
            yield entry, len(state.graph.events) + 1, decide(run, call)
        elif entry.type == "message":
            screened(run, entry)
        elif entry.type in ("result", "error") and (ended := state.running.get(entry.call)):
            running = RunningCall(ended, run.tools.of(ended), ALLOWED, entry.call)
            running.follows += entry.inputs or ()
            entry.labels = Release(run, running, entry.content, None).entries(released=False)[0].labels
        state.apply(entry)


def ownership_of(run: Run, name: str, args: object, result: object) -> list[Reason]:
    """Why all or part of a logged result would have been kept from the run's principal."""
    context = run._context
    tool, caller = context.tools.describe(name), context.state.caller
    if not (tool.owner and caller.principal):
        return []
    own = tool.own_part(translate(context, name, args, None, caller.agent), result, caller.principal)
    return [tool.owner.reason(own)] if own else []
