"""Eight processes make the same call at the same moment, round after round."""

import traceback
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import pytest

from checkrein import ApprovalRequired, Denied, UsageError
from tests.durability.shop import FORK, PROMPT, attempt, effect, effects, shop, valid_records

PROCESSES = 8
ORDERS = range(10)


def race(act, **spec):
    """For each order, how often `act(guard, worker, order)` gave each answer."""
    barrier, answers = FORK.Barrier(PROCESSES, timeout=60), FORK.Queue()

    def work(worker):
        try:
            with shop(**spec) as guard:
                given = []
                for order in ORDERS:
                    barrier.wait()
                    given.append(act(guard, worker, order))
            answers.put(given)
        except Exception:  # noqa: BLE001 - the parent reports it
            answers.put(traceback.format_exc())
            barrier.abort()

    workers = [FORK.Process(target=work, args=(worker,), daemon=True) for worker in range(PROCESSES)]
    for worker in workers:
        worker.start()
    found = [answers.get(timeout=120) for _ in workers]
    for worker in workers:
        worker.join()
    assert not (crashes := [given for given in found if isinstance(given, str)]), "\n".join(crashes)
    return [Counter(given) for given in zip(*found, strict=True)]


def tally():
    with shop() as guard:
        records = valid_records(guard)
    return Counter(record.get("verdict") or record.get("outcome") or record["answer"] for record in records)


def ask_for_refunds(guard):
    run, ids = guard.run(PROMPT, id="shared"), []
    for order in ORDERS:
        with pytest.raises(ApprovalRequired) as asked:
            run.call("refund", {"order": order}, effect)
        ids.append(asked.value.approval_id)
    return ids


def test_one_approval_runs_one_call(state):
    with shop() as guard:
        for id in ask_for_refunds(guard):
            guard.approvals.approve(id, by="bo")
    rounds = race(lambda guard, _, order: attempt(guard.run(id="shared"), "refund", {"order": order}))
    assert rounds == [{"ran": 1, "approval.required": 7}] * 10
    assert effects() == [{"order": order} for order in ORDERS]
    assert tally() == {"ask": 80, "approved": 10, "allow": 10, "ok": 10}
    with shop() as guard:
        assert sorted(request.args["order"] for request in guard.approvals.pending()) == list(ORDERS)


def test_of_eight_answers_one_stands_and_the_call_follows_it(state):
    def answer(guard, worker, order):
        with suppress(UsageError):
            (guard.approvals.approve if worker % 2 else guard.approvals.reject)(ids[order], by=f"p{worker}")
            return "ran" if worker % 2 else "approval.rejected"
        return "late"

    with shop() as guard:
        ids = ask_for_refunds(guard)
        rounds = race(answer)
        run = guard.run(id="shared")
        assert rounds == [{attempt(run, "refund", {"order": order}): 1, "late": 7} for order in ORDERS]


@pytest.mark.parametrize("stored", [False, True], ids=["own runs", "one stored run"])
def test_one_idempotency_key_has_one_effect(state, stored):
    def pay(guard, worker, order):
        run = guard.run(PROMPT, id="shared" if stored else None)
        return attempt(run, "pay", {"order": order, "worker": worker})

    for answers in race(pay):
        assert (answers["ran"], answers["idempotency.running"] + answers["idempotency.duplicate"]) == (1, 7)
    assert [made["order"] for made in effects()] == list(ORDERS)
    assert tally() == {"allow": 10, "ok": 10, "deny": 70}


def test_a_replayed_key_has_one_effect(state):
    rounds = race(lambda guard, _, order: attempt(guard.run(PROMPT), "book", {"order": order}))
    assert [answers["ran"] + answers["idempotency.running"] for answers in rounds] == [8] * 10
    assert effects() == [{"order": order} for order in ORDERS]
    assert tally()["ok"] == 10


def test_tools_and_holds_use_a_budget_up_and_never_pass_it(state):
    budgets = {"spend": {"per": "tenant", "money": 10.8}}

    def spend(guard, worker, order):
        run = guard.run(PROMPT, tenant="acme")
        if worker % 2:
            return attempt(run, "search", {"order": order})
        try:
            with run.reserve(money=0.25):
                effect(order=order)
        except Denied as denied:
            return denied.decision.objections[0].code
        return "ran"

    answers = sum(race(spend, budgets=budgets), Counter())
    assert answers == {"ran": 43, "budget.money": 37}
    assert len(effects()) == tally()["allow"] == 43
    with shop(budgets=budgets) as guard:
        assert [balance.used for balance in guard.budgets.balances()] == [Decimal("10.75")]


def test_a_history_rule_lets_one_call_of_a_stored_run_through(state):
    rounds = race(
        lambda guard, _, order: attempt(guard.run(PROMPT, id="shared"), "ship", {"order": order}),
        policy={"rules": 'deny :- call("ship"), attempt(E, "ship"), E.args.order = args.order.'},
    )
    assert rounds == [{"ran": 1, "policy.deny": 7}] * 10
    assert effects() == [{"order": order} for order in ORDERS]
    assert tally() == {"allow": 10, "ok": 10, "deny": 70}


def test_calls_that_do_not_conflict_all_run_and_make_one_chain(state):
    def ship(guard, worker, order):
        return attempt(guard.run(PROMPT, id="shared" if worker % 2 else None), "ship", {"order": order})

    assert race(ship) == [{"ran": 8}] * 10
    assert tally() == {"allow": 80, "ok": 80}
    with shop() as guard:
        calls = [record["call"] for record in guard.store.audit.records(run="shared")]
    assert list(Counter(calls).values()) == [2] * 40
