import secrets
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from checkrein import Denied, Guard, StoreError, current_run
from checkrein.controls.switches import REFRESH_SECONDS
from checkrein.spec.retention import DAY
from checkrein.store import database
from checkrein.testing import ScriptedModel, call
from checkrein.workflows import Workflows, engine
from tests.postgres import wait_until


@pytest.fixture
def server(postgres, monkeypatch):
    monkeypatch.setenv("CHECKREIN_STATE", postgres.new_database())
    monkeypatch.setenv("CHECKREIN_MASTER_KEY", secrets.token_hex(32))
    return postgres


class Payer:
    """A workflow that pays once. It calls `before` first, and `during` inside the handler."""

    def __init__(self, before=lambda: None, during=lambda: None):
        self.guard = Guard.load({"workflows": {"poll_seconds": 0.02}})
        self.workflows, self.paid = Workflows(self.guard), []

        @self.guard.tool(effect="write", targets={}, idempotency={})
        def pay() -> str:
            self.paid.append(1)
            during()
            return "receipt"

        @self.workflows.step
        def settle() -> str:
            before()
            return pay()

        self.flow = self.workflows.workflow(lambda _: settle(), name="flow", trusted_input=True)

    def records(self):
        found = self.guard.store.audit.records(run="w")
        return [each.get("verdict") or each["outcome"] for each in found]


def shorten_deadlines(monkeypatch):
    for module in (database, engine):
        monkeypatch.setattr(module, "DEADLINE_SECONDS", 0.5)


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_commit_whose_answer_is_lost_takes_effect_once(server, monkeypatch, when):
    def configure(standbys):
        server.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{standbys}'")
        server.execute("SELECT pg_reload_conf()")
        time.sleep(0.3)

    def withhold_answers():
        configure("absent")
        shorten_deadlines(monkeypatch)

    payer = Payer(**{when: withhold_answers})
    with payer.workflows:
        try:
            handle = payer.flow.start(None, id="w")
            wait_until(lambda: database.DEADLINE_SECONDS < 1)
            wait_until(lambda: server.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
            time.sleep(1)
        finally:
            monkeypatch.setattr(database, "DEADLINE_SECONDS", 5.0)
            configure("")
        assert handle.result(30) == "receipt"
    assert (payer.paid, payer.records()) == ([1], ["allow", "ok"])


def test_in_an_outage_the_application_is_answered_and_can_close(server, monkeypatch):
    inside, go = threading.Event(), threading.Event()
    payer = Payer(before=lambda: (inside.set(), go.wait(30)))
    threads = set(threading.enumerate())
    payer.workflows.launch()
    try:
        handle = payer.flow.start(None, id="w")
        assert inside.wait(30)
        with monkeypatch.context() as patch, server.paused():
            shorten_deadlines(patch)
            go.set()
            with pytest.raises(StoreError, match="does not answer"):
                handle.snapshot()
            with pytest.raises(TimeoutError):
                handle.result(0)
            began = time.monotonic()
            payer.workflows.close()
            # An exit waits for these.
            wait_until(lambda: all(thread.daemon for thread in set(threading.enumerate()) - threads))
            assert time.monotonic() - began < 20
    finally:
        payer.workflows.close()
    assert payer.paid == []
    with payer.workflows:
        assert handle.result(30) == "receipt"
    assert (payer.paid, payer.records()) == ([1], ["allow", "ok"])


def test_a_kill_switch_set_while_admission_waits_is_final():
    inside, go = threading.Event(), threading.Event()
    payer, operator = Payer(before=lambda: (inside.set(), go.wait(30))), Guard.load({})

    def stop_slowly(_):
        go.set()
        time.sleep(database.LOCK_WAIT_SECONDS + 0.5)
        operator.switches.stop(tool="pay", by="ana")

    with payer.workflows:
        handle = payer.flow.start(None, id="w")
        assert inside.wait(30)
        operator.store.write(stop_slowly)
        with pytest.raises(Denied, match="operator has stopped"):
            handle.result(30)
    assert (payer.paid, payer.records()) == ([], ["deny"])


def test_a_kill_switch_set_while_an_admitted_call_waits_is_final():
    inside, go = threading.Event(), threading.Event()
    payer = Payer(before=lambda: (inside.set(), go.wait(30)))
    with payer.workflows:
        handle = payer.flow.start(None, id="w")
        assert inside.wait(30)
        with closing(sqlite3.connect(payer.guard.store.backend.folder / "workflows.db")) as blocker:
            blocker.execute("BEGIN IMMEDIATE")
            go.set()
            wait_until(payer.records)
            Guard.load({}).switches.stop(tool="pay", by="ana")
            time.sleep(REFRESH_SECONDS)
        with pytest.raises(Denied, match="operator has stopped"):
            handle.result(30)
    assert (payer.paid, payer.records()) == ([], ["allow", "cancelled", "deny"])


def test_a_chat_whose_workflow_was_taken_over_pays_nothing(state):
    guard = Guard.load({"workflows": {"poll_seconds": 0.02}})
    workflows, paid, inside, release = Workflows(guard), [], [], threading.Event()

    @guard.tool(effect="read", trusted=True, private=False)
    def look() -> str:
        if len(inside) == 1:
            release.wait(30)
        return "Due."

    @guard.tool(effect="write", targets={})
    def pay() -> None:
        paid.append(1)

    @workflows.step
    def talk() -> str:
        model = ScriptedModel(call("look"), call("pay"), "Paid.")
        inside.append(threading.current_thread())
        return current_run().chat(model, model="gpt-4o", messages="Pay it.", tools=[look, pay]).text

    @workflows.workflow(trusted_input=True)
    def flow(_: None) -> str:
        said = talk()
        release.set()
        inside[0].join(30)
        return said

    with workflows:
        handle = flow.start(None, id="w")
        wait_until(lambda: any(each.get("tool") == "look" for each in guard.store.audit.records()))
    with workflows:
        assert handle.result(30) == "Paid."
    assert paid == [1]


def test_a_process_whose_clock_is_ahead_purges_nothing_early(server, monkeypatch):
    payer, real = Payer(), time.time
    with payer.workflows:
        handle = payer.flow.start(None, id="w")
        assert handle.result(30) == "receipt"
    monkeypatch.setattr(time, "time", lambda: real() + 40 * DAY)
    with payer.workflows:
        payer.workflows._engine.sweep()
        assert handle.result(30) == "receipt"
