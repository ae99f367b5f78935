"""The tool rounds of an unfinished chat. The same `chat` call goes on from them, and repeats no tool call."""

from dataclasses import astuple, dataclass, field
from typing import Any

from checkrein.engine.context import RunContext
from checkrein.engine.entry import note_key
from checkrein.model.wire.items import Call, Json, Result


@dataclass(slots=True, repr=False)
class Round:
    """One turn of the model's, the calls in it, and their results so far."""

    messages: list[Json]
    calls: list[Call]
    results: dict[str | None, Result] = field(default_factory=dict)

    @property
    def unanswered(self) -> list[Call]:
        return [call for call in self.calls if call.id not in self.results]


class Progress:
    def __init__(self, run: RunContext, *identity: object) -> None:
        self._run, self._key = run, note_key("chat", *identity)
        with run.lock:
            kept = run.state.notes
            self.rounds = [_decoded(*kept[f"{self._key}/{n}"]) for n in range(kept.get(self._key, 0))]

    def save(self) -> None:
        """Keep the newest round."""
        count, last = len(self.rounds), self.rounds[-1]
        encoded = [last.messages, [*map(astuple, last.calls)], [*map(astuple, last.results.values())]]
        self._run.keep({self._key: count, f"{self._key}/{count - 1}": encoded})

    def end(self, more: dict[str, Any]) -> None:
        self._run.keep(more | ({self._key: 0} if self.rounds else {}))


def _decoded(messages: list[Json], calls: list[Any], results: list[Any]) -> Round:
    return Round(
        messages, [Call(*call) for call in calls], {result[0]: Result(*result) for result in results}
    )
