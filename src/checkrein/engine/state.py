"""All that is known of a run. Only applying an entry changes it."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import orjson

from checkrein.content.access import unknown_kinds
from checkrein.content.placeholders import Hidden, Placeholders
from checkrein.core.action import Action
from checkrein.core.caller import Caller, Claim
from checkrein.core.errors import UsageError
from checkrein.core.finding import REQUEST, Strength
from checkrein.core.graph import CLEAN, INJECTION, PRIVATE, UNTRUSTED, Event, Inputs, Labels, RunGraph
from checkrein.engine.entry import Entry, text_of
from checkrein.flow.exact_grants import application_grant, confirmation
from checkrein.flow.lines import lines_in
from checkrein.flow.model_reading import reading_of
from checkrein.flow.passages import own_words
from checkrein.flow.provenance import Provenance
from checkrein.flow.requests import Question
from checkrein.flow.step import FlowStep
from checkrein.spec.load import Spec

if TYPE_CHECKING:
    from checkrein.policy.engine import Policy
    from checkrein.policy.frame import Memory

TAINTED: Labels = frozenset((UNTRUSTED,))
PERMIT_PREFIX = "pmt_"


class Manifests(Protocol):
    """What a run needs to know of its guard's tools in order to read their calls and results."""

    def flow_of(self, tool: str) -> FlowStep: ...

    def have_secret_fields(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class Rules:
    """What entries are read against."""

    spec: Spec
    manifests: Manifests
    policy: "Policy | None"
    clock: Callable[[], float]
    mask: Callable[[Any], Any]  # for what a model-backed predicate is shown
    has_reader: bool = False  # whether a model reader takes the built-in reader's place


class RunState:
    """Hold `lock` to read or change it.

    A run with a `parent` was started by an agent. Unless it is `stored`, it shares what its parent knows.
    """

    memory: "Memory"  # set if there is a policy

    def __init__(
        self,
        rules: Rules,
        id: str,
        caller: Caller,
        facts: Mapping[str, Any],
        parent: "RunState | None" = None,
        *,
        stored: bool = False,
    ) -> None:
        self.id, self.caller, self.rules, self.policy, self.parent = id, caller, rules, rules.policy, parent
        self._facts, shared = facts, None if stored else parent
        self._public_agents = {
            name for name, one in rules.spec.settings.agents.items() if one.users == "public"
        }
        self.runs: tuple[str, ...] = (id, *parent.runs) if parent else (id,)
        # The run whose deletion erases what this one leaves in the store: a child with no id has no row.
        self.owner: str = shared.owner if shared else id
        self.lock: threading.RLock = shared.lock if shared else threading.RLock()
        self.instance = secrets.token_hex(8) if stored else ""  # tells this copy of a stored run from others
        self.started = rules.clock()
        self.public: bool = caller.agent in self._public_agents or bool(parent and parent.public)
        self.turn = 0
        self._asked = stored  # another process may have
        self.partial = False  # whether the agent has a context that this run is not shown
        self.closed = False
        self.lost = False
        self.refusals: list[Entry] = []
        self.placeholders: Placeholders = shared.placeholders if shared else Placeholders()
        self._begin(CLEAN, shared.provenance if shared else None)

    def __repr__(self) -> str:
        return f"<RunState of {self.id}>"

    @property
    def has_asked(self) -> bool:
        """Whether the store may hold an approval or a rejection that bears on this run."""
        return self._asked or (self.parent is not None and self.parent.has_asked)

    def lineage(self) -> Iterator["RunState"]:
        """This run, then each run above it."""
        state: RunState | None = self
        while state:
            yield state
            state = state.parent

    def is_public(self, agent: str | None) -> bool:
        return self.public or agent in self._public_agents

    def claim(self, agent: str | None) -> Claim:
        *_, top = self.lineage()
        return Claim(
            self.runs, top.started, top.turn, agent, self.caller.tenant, self.caller.principal, self.owner
        )

    def lose(self, labels: Labels) -> None:
        """Start again, knowing only that anything may have been read."""
        self.lost = True
        self.refusals, self.placeholders = [], Placeholders()
        labels |= self.graph.labels | {UNTRUSTED, PRIVATE}
        # Some of what was lost may date from before its kinds were recorded.
        self._begin(
            labels | unknown_kinds(self.rules.spec.settings.content, labels & {"pii", "secret"}), None
        )
        self.provenance.note_private(None, "the history that was lost")
        self.provenance.has_unknown_secrets = self.rules.manifests.have_secret_fields()

    def apply(self, entry: Entry, action: Action | None = None) -> None:  # noqa: C901 - one case for each type
        """`action` saves rebuilding it from an entry of a call."""
        if entry.labels and (unknown := unknown_kinds(self.rules.spec.settings.content, entry.labels)):
            entry.labels = {*entry.labels, *unknown}
        if PRIVATE in entry.labels and entry.type in ("message", "inherit"):
            inherited = "the host's own tools" if entry.name == "host" else "an earlier history"
            self.provenance.note_private(None, "a message" if entry.type == "message" else inherited)
        match entry.type:
            case "call":
                self._start_call(entry, action or self._action(entry))
            case "result" | "error":
                self._end_call(entry)
            case "message":
                self._add_message(entry)
            case "vouch":
                self.provenance.vouch(entry.name, entry.content)
            case "grant" if not (self.lost and entry.content.get("times")):  # its uses were lost too
                self.provenance.requests.add_exact(application_grant(entry.content))
            case "use" if entry.content != self.instance:
                flow = self.rules.manifests.flow_of(entry.name)
                flow.use_grants(self._action(entry), self.provenance, self.is_public(entry.agent))
            case "reading":
                self.provenance.said_in(entry.name).requests.answer(entry.call, reading_of(entry.content))
            case "conversation":
                self.provenance.enter(entry.name)
                self.provenance.workspace += entry.content or ()
            case "question":
                grant = confirmation(entry.name, orjson.dumps(entry.args), for_policy=bool(entry.metadata))
                self.provenance.requests.ask(Question(entry.content, grant))
            case "facts":
                self._keep_facts(entry.content)
            case "inherit":
                self.graph.inherit(frozenset(entry.labels))
                self.suspect: int = self.suspect or int(INJECTION in entry.labels)
                self.provenance.has_unknown_secrets |= entry.name == "secrets"
                self.public |= entry.name == "public"
                self.provenance.note_wording(entry.content)
            case "remember":
                self._remember(self._action(entry))
            case "placeholder":
                self.placeholders.learn(Hidden(**entry.content))
            case "cleared":
                self.suspect = 0
            case "note":
                self.notes |= entry.content
                self._migrate_permits(entry.content)
            case "refusal":
                self.refusals.append(entry)
            case "asked":
                for state in self.lineage():
                    state._asked = True
            case "partial":
                self.partial = True
            case "closed":
                self.closed = True

    def as_if_remembered(self, call: Action) -> "RunState":
        """What checks would read after a remembered approval of the call. This state stays as it is."""
        trial = copy(self)
        trial.remembered_tools, trial.provenance = {*self.remembered_tools}, self.provenance.for_trying()
        if self.policy:
            trial.memory = replace(self.memory, origin=trial._origin)
        trial._remember(call)
        return trial

    def _remember(self, call: Action) -> None:
        self.remembered_tools.add(call.tool)
        self.rules.manifests.flow_of(call.tool).remember(call, self.provenance)

    def _begin(self, labels: Labels, provenance: Provenance | None) -> None:
        self.graph = RunGraph(labels)
        self.flagged: dict[int, Strength] = {}  # the events that hold a prompt injection
        self.suspect = int(INJECTION in labels)  # the newest, until a person approves a side effect after it
        self.provenance: Provenance = provenance or self._new_provenance()
        self.remembered_tools: set[str] = set()
        self.running: dict[int, Action] = {}
        self.permits: dict[int, dict[str, Any]] = {}  # the running calls that any process may finish
        self.endings: dict[int, int] = {}  # the result or error of each call
        self.relayed: set[int] = set()  # the `user` messages that an agent wrote, and a transcript's calls
        self.contexts: dict[str, int] = {}  # each `context` message that is text, and its event
        self.notes: dict[str, Any] = {}  # what the layers above keep with the run
        if self.caller.principal:
            self.provenance.know_principal(self.caller.principal)
        self._kept_facts: dict[str, Any] = {}
        # The predicates whose rows may have been stored with the run, and are gone.
        self.lost_facts: set[str] = set()
        if self.policy:
            if self.lost and not self._facts:
                self.lost_facts.update(self.policy.program.run_facts)
            self._start_policy(self.policy)

    def _start_policy(self, policy: "Policy") -> None:
        facts = self._kept_facts | dict(self._facts) if self._kept_facts else self._facts
        self.memory = policy.start(self.graph, self.caller, facts, self.rules.clock, self._origin)
        self.memory.mask, self.memory.confirmed = self.rules.mask, self._is_confirmed

    def _keep_facts(self, facts: Mapping[str, Any]) -> None:
        """Each predicate's rows replace its earlier ones. The policy may have changed since they were stored."""
        if not self.policy:
            return
        kept = dict(self._kept_facts)
        for name, rows in facts.items():
            try:
                self.policy.rows_of({name: rows})
            except UsageError:
                kept.pop(name, None)
                self.lost_facts.add(name)
            else:
                kept[name] = rows
                self.lost_facts.discard(name)
        if orjson.dumps(kept) != orjson.dumps(self._kept_facts):  # unlike `!=`, this tells `1` from `true`
            self._kept_facts = kept
            self._start_policy(self.policy)

    def _is_confirmed(self, call: Action) -> bool:
        return self.rules.manifests.flow_of(call.tool).is_granted(call, self.provenance, "confirmation")

    def _new_provenance(self) -> Provenance:
        settings = self.rules.spec.settings
        # After a loss, nothing says how often a grant with `times` has been used.
        standing = {
            name: [application_grant(vars(one)) for one in agent.grants if not (self.lost and one.times)]
            for name, agent in settings.agents.items()
            if agent.grants
        }
        return Provenance(None if self.rules.has_reader else settings.intents, standing)

    def _origin(self, action: Action, value: object) -> str | None:
        flow = self.rules.manifests.flow_of(action.tool if action.kind == "tool" else "")
        return flow.level_of(action, self.provenance, self.is_public(action.agent), value)

    def _inputs(self, entry: Entry) -> Inputs:
        # After a loss, an id may name nothing; everything before is then the safe reading.
        return None if entry.inputs is None or self.lost else self.graph.resolve(entry.inputs)

    def _action(self, entry: Entry) -> Action:
        inputs, args = self._inputs(entry), entry.args or {}
        lines = lines_in(self.rules.manifests.flow_of(entry.name).manifest, args)
        labels = self.graph.labels_of(inputs)
        return Action(entry.name, args, orjson.dumps(args), entry.agent, inputs, labels, lines=lines)

    def _start_call(self, entry: Entry, action: Action) -> None:
        event = self._append(entry, action.inputs, CLEAN, None, entry.args)
        self.running[event.id] = action
        if entry.relayed:
            self.relayed.add(event.id)
        if entry.content:
            self.permits[event.id] = entry.content
        flow = self.rules.manifests.flow_of(action.tool)
        flow.note(action, self.provenance, self.is_public(action.agent))
        self.provenance.note_call(flow.manifest, action)

    def _end_call(self, entry: Entry) -> None:
        action = self.running.get(entry.call)
        if action is None or action.tool != entry.name:  # the history was lost while it ran
            self._add_message(
                Entry("message", "context", entry.agent, entry.labels, entry.content, time=entry.time)
            )
            return
        del self.running[entry.call]
        self.permits.pop(entry.call, None)
        labels, failed = frozenset(entry.labels), entry.type == "error"
        # The labels go in first: if learning fails, the run is still known to have read the result.
        inputs = None if action.inputs is None else self.graph.resolve([entry.call, *(entry.inputs or ())])
        self.endings[entry.call] = self._append(entry, inputs, labels, entry.content, action.args).id
        manifest = self.rules.manifests.flow_of(action.tool).manifest
        self.provenance.read_result(
            self.endings[entry.call],
            manifest,
            action,
            entry.content,
            labels,
            self.caller.principal,
            public=self.is_public(action.agent),
            failed=failed,
        )
        if not failed:
            doubtful = entry.call in self.relayed and UNTRUSTED in action.labels
            self.provenance.citations.note(manifest, action, entry.content, doubtful=doubtful)

    def _add_message(self, entry: Entry) -> None:
        text, attached = text_of(entry.content) if entry.name in ("user", "assistant") else ("", [])
        own, borrowed = own_words(text) if entry.name == "user" else ("", "")
        if entry.principal is not None and entry.name == "user":
            own, borrowed = "", text
        foreign = entry.name == "context" or (entry.name == "user" and bool(borrowed or attached))
        labels = (TAINTED if foreign else CLEAN).union(entry.labels)
        event = self._append(entry, self._inputs(entry), labels, entry.content, None)
        if entry.relayed:
            self.relayed.add(event.id)
        if entry.name == "context" and type(entry.content) is str:
            self.contexts[entry.content] = event.id
        if foreign:
            self.provenance.read_context(
                event.id, entry.content if entry.name == "context" else [borrowed, attached]
            )
        if entry.name == "assistant":
            self.provenance.requests.hear_assistant(text)
        elif entry.name == "user" and not entry.relayed:
            self.turn += 1
            self.public = self.is_public(entry.agent)
            self.provenance.hear_user(own)

    def _append(
        self, entry: Entry, inputs: Inputs, labels: Labels, content: Any, args: dict[str, Any] | None
    ) -> Event:
        kind: Any = entry.type
        if requested := REQUEST in labels:
            labels -= {REQUEST}  # it marks this one event, and does not flow on
        event = Event(kind, entry.name, entry.agent, labels, content, args, entry.metadata, time=entry.time)
        origin = self.graph.events[entry.call - 1] if entry.call else entry  # a result is its call's
        event.principal = origin.principal or self.caller.principal
        self.graph.append(event, inputs)
        if requested or INJECTION in labels:
            self.flagged[event.id] = "takeover" if INJECTION in labels else "request"
        if INJECTION in labels:
            self.suspect = event.id
        if self.policy:
            self.policy.follow(self.memory, event)
        return event

    def _migrate_permits(self, notes: Mapping[str, Any]) -> None:
        """Stores of revision 0008 may hold an open permit as a note."""
        for name, kept in notes.items():
            if name.startswith(PERMIT_PREFIX) and kept and kept["call"] in self.running:
                self.permits[kept["call"]] = {"name": name, "reservation": kept["reservation"]}
