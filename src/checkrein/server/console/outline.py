"""Which steps of a long run are shown, and which are folded."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from checkrein.server.console.timeline import Step
from checkrein.server.console.trail import Trail

_SHORT_RUN = 12
_LAST_STEPS = 3
_MOST_SOURCES = 5
_SHORTEST_FOLD = 3


@dataclass(slots=True, eq=False)
class Fold:
    steps: Sequence[Step]
    kind: str = "fold"


def key_steps(steps: Sequence[Step], trail: Trail) -> set[Step]:
    """The stop with its answers, the request before it, its sources with their calls, and the run's end."""
    if len(steps) <= _SHORT_RUN:
        return {*steps}
    requests = [one for one in steps[: trail.stop.number] if (one.kind, one.name) == ("message", "user")]
    sources = trail.sources if trail.is_exact else trail.sources[-_MOST_SOURCES:]
    calls = [source.call for source in sources if source.call]
    return {trail.stop, *trail.answers, *requests[-1:], *sources, *calls, *steps[-_LAST_STEPS:]}


def folded(steps: Sequence[Step], shown: Collection[Step]) -> Iterator[Step | Fold]:
    for is_shown, group in groupby(steps, key=shown.__contains__):
        stretch = [*group]
        yield from stretch if is_shown or len(stretch) < _SHORTEST_FOLD else [Fold(stretch)]
