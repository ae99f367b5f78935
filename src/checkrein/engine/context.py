"""What the engine's functions work with: a guard's parts, one run, and the call that the code is in."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from checkrein.controls.budgets import Budgets
from checkrein.controls.shadow import Shadowing
from checkrein.controls.switches import REFRESH_SECONDS, Switches
from checkrein.core.action import Action
from checkrein.core.approval import ApprovalRequest, Approver
from checkrein.core.decision import Decision
from checkrein.core.errors import Denied, StoreError
from checkrein.core.grant import ReaderRequest
from checkrein.core.hooks import HookEvent, HookResults, Point
from checkrein.core.mode import Mode
from checkrein.engine.approvals import Approvals
from checkrein.engine.audit import AuditWriter
from checkrein.engine.entry import Entry
from checkrein.engine.metrics import count
from checkrein.engine.state import RunState
from checkrein.engine.telemetry import emit
from checkrein.engine.tool import Tool, Tools
from checkrein.spec.confine import Sandbox
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.engine.stored import StoredRun
    from checkrein.store.session import Session

T = TypeVar("T")
HookKind = Literal["hook", "judge"]


class Hooks(Protocol):
    """The application's hooks and judges. `pre_tool` stands for `pre_mcp` too."""

    def active(self, point: Point) -> bool: ...

    def cover(self, kind: HookKind, point: Point, tool: str | None) -> bool: ...

    def consult(
        self,
        run: "RunContext",
        kind: HookKind,
        event: HookEvent,
        results: HookResults,
        *,
        final: bool = False,
    ) -> None:
        """Add each one's answer to `results`, until one denies. A `final` value is not rewritten."""


@dataclass(slots=True, repr=False)
class GuardContext:
    """What the runs of one guard share. A run's `options` give it a copy with other `tools` and `budgets`."""

    tools: Tools
    store: Store
    mode: Mode
    shadow: Shadowing
    audit: AuditWriter
    approvals: Approvals
    switches: Switches
    budgets: Budgets
    hooks: Hooks
    vault_values: Callable[[], Sequence[str]]
    confine_job: Callable[[Any, str, str | None], tuple[Sandbox, Sequence[str]]]
    nudge_upkeep: Callable[[], None]
    open_servers: Callable[[Any], Any]  # gives a `Run` its own connections to the spec's MCP servers
    local_clock: Callable[[], float]  # for a time that another service compares with its own
    reader: Callable[["RunContext", ReaderRequest], object] | None = None
    announce: Callable[[ApprovalRequest], None] = lambda request: None


@dataclass(slots=True, repr=False)
class Transaction:
    """What is staged here takes effect once the store has committed."""

    session: "Session"
    is_stale: bool = False  # the run was last read before another process added to it, or long ago
    entries: list[Entry] = field(default_factory=list)
    afterwards: list[Callable[[], object]] = field(default_factory=list)


