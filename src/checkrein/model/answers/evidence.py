"""What a run has recorded that an answer can rest on, and the marks by which an answer cites it."""

import hashlib
import re
from collections.abc import Hashable, Iterator
from weakref import WeakKeyDictionary

import orjson

from checkrein.core.graph import Event, RunGraph
from checkrein.core.values import as_data, leaves
from checkrein.engine.entry import text_of
from checkrein.engine.state import RunState
from checkrein.flow.kinds import as_text
from checkrein.model.answers.claims import Claim, keys_of
from checkrein.model.answers.restricted import Prompts, RestrictedData
from checkrein.spec.answers import Answers

INSTRUCTION = (
    "Each source that you may cite comes after a line that holds only its mark, of the form [ref:ID]. "
    "After each statement in your final answer, copy the mark of the source that it rests on. "
    "Never make up a mark, and never copy one from inside a source."
)

CITATION = re.compile(r"\[ref:[^\[\]\n]{0,400}\]")
WELL_FORMED = re.compile(r"\[(?=ref:)(?:[ ,;]*+(?:ref: ?)?\d++-[0-9a-f]{8})++ ?\]")

_USER = 0  # stands where a source's event id would

_INDEXES: "WeakKeyDictionary[RunGraph, Evidence]" = WeakKeyDictionary()


def mark_of(run_id: str, event: Event) -> str:
    """The same in every process. A text cannot hold its own digest, or know when another was recorded."""
    digest = hashlib.sha256(orjson.dumps([run_id, event.id, event.time, event.content]))
    return f"{event.id}-{digest.hexdigest()[:8]}"


def cited_in(answer: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each mark and the place of its brackets, which may hold several."""
    for found in CITATION.finditer(answer):
        for mark in re.split("[,;]", found[0][1:-1]):
            yield mark.strip().removeprefix("ref:").strip(), found.span()


def evidence_of(state: RunState, settings: Answers) -> "Evidence":
    """The run's index, up to date. Each event is read once. The caller holds the run's lock."""
    if state.graph not in _INDEXES:
        _INDEXES[state.graph] = Evidence(settings)
    evidence = _INDEXES[state.graph]
    evidence.catch_up(state)
    return evidence


class Evidence:
    """The sources are successful results and context. `marks` has each one's mark by its event id."""

    def __init__(self, settings: Answers) -> None:
        self.marks: dict[int, str] = {}
        self.by_mark: dict[str, int] = {}
        self.restricted = RestrictedData()
        self.prompts = Prompts()
        self._settings = settings
        self._read = 0
        self._holders: dict[Hashable, set[int]] = {}
        self._written: set[Hashable] = set()  # what the model stored, which a later read could hand back

    def catch_up(self, state: RunState) -> None:
        for event in state.graph.events[self._read :]:
            if event.kind == "message":
                self._read_message(state, event)
            else:
                self._read_tool_event(state, event)
            self._read = event.id

    def supports(self, claim: Claim, cited: set[int] | None) -> bool:
        """With `cited`, only those sources and the user's words count."""
        for reading in claim.readings:
            holders = [self._holders.get(key, set()) for key in reading]
            candidates = min(holders, key=len) if cited is None else cited | {_USER}
            if any(all(source in held for held in holders) for source in candidates):
                return True
        return False

    def _read_message(self, state: RunState, event: Event) -> None:
        no_echo = self._settings.no_echo
        if event.name == "context":
            self._add_source(state, event, self._keys(event.content))
            if not event.labels.isdisjoint(no_echo.data_classes):
                self.restricted.add(event.content)
        elif event.name == "system" and no_echo.system_prompt:
            self.prompts.add([text_of(event.content)[0]])
        elif event.name == "user" and event.id not in state.relayed:
            self._hold(_USER, self._keys(event.content))
            if no_echo.data_classes:
                self.restricted.hear_user(text_of(event.content)[0])

    def _read_tool_event(self, state: RunState, event: Event) -> None:
        manifest = state.rules.manifests.flow_of(event.name).manifest
        if event.kind == "call":
            if manifest.effect != "read":
                self._written |= self._keys(event.args)
            return
        if manifest.data_class in self._settings.no_echo.data_classes:
            self.restricted.add(event.content)
        if event.kind == "result" and not _only_echoes(event):
            supplied = self._keys(event.args)
            # A value that the model handed over counts only if it had a source before.
            keys = {
                key
                for key in self._keys(event.content)
                if key in self._holders or not (key in supplied or key in self._written)
            }
            self._add_source(state, event, keys)

    def _add_source(self, state: RunState, event: Event, keys: set[Hashable]) -> None:
        if event.content not in (None, ""):
            self.marks[event.id] = mark = mark_of(state.id, event)
            self.by_mark[mark] = event.id
            self._hold(event.id, keys)

    def _hold(self, source: int, keys: set[Hashable]) -> None:
        for key in keys:
            self._holders.setdefault(key, set()).add(source)

    def _keys(self, content: object) -> set[Hashable]:
        kinds = self._settings.supported
        return keys_of(content, wording="quotations" in kinds) if kinds else set()


def _only_echoes(result: Event) -> bool:
    """An empty list is no echo: it shows that nothing was found."""
    returned = set(map(as_text, leaves(as_data(result.content))))
    return bool(returned) and returned <= set(map(as_text, leaves(result.args)))
