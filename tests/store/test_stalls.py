"""PostgreSQL, the way to it or another replica stalls, in ways that no connection error reports."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from benchmarks.store.server import free_port
from checkrein import Denied, Guard, StoreError
from checkrein.store import Store, audit, audit_table, counters, database
from checkrein.store.tokens import Tokens
from tests.postgres import cluster, pgbouncer, wait_until
from tests.store.test_writers import TOOLS, query

FREEZES_WHILE_CHAINING = """
import os, signal, psycopg
from checkrein.store import Store

def freeze(pipeline, *_):
    os.kill(os.getpid(), signal.SIGSTOP)

psycopg.Pipeline.__exit__ = freeze
store = Store()
store.write(lambda session: [store.audit.append({"number": number}) for number in range(300)])
"""


@pytest.fixture(autouse=True)
def _key(_isolated, monkeypatch):
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))


@pytest.fixture
def state(postgres, monkeypatch):
    monkeypatch.setenv("CHECKREIN_STATE", postgres.new_database())


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_process_that_freezes_while_it_sends_a_batch_loses_the_chain(store):
    with subprocess.Popen([sys.executable, "-c", FREEZES_WHILE_CHAINING]) as frozen:
        try:
            assert os.WSTOPSIG(os.waitpid(frozen.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
            store.audit.append({})
            assert store.audit.verify() == 301
        finally:
            frozen.kill()


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_replica_that_freezes_while_it_receives_rows_loses_its_locks(
    state, postgres, monkeypatch, is_pooled
):
    def stall(session):
        connection = session.connection.connection.driver_connection
        connection.pgconn.send_query(b"SELECT repeat('x', 1000) FROM generate_series(1, 100000)")
        assert other.submit(store.write, lambda session: "ran", lock="shared").result() == "ran"
        raise ZeroDivisionError

    with ExitStack() as stack:
        if is_pooled:
            pooled = stack.enter_context(pgbouncer(postgres))
            monkeypatch.setenv("CHECKREIN_STATE", pooled(os.environ["CHECKREIN_STATE"]))
        store, frozen = (stack.enter_context(closing(Store())) for _ in range(2))
        with ThreadPoolExecutor(1) as other, pytest.raises(ZeroDivisionError):
            frozen.write(stall, lock="shared")


def test_a_locked_chain_takes_one_connection_and_stops_no_writer(store, monkeypatch):
    monkeypatch.setattr(audit, "CHAIN_SECONDS", 0.001)
    store.check_writable()
    with psycopg.connect(os.environ["CHECKREIN_STATE"]) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [audit_table.LOCK])
        for _ in range(20):
            store.audit.append({})
            time.sleep(0.02)
        assert query("SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0] <= 1
    wait_until(lambda: query("SELECT count(*) FROM audit") == [(20,)])


def test_a_name_that_does_not_resolve_is_given_up_on(postgres, monkeypatch):
    answered, resolve = threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(database, "DEADLINE_SECONDS", 0.2)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: answered.wait(10) and resolve(*a, **k))
    try:
        with pytest.raises(StoreError, match="does not answer"):
            Store(postgres.url().replace("127.0.0.1", "localhost")).check_writable()
    finally:
        answered.set()


def test_connecting_ends_at_the_deadline_whatever_the_url_says(silent_port, monkeypatch):
    monkeypatch.setattr(database, "DEADLINE_SECONDS", 0.2)
    with pytest.raises(StoreError, match="does not answer"):
        Store(f"postgresql://127.0.0.1:{silent_port}/store?connect_timeout=10").check_writable()


def test_a_silent_host_is_not_waited_for_again_though_the_last_host_answers(silent_port, monkeypatch):
    monkeypatch.setattr(database, "REST_SECONDS", 60)
    store = Store(f"postgresql://127.0.0.1:{silent_port},127.0.0.1:{free_port()}/store")
    monkeypatch.setattr(store.backend, "connect", lambda **_: pytest.fail("It connected again."))
    with pytest.raises(StoreError, match="does not answer"):
        store.check_writable()


def test_a_call_that_found_every_connection_busy_does_not_wait_again(store, monkeypatch):
    monkeypatch.setattr(database, "DEADLINE_SECONDS", 0.05)
    monkeypatch.setattr(database, "REST_SECONDS", 60)
    turns = store._database._turns
    for _ in range(store.backend.connections):
        turns.get()
    try:
        with pytest.raises(StoreError, match="stay busy"):
            store.check_writable()
        monkeypatch.setattr(database, "DEADLINE_SECONDS", 20)
        began = time.monotonic()
        with pytest.raises(StoreError, match="stay busy"):
            store.check_writable()
        assert time.monotonic() - began < 10
    finally:
        for _ in range(store.backend.connections):
            turns.put(None)


def test_nothing_is_read_from_a_former_primary():
    with cluster() as servers, closing(Store(url := servers.new_database())) as store:
        text, token = Tokens(store).create("agent")
        store.close()
        assert Tokens(store).verify(text)
        servers.make_primary_read_only()
        servers.promote_standby()
        with closing(Store(url)) as other:
            Tokens(other).revoke(token.id)
        assert Tokens(store).verify(text) is None


def test_commits_that_wait_for_a_standby_mean_unready_and_each_record_is_kept_once(monkeypatch):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('SyncRep', 'advisory')"
    monkeypatch.setattr(database, "REST_SECONDS", 0)
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 60)
    with cluster() as servers, ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        url = servers.new_database()
        store, probe = (stack.enter_context(closing(Store(url))) for _ in range(2))
        store.check_writable()
        probe.check_writable()
        servers.standby.stop()
        monkeypatch.setattr(database, "DEADLINE_SECONDS", 0.3)
        with pytest.raises(StoreError, match="does not answer"):
            probe.check_writable()
        store.audit.append_eventually({"call": 1})

        monkeypatch.setattr(database, "DEADLINE_SECONDS", 60)
        second = pool.submit(store.audit.append, {"call": 2})
        wait_until(lambda: servers.primary.execute(waiting) == [(3,)])
        servers.standby.start()
        second.result()
        assert [record["call"] for record in store.audit.records()] == [1, 2]


def test_slow_imports_do_not_use_up_the_deadline(state, python):
    python("""
        import sys, time
        from checkrein.store import database

        def slowly(event, arguments):
            if event == "import" and arguments[0] == "checkrein.store.migrations":
                time.sleep(database.DEADLINE_SECONDS)

        database.DEADLINE_SECONDS = 1.5
        sys.addaudithook(slowly)
        store.read(lambda session: session.connection.exec_driver_sql("SELECT pg_sleep(0.2)"))
    """)


def test_a_transaction_that_starts_again_still_sees_that_its_run_has_ended(state, monkeypatch):
    faults, lock = [psycopg.errors.LockNotAvailable()], counters.lock

    def time_out_once(*arguments):
        if faults:
            raise faults.pop()
        lock(*arguments)

    spec = {"version": 1, "tools": TOOLS, "retention": {"keep_content": True}}
    with closing(Guard.load(spec)) as guard, closing(Guard.load(spec)) as other:
        run = guard.run("Look.", id="shared")
        end, commit = other.run(id="shared").close, run._context.commit
        monkeypatch.setattr(run._context, "commit", lambda work: end() or commit(work))
        monkeypatch.setattr(counters, "lock", time_out_once)
        with pytest.raises(Denied, match="ended"):
            run.call("own", {}, lambda: "ran")
        assert not faults


def test_a_log_filter_that_uses_the_store_does_not_stall_connecting(store, caplog):
    refusals = []

    def use_store(record):
        with pytest.raises(StoreError) as refusal:
            store.check_writable()
        refusals.append(str(refusal.value))

    store.close()
    caplog.set_level("DEBUG", "psycopg")
    caplog.handler.addFilter(use_store)
    try:
        store.check_writable()
    finally:
        caplog.handler.removeFilter(use_store)
    assert refusals
    assert all("still being opened" in refusal for refusal in refusals)
