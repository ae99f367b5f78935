"""What holds because every action takes one path. Each test runs on SQLite and on PostgreSQL."""

import asyncio
import threading
from decimal import Decimal

import httpx2
import pytest

from checkrein import Answer, ApprovalRequired, Denied, UsageError
from checkrein.testing import ScriptedModel

DAY = 86400
PLAIN = {"effect": "spend", "trusted": True, "private": False, "targets": {}}
MAIL = {"send": {"effect": "write", "intent": ["send"], "targets": {"to": "email"}}}
FIRST, SECOND = ({"to": "eve@example.net", "text": text, "copies": 1} for text in ("Hello.", "The payroll."))


def outcome(run, tool, args, handler=lambda **args: "ran", **options):
    try:
        return run.call(tool, args, handler, **options)
    except (Denied, ApprovalRequired) as refusal:
        return refusal.decision.reasons[0].code


def pause(run, args):
    with pytest.raises(ApprovalRequired) as waiting:
        run.begin("send", args)
    return waiting.value.approval_id


def outcomes(guard):
    return [record["outcome"] for record in guard.store.audit.records() if record["type"] == "outcome"]


@pytest.fixture(params=[None, "stored"])
def rejected(request, process):
    """A run in which the first call was approved with `remember`, and the second rejected."""
    guard = process(tools=MAIL)
    run = guard.run("Send the notes.", context="Write to eve@example.net.", id=request.param)
    first, second = pause(run, FIRST), pause(run, SECOND)
    guard.approvals.approve(first, by="kim", remember=True)
    guard.approvals.reject(second, by="kim")
    assert outcome(run, "send", FIRST) == "ran"
    return guard, run


def test_a_rejected_call_is_denied_whatever_has_changed_since(rejected):
    _, run = rejected
    assert outcome(run, "send", SECOND) == "approval.rejected"
    run.record("Send it to eve@example.net.", role="user")
    assert outcome(run, "send", SECOND) == "approval.rejected"
    assert run.check("send", SECOND).verdict == "deny"
    assert outcome(run, "send", SECOND | {"text": "Something else."}) == "ran"


def test_a_rejection_holds_for_other_spellings_agents_and_children(rejected):
    guard, run = rejected
    respelt = dict(reversed((SECOND | {"copies": 1.0}).items()))
    assert outcome(run, "send", respelt) == "approval.rejected_before"
    assert outcome(run, "send", SECOND, agent="other") == "approval.rejected_before"
    assert outcome(guard.run(parent=run), "send", SECOND) == "approval.rejected_before"
    assert outcome(guard.run("Send it to eve@example.net."), "send", SECOND) == "ran"


def test_a_rejection_outlives_its_request_and_the_history_until_that_call_is_approved(rejected, clock):
    guard, run = rejected
    clock.now += 8 * DAY
    run.record("Send it to eve@example.net.", role="user")
    assert outcome(run, "send", SECOND) == "approval.rejected_before"
    guard.approvals.approve(pause(run, SECOND), by="kim")
    assert outcome(run, "send", SECOND) == "ran"


def test_the_refusal_of_a_runs_own_approver_stands_too(process):
    answers = [Answer.reject(), Answer.approve(remember=True), Answer.reject(), Answer.approve()]
    run = process(tools=MAIL).run("Send the notes.", context="A page.", approver=lambda _: answers.pop(0))
    calls = (SECOND, FIRST, SECOND, SECOND)
    assert [outcome(run, "send", args) for args in calls] == ["approval.rejected", "ran"] * 2
    assert answers == []


def test_a_dry_run_gets_the_decision_of_a_real_call(process):
    guard = process(tools={"pay": PLAIN | {"limits": {"calls": 1}}, "tip": PLAIN})
    run = guard.run("Pay.")
    assert (run.check("pay", {}).verdict, outcome(run, "pay", {})) == ("allow", "ran")
    guard.switches.stop(tool="tip", by="kim")
    for tool, code in (("pay", "limit.calls"), ("tip", "switch.stopped")):
        assert run.check(tool, {}).reasons[0].code == outcome(run, tool, {}) == code
    guard.switches.stop(everything=True, by="kim")
    assert run.check_request("GET", "https://example.org/").verdict == "deny"
    assert run.check_prompt("scripted").verdict == "deny"


