"""Recognises, in the history that a framework keeps, what the run itself has recorded."""

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from checkrein.core.graph import TRUNK, UNTRUSTED, Event, RunGraph
from checkrein.core.values import Unreadable, as_text, copy_arguments
from checkrein.engine.entry import note_key
from checkrein.model.wire.items import Call

if TYPE_CHECKING:
    from checkrein.engine.state import RunState

# The metadata key under which an event lists the tool calls that it stands for.
CALLS = "checkrein_calls"


class Ledger:
    """An index of one history's events. Hold the history's lock to use it.

    An agent's context only grows: each of its replies follows all of its earlier events.
    """

    def __init__(self, history: "RunState") -> None:
        self._state: RunState = weakref.proxy(history)  # which owns this
        self._read = 0
        self._own: dict[tuple[str | None, str], Event] = {}
        self._anyones: dict[str, Event] = {}
        self._calls: dict[str, Event] = {}
        self._fronts: dict[str | None, list[Event]] = {}
        self._trunk: list[Event] = []
        self.untrusted_replies: dict[str, Event] = {}
        self.screened: set[str] = set()  # results as the pipeline has released them in this process
        self.sent: dict[tuple[Any, ...], Any] = {}  # a cache of what the model is shown for each item

    @classmethod
    def of(cls, history: "RunState") -> "Ledger":
        ledger = _LEDGERS.get(history.graph) or _LEDGERS.setdefault(history.graph, cls(history))
        events = history.graph.events
        for event in events[ledger._read :]:
            ledger._index(event)
        ledger._read = len(events)
        return ledger

    def find(self, text: str, agent: str | None) -> Event | None:
        """The event with this text: the agent's own, or else an untrusted one before a clean one."""
        found = self._own.get((agent, text)) or self._anyones.get(text)
        if alias := self._state.notes and self._state.notes.get(alias_key(text)):
            return _riskier(found, self._state.graph.events[alias - 1])
        return found

    def author(self, call: Call, agent: str | None = None) -> Event | None:
        """The newest event in which a model wrote this call; given an `agent`, that agent's model."""
        key = call_key(call)
        return self._calls.get(key if agent is None else f"{agent}:{key}")

    def inputs(self, agent: str | None, more: Iterable[Event] = ()) -> list[int]:
        """What an agent's next event follows. Whatever was added without `inputs` is everybody's."""
        front, reaches = self._fronts.get(agent, []), self._state.graph.reaches
        others = (event for event in (*self._trunk, *more) if event.agent != agent)
        new = (event for event in others if not (front and reaches(event, front[0])))
        return [*dict.fromkeys(event.id for event in (*front, *new))]

    def learn(self, text: str, event: Event) -> None:
        self._own[event.agent, text] = _riskier(self._own.get((event.agent, text)), event)
        self._anyones[text] = _riskier(self._anyones.get(text), event)
        if event.kind == "message" and event.name == "assistant" and UNTRUSTED in event.labels:
            self.untrusted_replies[text] = event

    def _index(self, event: Event) -> None:
        if event.kind != "call":
            self.learn(as_text(event.content), event)
        for key in (event.metadata or {}).get(CALLS, ()):
            self._calls[f"{event.agent}:{key}"] = event
            self._calls[key] = _riskier(self._calls.get(key), event)
        if event.chain == TRUNK:
            self._trunk = [event]
        front = self._fronts.get(event.agent, [])
        self._fronts[event.agent] = [*(one for one in front if one.id not in event.inputs), event]


_LEDGERS: "weakref.WeakKeyDictionary[RunGraph, Ledger]" = weakref.WeakKeyDictionary()


def alias_key(text: str) -> str:
    """Names the note that leads from a text as it was released to the event that holds the original."""
    return note_key("alias", text.encode(errors="replace").decode())


def call_key(call: Call) -> str:
    try:
        return note_key("call", str(call.tool), copy_arguments(call.arguments or {})[0])
    except Unreadable:
        return note_key("call", str(call.tool))  # it will be denied, whatever it says


def _riskier(known: Event | None, event: Event) -> Event:
    return known if known and UNTRUSTED in known.labels - event.labels else event
