"""The way from untrusted content to one stopped call."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from checkrein.core.approval import Origin
from checkrein.runtime.public import DETECTED, concerns_flow
from checkrein.runtime.replay import Replay
from checkrein.server.console.timeline import Step


class Lead(NamedTuple):
    """A value of the call that does not trace, and the step in which the run first read it."""

    origin: Origin
    source: Step | None


@dataclass(frozen=True, slots=True)
class Trail:
    """Unless it `is_exact`, no step could be singled out, and `sources` are all the untrusted ones."""

    stop: Step
    answers: Sequence[Step]
    leads: Sequence[Lead] = ()
    injection: Step | None = None
    sources: Sequence[Step] = ()
    path: Collection[Step] = ()
    is_exact: bool = False


def trail_to(stop: Step, steps: Sequence[Step], replay: Replay) -> Trail:
    approval = stop.record.get("approval")
    answers = [one for one in steps if one.kind == "answer" and one.record.get("approval") == approval]
    codes = [reason["code"] for reason in stop.record.get("reasons", ()) if reason["verdict"] != "allow"]
    if not concerns_flow(codes):
        return Trail(stop, answers)
    before = {step.event: step for step in steps[: stop.number] if step.event}
    untrusted = [id for id, step in before.items() if step.source]
    leads = [
        Lead(origin, before.get(replay.first_read(origin, untrusted)))
        for origin in replay.untraced(stop.record, stop.waiting)
    ]
    flagged = [before[id] for id in replay.injections if id in before and DETECTED in codes]
    injection = flagged[-1] if flagged else None
    exact = {injection, *(lead.source for lead in leads)} - {None}
    sources = [step for step in before.values() if (step in exact if exact else step.source)]
    path = set(sources)
    for step in (*before.values(), stop):
        if not path.isdisjoint(step.inputs):
            path.add(step)
    return Trail(stop, answers, leads, injection, sources, path, bool(exact))
