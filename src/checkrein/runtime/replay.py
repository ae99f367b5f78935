"""Plays a stored run's entries into a state of their own, for review. Nothing is run or recorded."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from checkrein.core.approval import ApprovalRequest, Origin
from checkrein.core.caller import Caller
from checkrein.core.decision import ALLOWED, Decision, Reason
from checkrein.core.graph import Event, Labels
from checkrein.core.values import leaves, strings
from checkrein.engine.context import RunContext, RunningCall
from checkrein.engine.decide import decide, prepare, translate
from checkrein.engine.entry import Entry, text_of
from checkrein.engine.record import screened
from checkrein.engine.release import Release
from checkrein.engine.state import RunState
from checkrein.engine.stops import kept_untraced, untraced
from checkrein.flow.kinds import as_text, canonical
from checkrein.flow.spellings import spelling_pattern
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import Run

__all__ = ["Entry", "Replay", "decisions", "ownership_of", "places_of", "text_of"]

_MOST_PLACES = 100


class Replay:
    """A run's `events` as they were. No policy takes part, since its predicates may call out."""

    def __init__(self, guard: Guard, entries: Iterable[Entry]) -> None:
        state = self._state = RunState(replace(guard._rules, policy=None), "", Caller(), {})
        self.events: list[tuple[Entry, Event]] = []
        for entry in entries:
            known = len(state.graph.events)
            state.lost |= any(id > known for id in entry.inputs or ())  # it follows events that were erased
            state.apply(entry)
            self.events += ((entry, event) for event in state.graph.events[known:])
        self.injections = [id for id, strength in state.flagged.items() if strength == "takeover"]
        self.calls = {ending: call for call, ending in state.endings.items()}  # by their result or error

    def untraced(self, record: Mapping[str, Any], waiting: ApprovalRequest | None) -> list[Origin]:
        """The values that did not trace in the call that this audit record stopped."""
        return kept_untraced(self._state.notes, record) or untraced(waiting.origins if waiting else ())

    def first_read(self, origin: Origin, untrusted: Iterable[int]) -> int:
        """The event that gave the run this value, or 0.

        Tracing has noted that of links and addresses. Other values are looked for in the `untrusted` events.
        """
        if origin.kind in ("email", "url") and (key := canonical(origin.kind, origin.value)):
            return self._state.provenance.sightings.first_event((origin.kind, key)) or 0
        pattern, events = spelling_pattern(origin.kind, origin.value), self._state.graph.events
        return next((id for id in untrusted if pattern.search(_text_in(events[id - 1].content))), 0)


def places_of(origin: Origin, content: Any, shown: str) -> list[tuple[int, int]]:
    """Where the value stands in `shown`, which is `content` as text or JSON."""
    found = spelling_pattern(origin.kind, origin.value, strings(content)).finditer(shown)
    return [match.span() for match in islice(found, _MOST_PLACES)]


def _text_in(content: Any) -> str:
    return "\n".join(
        [*strings(content), *(as_text(one) for one in leaves(content) if type(one) in (int, float))]
    )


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
