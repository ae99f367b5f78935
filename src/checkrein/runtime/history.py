"""One run's state: its graph, and what the checks have learnt. It changes only by applying entries."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from checkrein.content.placeholders import Hidden, Placeholders
from checkrein.core.action import Action
from checkrein.core.caller import Caller
from checkrein.core.claim import Claim
from checkrein.core.graph import CLEAN, INJECTION, PRIVATE, UNTRUSTED, Event, Inputs, Labels, RunGraph
from checkrein.flow.passages import own_words
from checkrein.flow.provenance import Provenance
from checkrein.runtime.entry import Entry, text_of

if TYPE_CHECKING:
    from checkrein.model.chat.transcript import Transcript
    from checkrein.model.ledger import Ledger
    from checkrein.policy.engine import Policy
    from checkrein.policy.frame import Memory
    from checkrein.runtime.stored import StoredRun
    from checkrein.runtime.tool import Tools

TAINTED: Labels = frozenset((UNTRUSTED,))


@dataclass(frozen=True, slots=True)
class Setting:
    """What all the runs of one guard share."""

    tools: "Tools"
    policy: "Policy | None"
    intents: Mapping[str, list[str]]
    public_agents: frozenset[str]
    clock: Callable[[], float]
    mask: Callable[[Any], Any]  # for what a model-backed predicate is shown


class History:
    """Hold `lock` to read or change it.

    A run with a `parent` was started by an agent. While in memory, it shares what its parent knows.
    """

    memory: "Memory"  # set if there is a policy
    provenance: Provenance
    suspect: int

    def __init__(
        self,
        setting: Setting,
        id: str,
        caller: Caller,
        facts: Mapping[str, Any],
        parent: "History | None",
        *,
        shares: bool,
    ) -> None:
        self.id, self.caller, self.setting, self.policy = id, caller, setting, setting.policy
        self._facts = facts
        self.runs: tuple[str, ...] = (id, *parent.runs) if parent else (id,)
        # The run whose deletion erases what this one leaves in the store: a child with no id has no row.
        self.owner: str = parent.owner if parent and shares else id
        self.unreported: dict[str, Any] | None = None  # a decision for telemetry, once it is committed
        self.outermost: History | None = None  # the run at the top of its parents
        self.lock: threading.RLock = parent.lock if parent and shares else threading.RLock()
        self.stored: StoredRun | None = None
        self.started = setting.clock()
        self.public: bool = caller.agent in setting.public_agents or bool(parent and parent.public)
        self.turn = 0
        self.asked = False  # whether there may be approvals to settle
        self.partial = False  # whether the agent has a context that this run is not shown
        self.closed = False
        self.lost = False
        self.refusals: list[Entry] = []
        self.placeholders: Placeholders = parent.placeholders if parent and shares else Placeholders()
        self._begin(CLEAN, parent.provenance if parent and shares else None)

    def __repr__(self) -> str:
        return f"<History of {self.id}>"

    def lose(self, labels: Labels) -> None:
        """Start again, knowing only that anything may have been read."""
        self.lost = True
        self.refusals, self.placeholders = [], Placeholders()
        self._begin(labels | self.graph.labels | {UNTRUSTED, PRIVATE}, None)

    def is_public(self, agent: str | None) -> bool:
        return self.public or agent in self.setting.public_agents

    def claim(self, agent: str | None) -> Claim:
        top = self.outermost or self
        return Claim(
            self.runs, top.started, top.turn, agent, self.caller.tenant, self.caller.principal, self.owner
        )

    def apply(self, entry: Entry, call: Action | None = None) -> None:
        """`call` saves rebuilding it from an entry of that type."""
        if entry.type == "call":
            call = call or self._call(entry)
            self.running[self._append(entry, call.inputs).id] = call
            tool = self.setting.tools.describe(call.tool)
            self.provenance.note_call(tool.manifest, call)
            tool.flow.note(call, self.provenance)
        elif entry.type in ("result", "error"):
            self._end_call(entry)
        elif entry.type == "message":
            self._add_message(entry)
        elif entry.type == "vouch":
            self.provenance.vouch(entry.name, entry.content)
        elif entry.type == "inherit":
            self.graph.inherit(frozenset(entry.labels))
            self.suspect = self.suspect or int(INJECTION in entry.labels)
        elif entry.type == "remember":
            self.remembered_tools.add(entry.name)
            flow = self.setting.tools.describe(entry.name).flow
            self.provenance.remember(entry.name, flow.approved(self._call(entry), self.provenance))
        elif entry.type == "placeholder":
            self.placeholders.learn(Hidden(**entry.content))
        elif entry.type == "cleared":
            self.suspect = 0
        elif entry.type == "note":
            self.notes |= entry.content
        else:
            self.refusals.append(entry)

    def _begin(self, labels: Labels, provenance: Provenance | None) -> None:
        self.graph = RunGraph(labels)
        self.flagged: set[int] = set()  # the events in which an injection was detected
        self.suspect = int(INJECTION in labels)  # the newest, until a person approves a side effect after it
        self.provenance = provenance or Provenance(self.setting.intents)
        self.remembered_tools: set[str] = set()
        self.running: dict[int, Action] = {}
        self.endings: dict[int, int] = {}  # the result or error of each call
        self.relayed: set[int] = set()  # the `user` messages that an agent wrote
        self.contexts: dict[str, int] = {}  # each `context` message that is text, and its event
        self.notes: dict[str, Any] = {}  # an entry point's own
        self.ledger: Ledger | None = None  # a framework adapter's index of the events
        self.transcripts: dict[str, Transcript] = {}  # a cache of the last chat in each wire format
        if self.caller.principal:
            self.provenance.know_principal(self.caller.principal)
        if self.policy:
            self.memory = self.policy.start(
                self.graph, self.caller, self._facts, self.setting.clock, self._origin
            )
            self.memory.mask = self.setting.mask

    def _origin(self, call: Action, value: object) -> str | None:
        flow = self.setting.tools.describe(call.tool).flow
        return flow.level_of(call, self.provenance, self.is_public(call.agent), value)

    def _inputs(self, entry: Entry) -> Inputs:
        # After a loss, an id may name nothing; everything before is then the safe reading.
        return None if entry.inputs is None or self.lost else self.graph.resolve(entry.inputs)

    def _call(self, entry: Entry) -> Action:
        inputs, args = self._inputs(entry), entry.args or {}
        return Action(entry.name, args, orjson.dumps(args), entry.agent, inputs, self.graph.labels_of(inputs))

    def _end_call(self, entry: Entry) -> None:
        call = self.running.pop(entry.call, None)
        if call is None or call.tool != entry.name:  # the history was lost while it ran
            self._add_message(
                Entry("message", "context", entry.agent, entry.labels, entry.content, time=entry.time)
            )
            return
        labels, failed = frozenset(entry.labels), entry.type == "error"
        # The labels go in first: if learning fails, the run is still known to have read the result.
        inputs = None if call.inputs is None else self.graph.resolve([entry.call, *(entry.inputs or ())])
        self.endings[entry.call] = self._append(entry, inputs, labels, call.args).id
        manifest = self.setting.tools.describe(call.tool).manifest
        self.provenance.read_result(manifest, call, entry.content, labels, failed=failed)

    def _add_message(self, entry: Entry) -> None:
        text, attached = text_of(entry.content) if entry.name in ("user", "assistant") else ("", [])
        own, borrowed = own_words(text) if entry.name == "user" else ("", "")
        foreign = entry.name == "context" or (entry.name == "user" and bool(borrowed or attached))
        event = self._append(entry, self._inputs(entry), (TAINTED if foreign else CLEAN).union(entry.labels))
        if entry.relayed:
            self.relayed.add(event.id)
        if entry.name == "context" and type(entry.content) is str:
            self.contexts[entry.content] = event.id
        if foreign:
            self.provenance.read_context(entry.content if entry.name == "context" else [borrowed, attached])
        if entry.name == "assistant":
            self.provenance.hear_assistant(text)
        elif entry.name == "user" and not entry.relayed:
            self.turn += 1
            self.public = self.is_public(entry.agent)
            self.provenance.hear_user(own)

    def _append(
        self, entry: Entry, inputs: Inputs, labels: Labels = CLEAN, args: dict[str, Any] | None = None
    ) -> Event:
        kind: Any = entry.type
        event = Event(
            kind,
            entry.name,
            entry.agent,
            labels,
            entry.content,
            entry.args if args is None else args,
            entry.metadata,
        )
        event.time = entry.time
        self.graph.append(event, inputs)
        if INJECTION in labels:
            self.flagged.add(event.id)
            self.suspect = event.id
        if self.policy:
            self.policy.follow(self.memory, event)
        return event
