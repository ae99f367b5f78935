import math
import sqlite3
import time
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest

from checkrein.core.errors import StoreError
from checkrein.runtime.upkeep import Upkeep
from checkrein.spec.load import load_spec
from checkrein.spec.retention import DAY, Retention
from checkrein.store import Store, approvals, counters, expiry, idempotency, retention, runs
from checkrein.store.pruning import LEASE_SECONDS, Pruning
from checkrein.store.runs import PAGE_ROWS, run_pages

LABELS = '["untrusted"]'
SEALED = 101 + 29  # bytes that an entry of `add_run` takes


@pytest.fixture
def store(state):
    with closing(Store(state)) as store:
        yield store


def add_run(store, id, *, entries=3, at=0.0, tenant=None, ended=None):
    def work(session):
        runs.create(session, runs.RunRow(id, tenant, "ana", ended, LABELS, 0, 0, 0, at, at))
        for seq in range(entries):
            runs.append(session, id, seq, b"%d" % seq + b"." * 100, LABELS, at)

    store.write(work)


def add_approval(store, id, run, expires=1e12):
    row = approvals.ApprovalRow(id, id, None, run, None, expires, b"request", None)
    store.write(lambda session: approvals.add(session, row))


def kept(store):
    """For each run, the numbers of the entries that can still be read."""
    rows = [row for page in run_pages(store) for row in page]
    assert {(row.principal, row.labels) for row in rows} <= {("ana", LABELS)}
    found = store.read(lambda session: {r.id: runs.read(session, r.id, r.start, r.length) for r in rows})
    count = store.read(
        lambda session: session.connection.exec_driver_sql("SELECT count(*) FROM run_entries").scalar()
    )
    assert count * SEALED == sum(row.size for row in rows)
    return {id: [int(entry[:1]) for entry in entries] for id, entries in found.items()}


def waiting(store):
    return [row.id for row in store.read(lambda session: approvals.pending(session, -1))]


def prune(store, now, **settings):
    pruning = Pruning(store, Retention(**settings), lambda: now)
    assert pruning.begin(only_if_due=False)
    pruning.run()
    return +pruning.removed


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({}, []),
        ({"keep_entries": 2}, []),
        ({"keep_content": True}, [0, 1, 2]),
        ({"keep_content": True, "keep_entries": 2}, [1, 2]),
        ({"keep_content": True, "keep_entries": 9}, [0, 1, 2]),
    ],
)
def test_an_ended_run_keeps_its_labels_and_what_the_spec_says(store, settings, left):
    for run in ("ends", "other"):
        add_run(store, run)
    for run in ("ends", "other", "in-memory"):
        add_approval(store, f"for-{run}", run)
    for run in ("ends", "ends", "in-memory"):
        store.write(
            lambda session, run=run: retention.finish_run(session, store.audit, Retention(**settings), run, 5)
        )
    assert (kept(store), waiting(store)) == ({"ends": left, "other": [0, 1, 2]}, ["for-other"])
    assert store.read(lambda session: runs.find(session, "ends")).ended == 5


def test_a_quota_follows_what_each_tenant_stores(store):
    settings = Retention(quota_bytes=5 * SEALED, tenant_quota_bytes={"small": 0})

    def has_room(tenant, entries):
        def over(more):
            return store.write(lambda session: retention.over_quota(session, settings, tenant, more))

        return (over(entries * SEALED), over(entries * SEALED + 1)) == (False, True)

    add_run(store, "before-the-quota", tenant="acme")
    assert [has_room("acme", 2), has_room("beta", 5), has_room(None, 5), has_room("small", 0)] == [True] * 4
    add_run(store, "second", tenant="acme", entries=2)
    add_run(store, "no-tenant", entries=1)
    assert [has_room("acme", 0), has_room("beta", 5), has_room(None, 4)] == [True] * 3
    capped = Retention(keep_content=True, keep_entries=1)
    store.write(lambda session: retention.finish_run(session, store.audit, capped, "second", 0))
    assert has_room("acme", 1)
    retention.delete_run(store, "before-the-quota", by="ana")
    assert has_room("acme", 4)


def test_each_kind_goes_at_its_own_age(store):
    now = 100 * DAY
    add_run(store, "active", at=now - 7 * DAY)
    add_run(store, "idle", at=now - 8 * DAY)
    add_run(store, "just-ended", at=0, ended=now - 29 * DAY)
    add_run(store, "long-ended", at=0, ended=now - 31 * DAY)
    add_approval(store, "expired", "active", now)
    add_approval(store, "live", "active", now + 1)
    assert prune(store, now) == {"idle_runs": 1, "ended_runs": 1, "approvals": 1}
    assert kept(store) == {"active": [0, 1, 2], "idle": [], "just-ended": [0, 1, 2], "long-ended": []}
    assert (waiting(store), prune(store, now)) == (["live"], {})
    assert prune(store, now, label_days=30) == {"run_labels": 1}
    prune(store, now + 10_000 * DAY)
    assert kept(store) == {"active": [], "idle": [], "just-ended": []}


def test_pruning_goes_past_one_page(store):
    for number in range(PAGE_ROWS + 1):
        add_run(store, f"run-{number:04}", entries=number % 100 == 0)
        add_approval(store, f"approval-{number}", "run", 0)
    assert prune(store, 8 * DAY) == {"idle_runs": 3, "approvals": PAGE_ROWS + 1}


