"""Two server processes on one PostgreSQL, under load, while the database or one of them fails."""

import json
import secrets
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

import pytest

from checkrein.store import Store
from tests.postgres import cluster, pgbouncer, wait_until
from tests.server.test_ops_processes import Replica

ANSWER_SECONDS = 10
CLIENTS = 4
SEATS = 3
SHOWS = 200
SPEC = {
    "version": 1,
    "tools": {
        "pay": {"effect": "spend", "targets": {}, "idempotency": {"scope": "tenant"}},
        "refund": {"effect": "spend", "targets": {}, "approval": "always"},
        # Each show has a cap that all clients share, so that one is being reached at every moment.
        **{
            f"book_{show}": {"effect": "read", "limits": [{"calls": SEATS, "per": "all"}]}
            for show in range(SHOWS)
        },
    },
}


class Unavailable(Exception):
    pass


class Shop:
    """Clients that race each other through both replicas, and what they were told."""

    def __init__(self, stack):
        self.replicas = [one.started() for one in [Replica(stack), Replica(stack)]]
        [token] = filter(None, (one.token for one in self.replicas))
        self.clients = [one.client(token) for one in self.replicas]
        self.sides = [0, 1]
        self.rounds, self.slowest = 0, [0.0, 0.0]
        self.turned_away = Counter()
        self.effects, self.finished, self.approved = [], [], []
        self._orders, self._bookings, self._stop = count(), count(), threading.Event()

    def request(self, side, path, body=None, method="POST"):
        began = time.monotonic()
        reply = self.clients[side].request(method, f"/v1/{path}", json=body)
        self.slowest[side] = max(self.slowest[side], time.monotonic() - began)
        self.turned_away[side] += reply.status_code == 503 or "store.unavailable" in reply.text
        return reply

    def readiness(self):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda side: self.request(side, "ready", method="GET").status_code, (0, 1)))

    def post(self, side, path, body=None):
        reply = self.request(self.sides[side % len(self.sides)], path, body)
        if reply.status_code == 503:
            raise Unavailable
        return reply.raise_for_status().json()

    def call(self, side, run, tool, args):
        """One replica admits the call, and the other finishes it."""
        reply = self.post(side, f"runs/{run}/calls", {"tool": tool, "args": args})
        if reply["status"] == "admitted":
            self.effects.append((run, reply["event"], tool, json.dumps(args)))
            ending = self.post(side + 1, f"runs/{run}/calls/{reply['permit']}/finish", {"result": "done"})
            if ending["status"] == "released":
                self.finished.append((run, ending["event"]))
        return reply

    def round(self, side):
        run = self.post(side, "runs", {"prompt": "Settle the order."})["id"]
        self.call(side, run, "pay", {"order": (order := next(self._orders) // 2)})
        self.call(side + 1, run, "pay", {"order": order // 2})  # an old one, which may be from before a fault
        for turn in range(2):
            self.call(side + turn, run, f"book_{next(self._bookings) // (2 * SEATS) % SHOWS}", {})
        refund = (run, "refund", {"run": run})
        if approval := self.call(side, *refund).get("approval"):
            self.post(side + 1, f"approvals/{approval}/approve")
            self.approved.append(approval)
            with ThreadPoolExecutor(2) as racers:
                list(racers.map(lambda racer: self.call(racer, *refund), (0, 1)))
            self.rounds += 1

    def keep_going(self, side):
        while not self._stop.is_set():
            try:
                self.round(side)
            except Unavailable:
                time.sleep(0.1)

    @contextmanager
    def busy(self):
        with ThreadPoolExecutor(CLIENTS) as pool:
            self._workers = [pool.submit(self.keep_going, side) for side in range(CLIENTS)]
            try:
                self.make_progress()
                yield
                wait_until(lambda: self.readiness() == [200, 200])
                self.make_progress()
            finally:
                self._stop.set()
        for worker in self._workers:
            worker.result()

    def make_progress(self):
        goal = self.rounds + CLIENTS
        wait_until(lambda: self.rounds >= goal or any(one.done() for one in self._workers))

    def assert_sound(self):
        assert max(self.slowest[side] for side in self.sides) < ANSWER_SECONDS
        made = Counter((tool, args) for _, _, tool, args in self.effects)
        assert {times for (tool, _), times in made.items() if tool in ("pay", "refund")} == {1}
        assert max(times for (tool, _), times in made.items() if tool.startswith("book")) == SEATS

        with closing(Store()) as store:
            records = list(store.audit.records())
            assert store.audit.verify() >= len(records)
        allowed = [one for one in records if one.get("verdict") == "allow"]
        recorded = Counter((one["run"], one["call"], one["tool"]) for one in allowed)
        assert {recorded[effect[:3]] for effect in self.effects} == {1}
        assert set(self.approved) <= {one["approval"] for one in records if one["type"] == "approval"}
        assert set(Counter(one["approval"] for one in allowed if "approval" in one).values()) == {1}

        told = {(run, event, "call") for run, event, *_ in self.effects}
        told |= {(run, event, "result") for run, event in self.finished}
        kept = {
            (run, event["id"], event["type"])
            for run in {run for run, *_ in told}
            for event in self.request(0, f"runs/{run}/events", method="GET").raise_for_status().json()
        }
        assert told <= kept


@pytest.fixture
def open_shop(monkeypatch):
    Path("checkrein.yaml").write_text(json.dumps(SPEC))
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))

    @contextmanager
    def open_at(url):
        monkeypatch.setenv("CHECKREIN_STATE", url)
        with ExitStack() as stack:
            shop = Shop(stack)
            for replica in shop.replicas:  # a full pipe would stop it
                threading.Thread(target=replica.process.stderr.buffer.raw.readall, daemon=True).start()
            with shop.busy():
                yield shop
            shop.assert_sound()

    return open_at


def test_a_restart_a_pause_and_a_crash_with_failover(open_shop):
    with cluster() as servers, open_shop(servers.new_database()) as shop:
        servers.primary.stop()
        assert shop.readiness() == [503, 503]
        servers.primary.start()
        shop.make_progress()

        # Several times as many requests as a replica has threads.
        with servers.primary.paused(), ThreadPoolExecutor(100) as crowd:
            replies = crowd.map(lambda _: shop.request(0, "runs", {}), range(90))
            assert shop.readiness() == [503, 503]
            assert {reply.status_code for reply in replies} == {503}
        shop.make_progress()

        servers.crash_primary()
        assert shop.readiness() == [503, 503]
        servers.promote_standby()


def test_a_failover_that_leaves_the_old_primary_read_only(open_shop):
    with cluster() as servers, open_shop(servers.new_database()) as shop:
        servers.make_primary_read_only()
        assert shop.readiness() == [503, 503]
        servers.promote_standby()


def test_a_frozen_replica_does_not_stop_the_other(open_shop, postgres):
    def holds_a_lock_for(seconds):
        return postgres.execute(
            "SELECT 1 FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory' AND granted "
            f"AND wait_event = 'ClientRead' AND state_change < now() - interval '{seconds} s'"
        )

    def freezes_with_a_lock():
        frozen.send_signal(signal.SIGSTOP)
        for seconds in (0.02, 0.5):
            time.sleep(seconds)
            if not holds_a_lock_for(seconds):
                frozen.send_signal(signal.SIGCONT)
                return False
        return True

    with open_shop(postgres.new_database()) as shop:
        frozen, before = shop.replicas[0].process, shop.turned_away[1]
        try:
            wait_until(freezes_with_a_lock)
            shop.sides = [1]
            shop.round(1)
            assert shop.request(1, "audit/chain", method="GET").json()["intact"]
            wait_until(lambda: not holds_a_lock_for(0.5), ANSWER_SECONDS)
            shop.round(1)
            assert shop.turned_away[1] == before
        finally:
            frozen.send_signal(signal.SIGCONT)


def test_replicas_start_on_an_empty_database_and_race_through_pgbouncer(open_shop, postgres):
    with pgbouncer(postgres) as pooled, open_shop(pooled(postgres.new_database())) as shop:
        postgres.stop()
        postgres.start()
        shop.make_progress()