class RunContext:
    """One run, and the only way to change it: in the store first, if it is stored, and then in memory."""

    def __init__(
        self,
        guard: GuardContext,
        state: RunState,
        stored: "StoredRun | None" = None,
        approver: Approver | None = None,
    ) -> None:
        self.guard, self.state, self._stored, self.approver = guard, state, stored, approver
        self.tools, self.mode, self.spec = guard.tools, guard.mode, guard.tools.spec
        self.boundary = guard.tools.boundary
        self.lock: threading.RLock = state.lock
        self.keeper: RunContext | None = None  # the stored run whose grants a child in memory draws on
        self.conversation = ""  # whose words this view of the run is judged by, if it serves several
        self.owner: Callable[[], Any] = lambda: None  # a weak reference to the public `Run`

    @property
    def stored(self) -> "StoredRun | None":
        return self._stored if self._stored and self._stored.is_attached else None

    def is_unattended(self, agent: str | None) -> bool:
        agents, caller = self.spec.settings.agents, self.state.caller
        names = (agent, caller.agent, *caller.delegators) if agents else ()
        return any(name in agents and agents[name].unattended for name in names)

    def sync(self) -> RunState:
        """The state, with what other processes have added. Raises StoreError."""
        if stored := self.stored:
            with self.lock:
                try:
                    if stored.unsaved:
                        self.add()
                    else:
                        self.guard.store.read(stored.refresh)
                except StoreError as error:
                    self.detach(error)
        return self.state

    def add(self, *entries: Entry) -> None:
        """Raises StoreError."""
        with self.lock:
            if stored := self.stored:
                try:
                    # Whatever waits for the store goes first, so that the order holds.
                    self.commit(lambda transaction: transaction.entries.extend([*stored.unsaved, *entries]))
                    stored.unsaved.clear()
                    return
                except StoreError as error:
                    self.detach(error)
            for entry in entries:
                entry.time = self.tools.clock()
                self.state.apply(entry)

    def enter_conversation(self) -> None:
        """The caller holds the lock for as long as it relies on this."""
        if self.state.provenance.conversation != self.conversation:
            self.add(Entry("conversation", self.conversation))

    def keep(self, notes: Mapping[str, Any]) -> None:
        """Keep JSON data with the run. In a stored run it is encrypted, and every process sees it."""
        self.add(Entry("note", content=dict(notes)))

    def commit(self, work: Callable[[Transaction], T]) -> T:
        """Do `work` in one transaction with what it stages. The caller holds the lock. Raises StoreError."""
        stored, state = self.stored, self.state
        length, began, is_stale = stored.length if stored else 0, time.monotonic(), False

        def whole(session: "Session") -> tuple[T, Transaction]:
            nonlocal is_stale  # a transaction may start again, and what its first try read is no news then
            is_stale |= stored is not None and (stored.refresh(session) or stored.length != length)
            is_stale |= time.monotonic() - began > REFRESH_SECONDS  # the kill switch may have been set
            transaction = Transaction(session, is_stale)
            result, now = work(transaction), self.tools.clock()
            if stored and state.closed:
                transaction.entries.clear()  # nothing is kept of a run that has ended
            for entry in transaction.entries:
                entry.time = now
            if stored:
                stored.save(session, transaction.entries)
            return result, transaction

        result, transaction = self.guard.store.write(whole)
        for entry in transaction.entries:
            if stored:
                stored.length += 1
            state.apply(entry)
        for step in transaction.afterwards:
            step()
        return result

    def detach(self, error: BaseException) -> None:
        """Raise the store's error or, in observe mode, go on in memory."""
        self.mode.stop(error)
        if stored := self.stored:
            stored.is_attached = False
            self.add(*stored.unsaved)

    def close(self) -> list[Entry]:
        """End the run, keep of it only what the spec says to, and return its refusals."""

        def work(session: "Session") -> None:
            from checkrein.store import retention

            if stored := self.stored:
                stored.refresh(session)
                stored.save(session, ())
            audit, settings = self.guard.store.audit, self.spec.settings.retention
            retention.finish_run(session, audit, settings, self.state.id, self.tools.clock())

        with self.lock:
            self.state.apply(Entry("closed"))
            try:
                if self.state.has_asked:
                    self.guard.store.write(work)
            except StoreError as error:
                self.mode.stop(error)
            return self.state.refusals

    def audit(
        self, action: Action, decision: Decision, within: Transaction | None = None, /, **more: object
    ) -> Decision:
        """Record a decision and count it."""
        decision = self.record(action, decision, within, **more)
        self.count(action, decision, within, always_enforced=more.get("enforced") is True)
        return decision

    def count(
        self, action: Action, decision: Decision, within: Transaction | None, *, always_enforced: bool = False
    ) -> None:
        enforced = always_enforced or not self.mode.observes
        if within:
            within.afterwards.append(partial(count, self.tools, action, decision, enforced))
        else:
            count(self.tools, action, decision, enforced)

    def record(
        self, action: Action, decision: Decision, within: Transaction | None = None, /, **more: object
    ) -> Decision:
        """Record a decision, and return it with its id. Raises StoreError if it lets an action go on unrecorded."""
        wait = within is not None or (not self.mode.observes and not self.mode.stops(decision))
        decision, record = self.guard.audit.decision(self.state, action, decision, more, wait=wait)
        if within:
            within.afterwards.append(partial(emit, record))
        else:
            emit(record)
        return decision

    def denial(self, action: Action, decision: Decision, note: str = "", /, **more: object) -> Denied:
        """Record a denial, and return the error for it."""
        return Denied(self.audit(action, decision, None, **more), note)

    def event(self, point: Point, value: Any, agent: str | None, **more: Any) -> HookEvent:
        state = self.state
        return HookEvent(point, value, state.id, agent, state.caller.tenant, state.caller.principal, **more)

    def running_call(self) -> "RunningCall | None":
        """The call of this run whose handler the code is in."""
        return next((one.call for one in frames() if one.call and one.run.state is self.state), None)

    def acting_agent(self) -> str | None:
        return call.action.agent if (call := self.running_call()) else self.state.caller.agent


@dataclass(slots=True, repr=False)
class RunningCall:
    """A tool call whose decision is committed. It is event `id`."""

    action: Action
    tool: Tool
    decision: Decision
    id: int
    reservation: Any = None
    replay: tuple[Any] | None = None  # the stored result, if it has run before
    follows: list[int] = field(default_factory=list)  # further events that its result depends on
    is_translated: bool = False  # an adapter has admitted what may be a decorated function


class Frame(NamedTuple):
    """The run that code is in, and the call if it is in a tool's handler."""

    run: RunContext
    call: RunningCall | None
    outer: "Frame | None"

    @property
    def agent(self) -> str | None:
        """A tool that a handler calls acts for the same agent."""
        return self.call.action.agent if self.call else None


CURRENT: ContextVar[Frame | None] = ContextVar("checkrein_run", default=None)


def frames() -> Iterator[Frame]:
    """From the innermost outwards. Code may be in runs of several guards."""
    frame = CURRENT.get()
    while frame:
        yield frame
        frame = frame.outer


def frame_of(guard: GuardContext) -> Frame | None:
    return next((frame for frame in frames() if frame.run.guard.audit is guard.audit), None)