def test_counters_and_keys_go_in_short_transactions(store):
    many = 2 * expiry.PAGE_ROWS + 2

    def fill(session, numbers):
        for number in numbers:
            until = (math.inf, 5)[number % 2]
            counters.add(
                session, counters.Counter("meter", str(number % 3), until + number / many, None), 1, 0
            )
            idempotency.create(session, idempotency.KeyRow(str(number), "done", "", "", until, "run", None))

    def left():
        return store.read(lambda session: sum(used for _, used in counters.holders(session, "meter", 0)))

    for first in range(10):
        store.write(partial(fill, numbers=range(first, many, 10)))
    pruning, seen = Pruning(store, Retention(), lambda: 6), [0]
    assert pruning.begin(only_if_due=False)
    pruning.run(lambda: seen.append(pruning.removed["counters_and_keys"]) or True)
    assert (seen[-1], left()) == (many, many // 2)
    assert max(after - before for before, after in pairwise(seen)) == counters.EXPIRY.batch_rows


def test_a_key_that_is_taken_again_while_pruning_stays(store):
    row = idempotency.KeyRow("key", "done", "", "", 5, "run", None)
    store.write(lambda session: idempotency.create(session, row))
    keys, _ = store.read(lambda session: idempotency.EXPIRY.page(session, idempotency.EXPIRY.start, 6))
    store.write(lambda session: idempotency.remove(session, row))
    store.write(lambda session: idempotency.create(session, row._replace(until=9)))
    assert (len(keys), store.write(lambda session: idempotency.EXPIRY.delete(session, keys, 6))) == (1, 0)


def test_audit_records_go_only_when_the_spec_says_so(store):
    for _ in range(3):
        store.audit.append({"type": "decision"})
    later = time.time() + 3 * DAY
    assert [prune(store, later), prune(store, later, audit_days=4)] == [{}, {}]
    assert prune(store, later, audit_days=2) == {"audit_records": 3}
    store.audit.verify()


def test_one_process_prunes_at_a_time_and_a_dead_one_is_replaced(store):
    def at(now):
        return Pruning(store, Retention(), lambda: now)

    add_run(store, "run")
    first, second = at(0), at(LEASE_SECONDS)
    assert first.begin(only_if_due=True)
    assert not at(1).begin(only_if_due=False)
    assert second.begin(only_if_due=True)
    with pytest.raises(StoreError, match="taken over"):
        first.run()
    assert not at(LEASE_SECONDS + 1).begin(only_if_due=False)
    second.run()
    assert [at(LEASE_SECONDS + wait).begin(only_if_due=True) for wait in (3599, 3600)] == [False, True]


def test_a_pass_that_was_stopped_stays_due(store):
    add_run(store, "a")
    add_run(store, "b")
    pruning = Pruning(store, Retention(), lambda: 8 * DAY)
    assert pruning.begin(only_if_due=True)
    pruning.run(lambda: False)
    assert kept(store) == {"a": [], "b": [0, 1, 2]}
    assert pruning.begin(only_if_due=True)


def test_upkeep_prunes_on_schedule_and_the_caller_does_not_wait(store):
    now = 8 * DAY
    upkeep = Upkeep(load_spec({}), store, lambda: now)
    add_run(store, "a")
    store.write(lambda session: upkeep.nudge())  # would never return if it waited for the store
    upkeep.wait()
    add_run(store, "b")
    for wait, left in ((3599, [0, 1, 2]), (1, [])):
        now += wait
        upkeep.nudge()
        upkeep.wait()
        assert kept(store) == {"a": [], "b": left}


def test_upkeep_logs_a_failure(caplog):
    upkeep = Upkeep(load_spec({}), Store(create=False), time.time)
    upkeep.nudge()
    upkeep.close()
    assert "Pruning failed" in caplog.text


def test_deleting_a_run_is_audited_and_spares_the_others(store):
    for run in ("gone", "other"):
        add_run(store, run, tenant="acme")
        add_approval(store, f"for-{run}", run)
    retention.delete_run(store, "gone", by="ben")
    assert (kept(store), waiting(store)) == ({"gone": [], "other": [0, 1, 2]}, ["for-other"])
    [record] = store.audit.records(run="gone")
    assert (record["outcome"], record["tenant"], record["by"], store.audit.verify()) == (
        "deleted",
        "acme",
        "ben",
        1,
    )


@pytest.mark.parametrize("state", ["sqlite"], indirect=True)
def test_deleted_content_leaves_the_files_once_no_reader_holds_it(store, state):
    def files_holding(sealed):
        return [
            file.name for file in Path(state).iterdir() if any(one in file.read_bytes() for one in sealed)
        ]

    add_run(store, "gone")
    add_approval(store, "asked", "gone")
    with closing(sqlite3.connect(Path(state, "checkrein.db"))) as reader:
        reader.execute("BEGIN")
        rows = reader.execute("SELECT body FROM run_entries UNION SELECT request FROM approvals").fetchall()
        with pytest.raises(StoreError, match="write-ahead log"):
            retention.delete_run(store, "gone", by="ana")
    assert files_holding([one for (one,) in rows]) == ["checkrein.db-wal"]
    retention.delete_run(store, "gone", by="ana")
    assert files_holding([one for (one,) in rows]) == []
