"""Deletes data that is past its retention period: one process at a time, in short transactions."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from sqlalchemy import Column, Double, Table, Text, bindparam, select

from checkrein.core.errors import StoreError
from checkrein.spec.retention import DAY, Retention
from checkrein.store import (
    Store,
    approval_events,
    approvals,
    counters,
    idempotency,
    quarantine,
    questions,
    runs,
    workflows,
)
from checkrein.store.database import let_others_write
from checkrein.store.expiry import Expiry, Key
from checkrein.store.runs import run_pages
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

T = TypeVar("T")

# If the process that prunes dies, another takes over after this long.
LEASE_SECONDS = 60

schedule = Table(  # one row
    "prune_schedule",
    metadata,
    Column("finished", Double),
    Column("holder", Text),
    Column("held_until", Double, nullable=False),
)

_SCHEDULE = Statement(select(schedule.c.finished, schedule.c.held_until))
_TAKE = Statement(schedule.update().values(holder=bindparam("me"), held_until=bindparam("until")))
_mine = schedule.update().where(schedule.c.holder == bindparam("me"))
_RENEW = Statement(_mine.values(held_until=bindparam("until")))
_RELEASE = Statement(_mine.values(held_until=0))
_FINISH = Statement(_mine.values(finished=bindparam("now")))

_run = runs.runs.c
_FORGET_RUN = Statement(runs.runs.delete().where(_run.id == bindparam("run")))
_EXPIRING = (
    ("approvals", approvals.EXPIRY),
    ("approvals", approval_events.EXPIRY),
    ("approvals", questions.EXPIRY),
    ("counters_and_keys", counters.EXPIRY),
    ("counters_and_keys", idempotency.EXPIRY),
)


class Pruning:
    """One pruning pass. `removed` counts what it has deleted, by kind."""

    def __init__(self, store: Store, settings: Retention, clock: Callable[[], float]) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._me = secrets.token_hex(8)
        self.removed = Counter(
            idle_runs=0,
            ended_runs=0,
            run_labels=0,
            workflows=0,
            approvals=0,
            quarantined=0,
            counters_and_keys=0,
            audit_records=0,
        )

    def due(self, session: Session) -> float:
        [(finished, held_until)] = session.rows(_SCHEDULE)
        return float(
            max(held_until, 0 if finished is None else finished + self._settings.prune_every_seconds)
        )

    def begin(self, *, only_if_due: bool) -> bool:
        """Take the pruning lease, unless another process holds it."""

        def take(session: Session) -> bool:
            now = self._clock()
            if now < (self.due(session) if only_if_due else session.rows(_SCHEDULE)[0][1]):
                return False
            return session.change(_TAKE, me=self._me, until=now + LEASE_SECONDS) == 1

        return self._store.write(take, lock="pruning")

    def run(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """Prune, then release the lease. `go_on` is asked between steps; a pass that it stops stays due."""
        try:
            for _ in self._steps(self._clock()):
                let_others_write()
                if not go_on():
                    break
        finally:
            self._store.write(lambda session: session.change(_RELEASE, me=self._me))

    def _steps(self, now: float) -> Iterator[None]:
        yield from self._prune_workflows(now)
        yield from self._prune_runs(now)
        while lapsed := self._write(lambda session: approvals.expire(session, self._store.audit, now)):
            self.removed["approvals"] += lapsed
            yield
        for kind, expiry in _EXPIRING:
            yield from self._prune_expired(kind, expiry, now)
        while dropped := self._write(lambda session: quarantine.prune(session, now)):
            self.removed["quarantined"] += dropped
            yield
        if self._settings.audit_days:
            yield
            before = now - self._settings.audit_days * DAY
            self.removed["audit_records"] += self._store.audit.prune(before)
        self._store.write(lambda session: session.change(_FINISH, me=self._me, now=now))

    def _prune_expired(self, kind: str, expiry: Expiry, now: float) -> Iterator[None]:
        after: Key | None = expiry.start
        while after:
            keys, after = self._store.read(partial(expiry.page, after=after, now=now))
            for first in range(0, len(keys), expiry.batch_rows):
                batch = keys[first : first + expiry.batch_rows]
                self.removed[kind] += self._write(partial(expiry.delete, keys=batch, now=now))
                yield
            if after:
                self._write(lambda session: None)  # renews the turn
                yield

    def _prune_workflows(self, now: float) -> Iterator[None]:
        """An ended workflow's results are its run's content. One that has not ended may yet be taken up."""
        backend, after = self._store.backend, ""
        while page := self._write(partial(workflows.ended, backend=backend, after=after)):
            for id in page:
                row = self._store.read(partial(runs.find, run=id))
                if row is None or _workflow_outlived(row, self._settings, now):
                    self._write(partial(workflows.erase, backend=backend, id=id))
                    self.removed["workflows"] += 1
                    yield
            after = page[-1]
            yield

    def _prune_runs(self, now: float) -> Iterator[None]:
        for page in run_pages(self._store):
            for row in page:
                if _outlived(row, self._settings, now):
                    self.removed.update(self._write(partial(self._prune_run, run=row.id, now=now)))
                    yield
            self._write(lambda session: None)  # renews the turn
            yield

    def _prune_run(self, session: Session, run: str, now: float) -> list[str]:
        row = runs.find(session, run)  # again, since a call may have come in between
        kind = row and _outlived(row, self._settings, now)
        if kind == "run_labels":
            session.change(_FORGET_RUN, run=run)
        elif kind:
            runs.erase(session, run)
        return [kind] if kind else []

    def _write(self, work: Callable[[Session], T]) -> T:
        def in_turn(session: Session) -> T:
            if not session.change(_RENEW, me=self._me, until=self._clock() + LEASE_SECONDS):
                raise StoreError("Another process has taken over the pruning.")
            return work(session)

        return self._store.write(in_turn)


def _workflow_outlived(row: runs.RunRow, settings: Retention, now: float) -> bool:
    period = settings.idle_run_seconds if row.ended is None else settings.ended_run_seconds
    return now - max(row.touched, row.ended or 0) > period or bool(_outlived(row, settings, now))


def _outlived(row: runs.RunRow, settings: Retention, now: float) -> str | None:
    """The kind of record that is due to go from this run: first its entries, and much later its row."""
    age = now - max(row.touched, row.ended or 0)
    if row.start == row.length:
        return "run_labels" if settings.label_days and age > settings.label_days * DAY else None
    if row.ended is None:
        return "idle_runs" if age > settings.idle_run_seconds else None
    return "ended_runs" if age > settings.ended_run_seconds else None