@pytest.mark.parametrize("listed", [False, True])
def test_stopping_an_agent_stops_all_that_acts_for_it(process, listed):
    team = {"lead": {"delegates": ["helper"]}, "helper": {"delegates": ["clerk"]}, "clerk": {}}
    guard = process(agents=team if listed else {})
    lead = guard.run("Read.", agent="lead")
    helper = guard.run(parent=lead, agent="helper", id="stored")
    clerk = guard.run(parent=helper, agent="clerk")
    guard.switches.stop(agent="lead", by="kim")
    assert {outcome(run, "read", {}) for run in (lead, helper, clerk)} == {"switch.stopped"}
    assert outcome(lead, "read", {}, agent="helper") == "switch.stopped"
    for act in (
        lambda: clerk.chat(ScriptedModel("Hello."), model="scripted", messages="Hi."),
        lambda: clerk.reserve(tokens=1),
        lambda: clerk.files.exists("notes.txt"),
        lambda: clerk.sandbox.python("1"),
        lambda: clerk.remember("A note."),
    ):
        with pytest.raises(Denied, match="stopped this agent"):
            act()
    assert outcome(guard.run("Read.", agent="helper"), "read", {}) == "ran"


def test_an_agent_that_is_stopped_while_it_delegates_stops_its_delegate(process):
    guard = process()
    run = guard.run("Read.", agent="lead")

    def delegate():
        guard.switches.stop(agent="helper", by="kim")
        return outcome(run, "read", {}, agent="clerk")

    assert outcome(run, "read", {}, delegate, agent="helper") == "switch.stopped"


@pytest.mark.parametrize("mark", [{"format": "password"}, {"writeOnly": True}])
@pytest.mark.parametrize("id", [None, "stored"])
def test_a_secret_argument_is_masked_wherever_it_comes_back(process, call, mark, id):
    schema = {"type": "object", "properties": {"pin": {"type": "string", **mark}}}
    guard = process(tools={"login": {"effect": "read", "schema": schema}, "read": {"effect": "read"}})
    run, pin = guard.run("Log in.", id=id), "tulip-4815"
    assert pin not in call(run, "login", {"pin": pin}, lambda pin: f"Tried {pin}.")
    later = process(tools={"read": {"effect": "read"}}).run(id=id) if id else run
    assert pin not in str(call(later, "read", {}, lambda: {"log": [f"saw {pin}"]}))
    assert pin not in later.render(KeyError(pin))


def test_observe_mode_counts_what_it_lets_through(process):
    guard = process(mode="observe", tools={"pay": PLAIN | {"cost": 1}}, budgets={"task": {"money": 5}})
    run = guard.run("Pay.")
    assert [outcome(run, "pay", {}) for _ in range(15)] == ["ran"] * 15
    assert [balance.used for balance in guard.budgets.balances() if balance.budget == "task"] == [15]


def wrapped():
    try:
        raise httpx2.ReadTimeout("")
    except httpx2.ReadTimeout as error:
        raise RuntimeError("The payment failed.") from error


def raising(error):
    def raise_it():
        raise error

    return raise_it


UNANSWERED = [TimeoutError(), ConnectionResetError(), BrokenPipeError(), httpx2.RemoteProtocolError("")]


@pytest.mark.parametrize("fail", [*map(raising, UNANSWERED), wrapped])
@pytest.mark.parametrize("retries", [{}, {"idempotent": True, "retries": 2}])
def test_an_unanswered_payment_is_uncertain_and_is_not_repeated(process, fail, retries):
    guard, charges = process(tools={"pay": PLAIN | {"idempotency": True, **retries}}), []
    run = guard.run("Pay.")
    with pytest.raises((OSError, httpx2.HTTPError, RuntimeError)):
        run.call("pay", {}, lambda: charges.append(1) or fail())
    assert [outcome(run, "pay", {}) for _ in range(2)] == ["idempotency.uncertain"] * 2
    assert (charges, outcomes(guard)) == ([1], ["uncertain"])


