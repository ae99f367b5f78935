"""Opens a run: a new one in memory, or a stored one where it left off."""

import re
import secrets
import threading
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from checkrein.controls.budgets import Budgets
from checkrein.core.caller import Caller
from checkrein.core.errors import StoreError, UsageError
from checkrein.core.graph import PRIVATE, UNTRUSTED, Labels
from checkrein.core.values import snapshot
from checkrein.engine.context import GuardContext, RunContext, RunningCall, frames
from checkrein.engine.entry import Entry, message
from checkrein.engine.record import screened
from checkrein.engine.state import Rules, RunState
from checkrein.flow.exact_grants import application_grant

if TYPE_CHECKING:
    from checkrein.engine.stored import StoredRun

# Stored runs whose state is kept at hand, so that opening one again reads only what is new.
_CACHED_RUNS = 256
_RUN_ID = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,200}")
_NO_POLICY = "`facts` needs a policy that lists them under `run_facts`."
_CHILD_GRANTS = (
    "A child in memory shares its parent's grants, so its own would reach the parent too. "
    "Give the child an `id`, or list them under `agents.NAME.grants`."
)

Setting = tuple[GuardContext, Rules]


class Opener:
    def __init__(self, guard: GuardContext, rules: Rules) -> None:
        self._guard, self._rules = guard, rules
        self._cached: OrderedDict[tuple[Any, ...], StoredRun] = OrderedDict()
        self._tightened: OrderedDict[tuple[int, str], Setting] = OrderedDict()
        self._lock = threading.Lock()

    def open(
        self,
        id: str | None,
        caller: Caller,
        facts: Mapping[str, Any],
        parent: RunContext | None,
        options: Mapping[str, Any] | None,
    ) -> tuple[RunContext, list[Entry]]:
        """The run, and the entries that pass on what its parent has read. In a handler, the parent is that run."""
        guard, rules, call = self._guard, self._rules, None
        if facts and rules.policy is None:
            raise UsageError(_NO_POLICY)
        if parent is None and (frame := next((frame for frame in frames() if frame.call), None)):
            parent, call = frame.run, frame.call
        if parent is None:
            return self._context(*self._under(guard, rules, options), id, caller, facts, None), []
        above = parent.state
        agent = call.action.agent if call else above.caller.agent
        if parent.guard.audit is guard.audit:
            guard, rules = parent.guard, above.rules
            if agent in rules.spec.settings.agents:
                caller = replace(caller, delegators=(*above.caller.delegators, agent))
        caller = replace(
            caller,
            tenant=caller.tenant or above.caller.tenant,
            principal=caller.principal or above.caller.principal,
        )
        run = self._context(*self._under(guard, rules, options), id, caller, facts, above)
        if id is None:
            run.keeper = parent if parent.stored else parent.keeper
        entries = [Entry("inherit", "public" * above.is_public(agent), labels=_inherited(parent, call))]
        if id is not None and (above.provenance.holds_secrets or above.provenance.has_unknown_secrets):
            entries.append(Entry("inherit", "secrets"))
        return run, entries

    def facts_to_store(self, facts: Mapping[str, Any]) -> list[Entry]:
        """Raises UsageError, before anything is opened, unless they fit the policy."""
        if self._rules.policy is None:
            raise UsageError(_NO_POLICY)
        return [Entry("facts", content=snapshot(self._rules.policy.rows_of(facts)))]

    def _under(self, guard: GuardContext, rules: Rules, options: Mapping[str, Any] | None) -> Setting:
        if options is None:
            return guard, rules
        if not isinstance(options, Mapping) or not all(isinstance(name, str) for name in options):
            raise UsageError('`options` maps dotted paths to values, as in {"flow.trifecta": "ask"}.')
        from checkrein.runtime.options import RunTools

        key = id(guard.tools), repr(dict(options))  # the entry keeps those tools alive, and so their id
        with self._lock:
            if key not in self._tightened:
                tools = RunTools(guard.tools, options)
                self._tightened[key] = (
                    replace(guard, tools=tools, budgets=Budgets(tools.spec, guard.store, tools.clock)),
                    replace(rules, spec=tools.spec, manifests=tools),
                )
                if len(self._tightened) > _CACHED_RUNS:
                    self._tightened.popitem(last=False)
            return self._tightened[key]

    def _context(
        self,
        guard: GuardContext,
        rules: Rules,
        id: str | None,
        caller: Caller,
        facts: Mapping[str, Any],
        parent: RunState | None,
    ) -> RunContext:
        if id is None:
            return RunContext(guard, RunState(rules, f"run_{secrets.token_hex(12)}", caller, facts, parent))
        if not isinstance(id, str) or not _RUN_ID.fullmatch(id):
            raise UsageError("A run's `id` is text of 1 to 200 characters, without control characters.")
        key = (id, caller, parent and parent.runs, orjson.dumps(snapshot(facts), option=orjson.OPT_SORT_KEYS))
        with self._lock:
            stored = self._cached.pop(key, None)
            if stored is None or not stored.is_attached or stored.state.rules is not rules:
                from checkrein.engine.stored import StoredRun  # loads SQLAlchemy

                stored = StoredRun(RunState(rules, id, caller, facts, parent, stored=True))
            stored.state.parent = parent
            self._cached[key] = stored
            if len(self._cached) > _CACHED_RUNS:
                self._cached.popitem(last=False)
        return RunContext(guard, stored.state, stored)


def begin(
    run: RunContext,
    entries: list[Entry],
    prompt: Any,
    context: list[Any],
    trusted: Mapping[str, list[Any]],
    grants: list[Any],
) -> None:
    """Add what the application opened the run with."""
    state, agent = run.state, run.state.caller.agent
    entries += [Entry("vouch", kind, content=snapshot(values)) for kind, values in trusted.items()]
    entries += [Entry("grant", content=grant) for grant in grants]
    listed = run.spec.settings.agents.get(agent or "")
    with run.lock:
        held = state.provenance.requests.holds_exact
        if state.owner != state.id and not all(held(application_grant(grant)) for grant in grants):
            run.mode.stop(UsageError(_CHILD_GRANTS))
        with suppress(StoreError):
            run.sync()
        if prompt := prompt or (listed and not state.graph.events and listed.task):
            entries.append(screened(run, replace(message("user", prompt, agent), relayed=bool(state.parent))))
        entries += [screened(run, message("context", item, agent)) for item in context]
        # A failure reaches the application, which would otherwise show the model what no replica knows of.
        if entries or (run.stored and not run.stored.exists):  # opening it makes it ours
            run.add(*entries)


def _inherited(parent: RunContext, call: RunningCall | None) -> Labels:
    """The labels of the call that starts a child, or else of all that its parent has read, in any process."""
    above = parent.state
    if call and not above.lost:
        return above.graph.events[call.id - 1].labels
    try:
        return parent.sync().graph.labels
    except StoreError:
        return above.graph.labels | {UNTRUSTED, PRIVATE}
