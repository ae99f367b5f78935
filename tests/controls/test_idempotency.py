import os
import subprocess
import sys
import threading

import pytest

from checkrein import ApprovalRequired
from checkrein.spec.retention import Retention
from checkrein.store import idempotency
from checkrein.store.pruning import Pruning

ORDER = {"order": "A7", "sum": 20}


def prune(guard, now):
    """How many counters and keys go."""
    guard.close()  # its own pruning is then over
    pruning = Pruning(guard.store, Retention(), lambda: now)
    assert pruning.begin(only_if_due=False)
    pruning.run()
    return pruning.removed["counters_and_keys"]


def test_a_duplicate_is_denied_until_it_expires(load, attempt, clock):
    run = load({"idempotency": True}).run("Pay")
    assert attempt(run, ORDER) == "ran"
    assert attempt(run, {"sum": 20.0, "order": "A7"}) == "idempotency.duplicate"
    assert attempt(run, ORDER | {"sum": 21}) == "ran"
    clock.now += 86400
    assert attempt(run, ORDER) == "ran"


def test_a_replay_returns_the_stored_result_and_uses_no_limit(load, attempt):
    keys = {"idempotency": {"key": ["order"], "scope": "tenant", "duplicate": "replay"}}
    keys["limits"] = {"calls": 1, "per": "tenant"}
    assert attempt(load(keys).run("Pay"), ORDER, lambda **args: {"receipt": 1}) == {"receipt": 1}
    run = load(keys).run("Pay")
    assert attempt(run, ORDER | {"note": "again"}) == {"receipt": 1}
    assert attempt(run, {"sum": 20}) == "idempotency.no_key"


@pytest.mark.parametrize(
    ("scope", "second", "expected"),
    [
        ("run", {}, "ran"),
        ("principal", {}, "idempotency.duplicate"),
        ("principal", {"principal": "bo"}, "ran"),
        ("principal", {"tenant": "globex"}, "ran"),
        ("principal", {"principal": None}, "idempotency.no_principal"),
        ("tenant", {"principal": "bo"}, "idempotency.duplicate"),
        ("tenant", {"tenant": "globex"}, "ran"),
    ],
)
def test_scope(load, attempt, scope, second, expected):
    guard, who = load({"idempotency": {"scope": scope}}), {"tenant": "acme", "principal": "ana"}
    assert attempt(guard.run("Pay", **who), ORDER) == "ran"
    assert attempt(guard.run("Pay", **who | second), ORDER) == expected


def test_a_child_cannot_repeat_its_parent(load, attempt):
    guard = load({"idempotency": True})
    run = guard.run("Pay")
    assert [attempt(run), attempt(guard.run("Pay", parent=run))] == ["ran", "idempotency.duplicate"]


def test_an_error_frees_the_key(load, attempt):
    run = load({"idempotency": True}).run("Pay")
    assert [attempt(run, handler=lambda: 1 / 0), attempt(run)] == ["ZeroDivisionError", "ran"]


def test_a_running_call_is_denied_and_an_abandoned_one_asks(load, attempt, clock):
    guard = load({"idempotency": True})
    run = guard.run("Pay")
    run.begin("pay", ORDER)
    assert attempt(run, ORDER) == "idempotency.running"
    clock.now += 300
    with pytest.raises(ApprovalRequired) as caught:
        run.call("pay", ORDER, lambda **args: "ran")
    guard.approvals.approve(caught.value.approval_id, by="ops")
    assert [attempt(run, ORDER), attempt(run, ORDER)] == ["ran", "idempotency.duplicate"]


def test_a_timeout_stays_uncertain_through_pruning_and_a_failed_repeat(load, attempt, clock):
    guard, done = load({"idempotency": {"scope": "tenant"}, "timeout": 0.2}), threading.Event()
    assert attempt(guard.run("Pay"), handler=done.wait) == "ToolTimeout"
    done.set()
    clock.now += 400 * 86400
    assert prune(guard, clock.now) == 0
    assert attempt(guard.run("Pay")) == "idempotency.uncertain"
    assert (
        attempt(guard.run("Pay", approver=lambda request: True), handler=lambda: 1 / 0) == "ZeroDivisionError"
    )
    assert attempt(guard.run("Pay")) == "idempotency.uncertain"


def test_a_call_whose_process_died_asks_at_once(load, attempt, clock):
    program = """if True:
        import os, checkrein
        pay = {"effect": "spend", "idempotency": {"scope": "tenant"}}
        checkrein.Guard.load({"tools": {"pay": pay}}).run("Pay").call("pay", {}, lambda: os._exit(7))"""
    assert subprocess.run([sys.executable, "-c", program], env=os.environ).returncode == 7
    clock.now = 1e9  # before the dead call's time runs out
    assert attempt(load({"idempotency": {"scope": "tenant"}}).run("Pay")) == "idempotency.uncertain"


def test_erasing_a_run_drops_the_result_and_keeps_the_key(load, attempt):
    guard = load({"idempotency": {"scope": "tenant", "duplicate": "replay"}})
    assert attempt(guard.run("Pay", id="first")) == "ran"
    guard.store.write(lambda session: idempotency.erase_run(session, "first"))
    assert attempt(guard.run("Pay")) == "idempotency.duplicate"


def test_pruning_keeps_the_counts_of_open_stored_runs(load, attempt, clock):
    guard = load({"idempotency": True, "limits": [{"calls": 1}, {"calls": 9, "every": "day"}]})
    assert [attempt(guard.run("Pay", id="kept")), attempt(guard.run("Pay"))] == ["ran", "ran"]
    assert [prune(guard, clock.now + days * 86400) for days in (0, 1, 31, 400)] == [0, 3, 1, 0]
    assert attempt(guard.run("Pay", id="kept")) == "limit.calls"


def test_high_assurance_keys_risky_side_effects(load, attempt):
    tools = {
        "drop": {"effect": "destroy"},
        "wire": {"risk": "high"},
        "peek": {"effect": "read", "risk": "high"},
    }
    guard = load(tools=tools, profile="high_assurance", require={"digests": False})
    run = guard.run("Go", approver=lambda request: True)
    second = {tool: [attempt(run, tool=tool) for _ in range(2)][1] for tool in ("pay", *tools)}
    assert second == {"pay": "ran", "peek": "ran"} | dict.fromkeys(("drop", "wire"), "idempotency.duplicate")
