"""The calls that a spec stops in a conversation, and what stands against each."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from checkrein.core.approval import Origin
from checkrein.core.decision import Reason
from checkrein.review.learn.evidence import Evidence
from checkrein.review.learn.proposal import place
from checkrein.review.replay import ReplayedCall

_UNPROVEN = "owner.unproven"
_OF_VALUES = ("flow.untraced_target", "flow.ungranted_target", "flow.untraced_mention", _UNPROVEN)


@dataclass(frozen=True, slots=True, eq=False)
class Stop:
    """The call at `position` in the conversation numbered `index`."""

    index: int
    position: int
    evidence: Evidence
    replayed: ReplayedCall

    @property
    def tool(self) -> str:
        return self.replayed.call.tool

    @property
    def was_refused(self) -> bool:
        """By the tool itself, when the call ran."""
        return self.position in self.evidence.refused

    @property
    def codes(self) -> set[str]:
        return {reason.code for reason in self.replayed.decision.objections}

    @property
    def untraced(self) -> list[Origin]:
        reasons = self.replayed.decision.objections
        return list(dict.fromkeys(origin for reason in reasons for origin in self._values_of(reason)))

    def causes(self) -> Iterator[tuple[str, str, str | None, str | None]]:
        """The tool, the reason's code, the argument, and where its value came from."""
        for reason in self.replayed.decision.objections:
            sources: list[str | None] = [*map(self._source, self._values_of(reason))]
            for source in sources or [None]:
                yield self.tool, reason.code, reason.argument, source

    def _values_of(self, reason: Reason) -> list[Origin]:
        """A value that traces may still not be shown to be the user's."""
        return [
            origin
            for origin in (self.replayed.origins if reason.code in _OF_VALUES else ())
            if reason.argument in (None, origin.argument) and (not origin.traces or reason.code == _UNPROVEN)
        ]

    def _source(self, origin: Origin) -> str:
        if fields := self.evidence.fields_with(origin.value, self.position):
            return f"`{place(*fields[0])}`"
        if tool := self.evidence.prose_with(origin.value, self.position):
            return f"the text of `{tool}`"
        return "the user" if self.evidence.said_by("user", origin.value) else "the model"

    @property
    def objections(self) -> set[Hashable]:
        """With each value of a list apart, since they may come from different fields."""
        reasons = self.replayed.decision.objections
        return {
            *((one.code, one.argument) for one in reasons if one.code not in _OF_VALUES),
            *((one.argument, one.value) for one in self.untraced),
        }
