import asyncio
import threading

import pytest

from checkrein import ApprovalRequired, Denied, UsageError
from checkrein.core.approval import Answer


def ask(run, tool="refund", **args):
    with pytest.raises(ApprovalRequired) as asked:
        run.begin(tool, args)
    return asked.value.approval_id


@pytest.mark.parametrize(
    ("manifest", "approvals"),
    [
        ({"approval": "always"}, {}),
        ({"risk": "high"}, {"from_risk": "high"}),
        ({}, {"effects": ["write"]}),
        ({"data_class": "health"}, {"data_classes": ["health"]}),
    ],
)
def test_an_approval_runs_one_call_in_any_process(process, manifest, approvals):
    tools = {"act": {"effect": "write", **manifest}, "read": {"effect": "read"}}
    one, other = (process(tools=tools, approvals=approvals) for _ in range(2))
    one.run(id="r").begin("read", {})
    id = ask(one.run(id="r"), "act")
    other.approvals.approve(id, by="kim")
    other.run(id="r").begin("act", {})
    assert ask(one.run(id="r"), "act") != id


def test_an_approval_is_bound_and_expires(process, clock):
    guard = process()
    run = guard.run(id="r")
    guard.approvals.approve(ask(run, amount=20, order=1), by="kim")
    ask(run, amount=200, order=1)
    ask(run, amount=20, order=True)
    ask(guard.run(id="other"), amount=20, order=1)
    changed = process(tools={"refund": {"effect": "spend", "approval": "always", "description": "New."}})
    ask(changed.run(id="r"), amount=20, order=1)
    run.begin("refund", {"order": 1, "amount": 20})

    answered, waiting = ask(run, amount=1), ask(run, amount=2)
    guard.approvals.approve(answered, by="kim")
    clock.now += 3600
    with pytest.raises(UsageError, match="expired"):
        guard.approvals.approve(waiting, by="kim")
    assert guard.approvals.pending() == []
    assert ask(run, amount=1) != answered


def test_only_a_qualified_second_person_approves(process):
    run = process(approvals={"role": "manager", "second_person": True}).run(id="r", principal="ana")
    id, approvals = ask(run), process().approvals
    for by, roles in (("kim", []), ("kim", "managers"), (" Ana", ["manager"]), ("", ["manager"])):
        with pytest.raises(UsageError, match=r"role|other than"):
            approvals.approve(id, by=by, roles=roles)
    approvals.approve(id, by="kim\ud800", roles=["manager"])
    run.begin("refund", {})


@pytest.mark.parametrize(
    ("by", "roles", "cause"), [("kim", [], "role `manager`"), ("ana", ["manager"], "other than")]
)
def test_an_unqualified_approvers_yes_denies_the_call(process, call, handler, codes, by, roles, cause):
    guard = process(approvals={"role": "manager", "second_person": True})
    run = guard.run(principal="ana", approver=lambda request: Answer(approved=True, by=by, roles=roles))
    with pytest.raises(Denied, match=cause) as denied:
        call(run, "refund", {}, handler)
    assert codes(denied.value.decision) == ["approval.unqualified"]
    assert handler.calls == guard.approvals.pending() == []


def test_each_answer_reaches_its_own_call_and_the_first_stands(process):
    run, approvals = process().run(id="r"), process().approvals
    ids = [ask(run, amount=amount) for amount in (1, 2, 3)]
    approvals.reject(ids[1], by="kim", note="Offer a voucher.")
    approvals.approve(ids[0], by="kim")
    with pytest.raises(UsageError, match="answered"):
        approvals.approve(ids[1], by="lee")
    with pytest.raises(Denied, match="Offer a voucher"):
        run.begin("refund", {"amount": 2})
    assert ask(run, amount=3) == ids[2]
    assert run.begin("refund", {"amount": 1}).args == {"amount": 1}


@pytest.mark.parametrize("edited", [20, True])
def test_an_edit_starts_the_pipeline_again(process, edited):
    run, approvals = process().run(id="r"), process().approvals
    approvals.approve(ask(run, amount=1), by="kim", args={"amount": edited})
    again = ask(run, amount=1)
    assert approvals.get(again).args["amount"] is edited
    approvals.approve(again, by="kim")
    assert run.begin("refund", {"amount": 1}).args["amount"] is edited


def test_remember_covers_one_target_in_one_run(process):
    guard = process()
    run = guard.run("Send it.", context="A page.", id="r")
    guard.approvals.approve(ask(run, "send", to="bo@example.org"), by="kim", remember=True)
    run.begin("send", {"to": "bo@example.org"})
    process().run(id="r").begin("send", {"to": "bo@example.org", "body": "Again."})
    ask(run, "send", to="eve@example.net")
    ask(guard.run("Send it.", context="A page."), "send", to="bo@example.org")
    run.close()
    assert len(guard.approvals.pending()) == 1


def test_async_error_paths_never_touch_the_store_on_the_event_loop(guard, monkeypatch):
    threads, run_in_store = set(), guard.store._database.run

    def noting(*args, **options):
        threads.add(threading.current_thread())
        return run_in_store(*args, **options)

    @guard.tool(effect="read")
    async def fetch(): ...

    async def cancelled(*_):
        raise asyncio.CancelledError

    async def broken():
        raise KeyError

    async def main():
        for tool, handler in (("refund", broken), ("read", broken), ("read", cancelled), ("unknown", broken)):
            with pytest.raises((asyncio.CancelledError, KeyError, Denied)):
                await run.acall(tool, {}, handler)
        with pytest.raises(Denied, match="outside a run"):
            await fetch()

    run = guard.run(id="r", approver=cancelled)
    monkeypatch.setattr(guard.store._database, "run", noting)
    asyncio.run(main())
    assert threads
    assert threading.current_thread() not in threads
    assert guard.approvals.pending() == []
