"""Keeps a run's state in step with its entries in the store, which other processes add to as well."""

from collections.abc import Sequence

import orjson

from checkrein.content.access import ANY_KIND
from checkrein.core.errors import StoreError, UsageError
from checkrein.core.finding import REQUEST
from checkrein.engine.entry import Entry
from checkrein.engine.state import RunState
from checkrein.store import retention, runs
from checkrein.store.keys import Tampered
from checkrein.store.session import Session


class StoredRun:
    """`length` counts the entries that the state reflects. `unsaved` wait for the store to come back."""

    def __init__(self, state: RunState) -> None:
        self.state, self._settings = state, state.rules.spec.settings.retention
        self._has_quotas = retention.has_quotas(self._settings)
        self.exists = False
        self.length = 0
        self.unsaved: list[Entry] = []
        self.is_attached = True  # in observe mode, a run whose store fails goes on in memory

    def refresh(self, session: Session) -> bool:
        """Apply what others have added, and say whether there was any."""
        state = self.state
        row = runs.find(session, state.id)
        existed, self.exists = self.exists, row is not None
        if row is None:
            if existed:
                self._lose("[]", self.length + 1)
            return existed
        if (row.tenant, row.principal) != (state.caller.tenant, state.caller.principal):
            raise UsageError("A run with this id belongs to another tenant or principal.")
        if self._is_idle(row):
            row = session.transaction(self._expire) or row
        state.started, has_just_ended = row.created, row.ended is not None and not state.closed
        if has_just_ended:
            state.apply(Entry("closed"))
        if row.length == self.length:
            return has_just_ended
        if not row.start <= self.length < row.length:
            self._lose(row.labels, row.start)
        self._replay(session, row)
        return True

    def save(self, session: Session, entries: Sequence[Entry]) -> None:
        """Add entries, and the run itself if it is new, in a transaction that began with `refresh`."""
        if self.exists and not entries:
            return
        state, now = self.state, self.state.rules.clock()
        tenant, length = state.caller.tenant, self.length
        # REQUEST marks one event, and is never among a run's labels.
        known = state.graph.labels.union(*(entry.labels for entry in entries)) - {REQUEST}
        labels = orjson.dumps(sorted(known)).decode()
        if not self.exists:
            row = runs.RunRow(
                state.id, tenant, state.caller.principal, None, labels, length, length, 0, now, now
            )
            runs.create(session, row)
        for seq, entry in enumerate(entries, length):
            encoded = entry.encode()
            # What a call that was admitted returns is always kept.
            limited = self._has_quotas and entry.type not in ("result", "error")
            if limited and retention.over_quota(session, self._settings, tenant, len(encoded)):
                raise StoreError("The tenant's storage quota is used up.")
            runs.append(session, state.id, seq, encoded, labels, now)

    def _replay(self, session: Session, row: runs.RunRow) -> None:
        try:
            stored = runs.read(session, row.id, self.length, row.length)
        except Tampered:
            session.checked_keys()  # under a replaced key, nothing is lost
            self._lose(row.labels, row.length)
            return
        for encoded in stored:
            self.length += 1
            try:
                self.state.apply(Entry.decode(encoded))
            except Exception:  # noqa: BLE001 - a history that cannot be rebuilt is a lost one
                self._lose(row.labels, row.length)
                return
        # Another process knew of more than these entries hold, so some were rolled back or cut off.
        if not (self.state.graph.labels | ANY_KIND).issuperset(orjson.loads(row.labels)):
            self._lose(row.labels, row.length)

    def _lose(self, labels: str, length: int) -> None:
        self.state.lose(frozenset(orjson.loads(labels)))
        self.length = length

    def _is_idle(self, row: runs.RunRow) -> bool:
        idle = self.state.rules.clock() - row.touched > self._settings.idle_run_seconds
        return idle and row.start < row.length and row.ended is None

    def _expire(self, session: Session) -> runs.RunRow | None:
        if (row := runs.find(session, self.state.id)) and self._is_idle(row):
            runs.erase(session, row.id)
        return runs.find(session, self.state.id)