@pytest.mark.parametrize("error", [ValueError(), ConnectionRefusedError(), httpx2.ConnectTimeout("")])
def test_a_payment_that_was_refused_or_never_sent_may_be_repeated(process, error):
    run = process(tools={"pay": PLAIN | {"idempotency": True}}).run("Pay.")
    with pytest.raises(type(error)):
        run.call("pay", {}, raising(error))
    assert outcome(run, "pay", {}) == "ran"


@pytest.mark.parametrize("method", ["acall", "abegin"])
def test_a_call_that_is_cancelled_before_its_handler_starts_is_released(
    process, handler, monkeypatch, method
):
    tools = {"pay": PLAIN | {"idempotency": True, "cost": 1, "limits": {"calls": 1}}}
    guard = process(tools=tools, budgets={"task": {"money": 5}})
    run, entered, go_on, write = guard.run("Pay."), threading.Event(), threading.Event(), guard.store.write
    monkeypatch.setattr(
        guard.store,
        "write",
        lambda work, **options: entered.set() or (go_on.wait(10) and write(work, **options)),
    )

    async def main():
        task = asyncio.create_task(
            run.acall("pay", {}, handler) if method == "acall" else run.abegin("pay", {})
        )
        await asyncio.to_thread(entered.wait, 10)
        task.cancel()
        await asyncio.sleep(0)
        go_on.set()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert (handler.calls, outcomes(guard)) == ([], ["cancelled"])
    assert outcome(run, "pay", {}) == "ran"
    assert [balance.used for balance in guard.budgets.balances() if balance.budget == "task"] == [Decimal(1)]


def test_any_process_can_finish_a_permit_and_only_one_does(process):
    tools = {"pay": PLAIN | {"idempotency": {"duplicate": "replay"}}}
    permit = process(tools=tools).run("Pay.", id="stored").begin("pay", {})
    other = process(tools=tools)
    run = other.run(id="stored")
    assert run.permit(permit.name, agent="stranger") is None
    assert run.permit(permit.name).finish("R-1") == "R-1"
    with pytest.raises(UsageError, match="already"):
        permit.finish("R-2")
    assert (run.permit(permit.name), outcomes(other), outcome(run, "pay", {})) == (None, ["ok"], "R-1")


@pytest.mark.parametrize(("secret", "expected"), [(["pin"], "flow.unknown_secrets"), ([], "ran")])
def test_egress_asks_once_secret_fields_are_forgotten(process, clock, secret, expected):
    tools = MAIL | {"read": {"effect": "read", "secret": secret}}
    process(tools=tools).run("Read.", id="idle").call("read", {}, lambda: {"pin": "tulip-4815"})
    clock.now += 8 * DAY
    run = process(tools=tools).run("Send it to ana@example.org.", id="idle")
    assert outcome(run, "send", {"to": "ana@example.org", "text": "tulip-4815"}) == expected
    assert outcome(run, "read", {}) == "ran"


def test_a_stored_child_cannot_send_its_parents_secret_fields_unasked(process):
    guard = process(tools=MAIL | {"read": {"effect": "read", "trusted": True, "secret": ["pin"]}})
    parent = guard.run("Read.")
    parent.call("read", {}, lambda: {"pin": "tulip-4815"})
    child = guard.run(parent=parent, id="child")
    assert outcome(child, "send", {"to": "ana@example.org", "text": "tulip-4815"}) == "flow.unknown_secrets"


def test_a_handlers_own_stop_iteration_reaches_its_caller(guard):
    with pytest.raises(StopIteration):
        guard.run("Read.").call("read", {}, lambda: next(iter(())))


@pytest.mark.parametrize("half", [0, 1])
def test_the_event_loop_goes_on_while_the_run_is_locked(guard, half):
    run, is_held, ticks = guard.run("Read."), threading.Event(), []

    def hold():
        with run._context.lock:
            is_held.set()
            while len(ticks) < 3:
                is_held.wait()

    def take_lock():
        threading.Thread(target=hold, daemon=True).start()
        assert is_held.wait(10)

    async def handler():
        if half:
            take_lock()
        return "done"

    async def main():
        if not half:
            take_lock()
        task = asyncio.create_task(run.acall("read", {}, handler))
        while not task.done():
            await asyncio.sleep(0.005)
            ticks.extend([1] * is_held.is_set())
        return task.result()

    assert asyncio.run(main()) == "done"
    assert len(ticks) >= 3
