"""On PostgreSQL, writers wait for each other only where they share a run, a limit or a key."""

import os
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from checkrein import Denied, Guard, StoreError
from checkrein.store import BrokenChain, Store, audit, database
from checkrein.store import postgres as backend

TOOLS = {
    "look": {"effect": "read"},
    "own": {"effect": "read", "limits": [{"calls": 9, "per": "run"}]},
    "capped": {"effect": "read", "limits": [{"calls": 1, "per": "all"}]},
    "pay": {"effect": "spend", "targets": {}, "idempotency": {"scope": "tenant"}},
}


@pytest.fixture
def state(postgres, monkeypatch):
    monkeypatch.setenv("CHECKREIN_STATE", postgres.new_database())
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))


@pytest.fixture
def guard(state):
    with closing(Guard.load({"version": 1, "tools": TOOLS})) as guard:
        yield guard


@pytest.fixture
def unchained(monkeypatch):
    monkeypatch.setattr(audit, "CHAIN_SECONDS", 3600)


def query(statement, *values):
    with psycopg.connect(os.environ["CHECKREIN_STATE"], autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else None


def attempt(guard, id, tool, order=1):
    try:
        return guard.run("Pay.", id=id).call(tool, {"order": order}, lambda order: "ran")
    except Denied as denial:
        return denial.decision.objections[0].code
    except StoreError:
        return "store.unavailable"


@contextmanager
def frozen(id, tool):
    """Another replica stops just before it commits the admission of a call."""
    stopped, go_on = threading.Event(), threading.Event()
    with closing(Guard.load({"version": 1, "tools": TOOLS})) as other, ThreadPoolExecutor(1) as pool:
        run, commit = other.run("Pay.", id=id), other.store.backend.commit
        other.store.audit.close()

        def stall(cursor):
            if threading.current_thread() is caller:  # pruning commits too, on a thread of its own
                stopped.set()
                go_on.wait(60)
            commit(cursor)

        caller = pool.submit(threading.current_thread).result()
        other.store.backend.commit = stall
        call = pool.submit(run.call, tool, {"order": 1}, lambda order: "ran")
        assert stopped.wait(60)
        try:
            yield call
        finally:
            go_on.set()


@pytest.mark.parametrize(
    ("theirs", "ours", "waits"),
    [
        (("a", "look"), ("b", "look"), False),
        (("a", "own"), ("b", "own"), False),
        (("a", "pay"), ("b", "pay", 2), False),
        (("a", "capped"), (None, "look"), False),
        (("a", "look"), ("a", "look"), True),
        (("a", "capped"), ("b", "capped"), True),
        (("a", "pay"), ("b", "pay"), True),
    ],
)
def test_only_what_is_shared_is_waited_for(guard, monkeypatch, theirs, ours, waits):
    monkeypatch.setattr(backend, "_BEGIN_SHORT", backend._BEGIN_LONG)  # so the frozen one keeps its locks
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.01)
    with frozen(*theirs) as call:
        assert attempt(guard, *ours) == ("store.unavailable" if waits else "ran")
    assert call.result() == "ran"
    assert guard.store.audit.verify()


@pytest.mark.parametrize("tool", ["capped", "pay"])
def test_a_frozen_replica_loses_its_locks_and_its_call(guard, tool):
    with frozen("a", tool) as call:
        assert attempt(guard, "b", tool) == "ran"
    assert isinstance(call.exception(), Denied)


def test_threads_keep_one_chain_and_each_its_own_order(store):
    def write(thread):
        for number in range(40):
            store.audit.append({"thread": thread, "number": number})

    with ThreadPoolExecutor(24) as pool:
        list(pool.map(write, range(24)))
    assert store.audit.verify() == 24 * 40
    records = list(store.audit.records())
    for thread in range(24):
        assert [one["number"] for one in records if one["thread"] == thread] == list(range(40))


def test_a_process_chains_its_records_before_it_exits(state, python):
    python("store.audit.append({})")
    assert query("SELECT (SELECT count(*) FROM audit), count(*) FROM audit_queue") == [(1, 0)]


def test_a_checkpoint_covers_what_another_process_left_queued(store, unchained):
    store.audit.append({})
    assert query("SELECT count(*) FROM audit") == [(0,)]
    with closing(Store()) as other:
        assert other.audit.read_checkpoint(other.audit.checkpoint()).seq == 1


@pytest.mark.parametrize(
    "change",
    [
        """UPDATE audit_queue SET body = '{"verdict":"allow"}' WHERE id = 2""",
        "UPDATE audit_queue SET body = audit.body, mac = audit.mac FROM audit WHERE id = 2",
    ],
)
def test_a_queued_record_that_was_changed_breaks_the_chain(store, unchained, change):
    store.audit.append({"verdict": "ask"})
    store.audit.chain_queued()
    store.audit.append({"verdict": "deny"})
    query(change)
    store.audit.append({})
    with pytest.raises(BrokenChain) as broken:
        store.audit.verify()
    assert broken.value.seq == 2


@pytest.mark.parametrize("is_chained", [False, True])
def test_a_record_whose_commit_was_not_confirmed_is_kept_once(store, unchained, monkeypatch, is_chained):
    commit = store.backend.commit

    def unconfirmed(cursor):
        commit(cursor)
        raise psycopg.OperationalError("the connection was lost")

    store.audit.append({"call": 1})
    with monkeypatch.context() as patch:
        patch.setattr(store.backend, "commit", unconfirmed)
        store.audit.append_eventually({"call": 2})
    if is_chained:
        store.audit.chain_queued()
    store.audit.append({"call": 3})
    assert [record["call"] for record in store.audit.records()] == [1, 2, 3]


def test_written_records_know_their_numbers(store, unchained):
    store.audit.append({})
    with audit.watching(written := []):
        store.audit.append({"call": 1})
        with pytest.raises(ZeroDivisionError):
            store.write(lambda session: store.audit.append({"call": 2}) or 1 / 0)
        store.audit.append({"call": 3})
    assert [one.number() for one in written] == [2, 3]


def test_a_paused_server_is_given_up_on(guard, postgres, monkeypatch):
    assert attempt(guard, "a", "look") == "ran"
    guard.store.audit.close()
    with monkeypatch.context() as patch, postgres.paused():
        patch.setattr(database, "DEADLINE_SECONDS", 0.3)
        with pytest.raises(StoreError, match="does not answer"):
            guard.store.check_writable()
        assert attempt(guard, None, "look") == "store.unavailable"
    monkeypatch.setattr(database, "REST_SECONDS", 0)
    assert attempt(guard, "a", "look") == "ran"


def test_a_server_that_has_become_read_only_is_not_ready(store):
    store.check_writable()
    store.close()
    name = os.environ["CHECKREIN_STATE"].rpartition("/")[2]
    query(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    with pytest.raises(StoreError, match="read-only"):
        store.check_writable()
    query(f"SET default_transaction_read_only = off; COMMIT; ALTER DATABASE {name} RESET ALL")
    store.check_writable()
