"""Decides recorded runs again under a candidate spec. The store that holds them is only read."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import orjson

from checkrein.core.caller import Caller
from checkrein.core.decision import Decision
from checkrein.core.errors import UsageError
from checkrein.policy.custom import Customs
from checkrein.review.conversations import read_conversations
from checkrein.review.evals.groups import Seen, Summary, reasons_of, summarise
from checkrein.review.replay import replay
from checkrein.review.scratch import scratch_guard
from checkrein.runtime.replay import Entry, decisions
from checkrein.spec.load import Spec
from checkrein.store import Store, runs
from checkrein.store.keys import Tampered
from checkrein.store.runs import run_pages

# These depend on the store's counters or on the application's code, so they are on neither side of a comparison.
_NOT_REPEATED = ("limit", "budget", "breaker", "idempotency", "switch", "hook", "judge", "sandbox", "store")


@dataclass(frozen=True, slots=True)
class Again:
    """`changed` counts calls by their recorded verdict, then their new one, as in `ask -> allow`."""

    runs: int
    without_content: int
    changed: dict[str, int]
    summary: Summary


@dataclass(slots=True)
class _Tally:
    now: float = 0.0
    runs: int = 0
    without_content: int = 0
    calls: dict[tuple[str, int], Seen] = field(default_factory=dict)


def decide_again(
    candidate: Spec,
    store: Store,
    *,
    run: str | None = None,
    tenant: str | None = None,
    since: float | None = None,
    until: float | None = None,
    roles: Collection[str] = (),
    customs: Customs | None = None,
) -> Again:
    """Each history stays as it happened, whatever the new verdicts. A run's `roles` are not stored."""
    tally = _Tally()
    with scratch_guard(candidate, customs, lambda: tally.now) as guard:
        for row, entries in stored_runs(store, run, tenant):
            if not entries:
                tally.without_content += 1
                continue
            tally.runs, tally.now = tally.runs + 1, row.created
            agent = next((entry.agent for entry in entries if entry.agent), guard.run().agent)
            caller = Caller(agent, row.tenant, row.principal, frozenset(roles))
            lost = frozenset(orjson.loads(row.labels)) if row.start else None
            for entry, event, decision in decisions(
                guard, row.id, caller, _timed(entries, tally, agent), lost
            ):
                if (since or 0) <= entry.time and (until is None or entry.time < until):
                    tally.calls[row.id, event] = Seen(row.id, entry.name, entry.agent, decision.reasons)
    if not tally.runs:
        raise UsageError(
            "No stored run has content to decide again. Start runs with `id=`, and set `retention.keep_content`."
        )
    summary = summarise(candidate.settings, tally.calls.values())
    return Again(tally.runs, tally.without_content, _changed(store, tally.calls), summary)


def decide_logs(
    candidate: Spec, files: Sequence[Path], *, agent: str | None, roles: Collection[str]
) -> Summary:
    """The same for saved conversations."""
    with scratch_guard(candidate) as guard:
        start, agent = (
            partial(guard.run, agent=agent, roles=roles),
            guard.run(agent=agent).agent,
        )
        seen = (
            Seen(f"{file}:{number}", judged.call.tool, agent, judged.decision.reasons)
            for file in files
            for number, conversation in enumerate(read_conversations(file))
            for judged in replay(conversation, start).calls
        )
        return summarise(candidate.settings, seen)


def stored_runs(
    store: Store, run: str | None = None, tenant: str | None = None
) -> Iterator[tuple[runs.RunRow, list[Entry]]]:
    """Each run, with the entries that are left of it."""
    if run is None:
        rows: Iterator[runs.RunRow] = (row for page in run_pages(store) for row in page)
    elif row := store.read(lambda session: runs.find(session, run)):
        rows = iter([row])
    else:
        raise UsageError("No stored run has this id. A run is stored if it is started with `id=`.")
    return ((row, _entries(store, row)) for row in rows if tenant in (None, row.tenant))


def _entries(store: Store, row: runs.RunRow) -> list[Entry]:
    try:
        stored = store.read(lambda session: runs.read(session, row.id, row.start, row.length))
    except Tampered:
        return []
    return list(map(Entry.decode, stored))


def _timed(entries: list[Entry], tally: _Tally, agent: str | None) -> Iterator[Entry]:
    """The guard's clock follows the entries."""
    for entry in entries:
        tally.now, entry.agent = entry.time, entry.agent or agent
        yield entry


def _changed(store: Store, calls: dict[tuple[str, int], Seen]) -> dict[str, int]:
    before = {}
    for record in store.audit.records() if calls else ():
        if (
            record.get("type") == "decision"
            and (key := (record.get("run", ""), record.get("call", 0))) in calls
        ):
            reasons = [one for one in reasons_of(record) if one.code.partition(".")[0] not in _NOT_REPEATED]
            before[key] = Decision.of(reasons).verdict
    pairs = ((old, Decision.of(calls[key].reasons).verdict) for key, old in before.items())
    return dict(Counter(f"{old} -> {new}" for old, new in pairs if old != new).most_common())
