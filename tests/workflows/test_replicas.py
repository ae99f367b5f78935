"""Two processes run twenty workflows on one PostgreSQL, while it fails in each way."""

import json
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from benchmarks.store.server import PostgresServer
from checkrein import StoreError, UsageError
from checkrein.store.database import DEADLINE_SECONDS
from tests.postgres import cluster, pgbouncer, wait_until
from tests.workflows import replica

EXECUTORS = ("north", "south")


def ledger(round):
    return [tuple(line.split()) for line in Path("ledger").read_text().splitlines() if line.startswith(round)]


def names_held(guard):
    """An executor's lock has a key of seven bytes."""
    query = (
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid < 1 << 24"
        " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    )
    try:
        guard.store.check_writable()
        return guard.store.read(lambda session: session.connection.exec_driver_sql(query).scalar())
    except StoreError:
        return None


@contextmanager
def replicas(url, monkeypatch):
    """Yields a function that takes twenty new workflows through a fault, and checks how they end."""
    monkeypatch.setenv("CHECKREIN_STATE", url)
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))
    Path("ledger").touch()
    guard, workflows, _ = replica.application("watcher")

    def survive(fault):
        round = fault.__name__
        for process in processes:
            print(round, file=process.stdin, flush=True)
        assert [process.stdout.readline() for process in processes] == ["started\n"] * 2
        wait_until(lambda: len(dict(ledger(round))) == 2 * replica.WORKFLOWS)
        fault()
        Path(round).touch()
        wait_until(lambda: names_held(guard) == 3)
        wait_until(lambda: len(guard.approvals.pending()) == 2)
        for request in guard.approvals.pending():
            guard.approvals.approve(request.id, by="ana")
        for executor in EXECUTORS:
            handle = workflows.get(f"{round}-{executor}-1")
            wait_until(lambda: handle.snapshot().awaited_input)  # noqa: B023
            handle.resume("go", "now")
        results = json.loads(processes[0].stdout.readline()) | json.loads(processes[1].stdout.readline())

        assert [paid.pop() for paid in results.values()] == ["manifest.unknown_tool"] * 20
        paid = ledger(round)
        assert sorted((run.partition("/")[0], memo) for run, memo in paid) == sorted(
            (id, memo) for id, memos in results.items() for memo in memos
        )
        assert len(set(paid)) == len(paid)
        records = [each for each in guard.store.audit.records() if (each.get("run") or "").startswith(round)]
        records = [each for each in records if each.get("tool") in ("pay", "pay_more")]
        for field, value in (("verdict", "allow"), ("outcome", "ok")):
            recorded = Counter(each["run"] for each in records if each.get(field) == value)
            assert recorded == Counter(run for run, _ in paid)

    with ExitStack() as stack:
        processes = []
        for executor in EXECUTORS:
            command = [sys.executable, replica.__file__, executor]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        with workflows:
            yield survive
        for executor in EXECUTORS:
            with pytest.raises(UsageError, match="Another live process"):
                replica.application(executor)[1].launch()
        assert guard.store.audit.verify()
        for process in processes:
            process.stdin.close()
        assert [process.wait(30) for process in processes] == [0, 0]


def test_workflows_finish_after_a_pause_a_restart_and_a_failover(monkeypatch):
    with cluster() as servers, replicas(servers.new_database(), monkeypatch) as survive:

        @survive
        def pause():
            with servers.primary.paused():
                time.sleep(DEADLINE_SECONDS + 1)

        @survive
        def restart():
            servers.primary.stop()
            time.sleep(1)
            servers.primary.start()

        @survive
        def failover():
            servers.make_primary_read_only()
            time.sleep(1)
            servers.promote_standby()


def test_workflows_finish_behind_pgbouncer_after_a_crash(monkeypatch):
    with ExitStack() as stack:
        server = PostgresServer(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(server.stop, "immediate")
        pooled = stack.enter_context(pgbouncer(server, size=10))
        survive = stack.enter_context(replicas(pooled(server.new_database()), monkeypatch))

        @survive
        def crash():
            server.stop("immediate")
            server.start()
