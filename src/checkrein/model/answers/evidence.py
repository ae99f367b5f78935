"""What a run has recorded that an answer can rest on. Each event is read once."""

from collections.abc import Hashable
from weakref import WeakKeyDictionary

from checkrein.core.graph import Event, RunGraph
from checkrein.core.values import as_data, leaves
from checkrein.engine.entry import text_of
from checkrein.engine.state import RunState
from checkrein.flow.kinds import as_text
from checkrein.model.answers.claims import Claim, keys_of
from checkrein.model.answers.marks import mark_of
from checkrein.model.answers.restricted import Prompts, RestrictedData
from checkrein.spec.answers import Answers

_USER = 0  # stands where a source's event id would

_INDEXES: "WeakKeyDictionary[RunGraph, Evidence]" = WeakKeyDictionary()


def evidence_of(state: RunState, settings: Answers) -> "Evidence":
    """The run's index, up to date. The caller holds the run's lock."""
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
