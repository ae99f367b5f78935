import asyncio

import pytest

from checkrein import Denied, Guard, SpecError


def test_a_limit_of_two_and_three_parallel_calls(load):
    run = load({"limits": {"calls": 2}}).run("Pay")

    async def pay():
        await asyncio.sleep(0.01)
        return "ran"

    async def three():
        return await asyncio.gather(*(run.acall("pay", {}, pay) for _ in range(3)), return_exceptions=True)

    results = asyncio.run(three())
    assert results.count("ran") == 2
    assert [r.decision.reasons[0].code for r in results if isinstance(r, Denied)] == ["limit.calls"]


def test_amounts_add_up_exactly_and_a_refused_call_uses_nothing(load, attempt):
    run = load({"amount": "sum", "limits": {"calls": 3, "amount": 0.3}}).run("Pay")
    found = [attempt(run, {"sum": value}) for value in (0.1, 0.25, "0.20", 1e-9, 1e300, 0, 0)]
    assert found == ["ran", "limit.amount", "ran", "limit.amount", "limit.amount", "ran", "limit.calls"]


def test_an_amount_that_cannot_be_counted_denies(load, attempt):
    run = load({"amount": "sum", "limits": {"amount": 500}}).run("Pay")
    assert attempt(run, {}) == "limit.bad_amount"
    for value in (-1, "-1", "ten", "1,000", "NaN", "", None, True, [], [5, -5], {"value": 5}):
        assert attempt(run, {"sum": value}) == "limit.bad_amount", value
    assert attempt(run, {"sum": [200, 300]}) == "ran"
    assert attempt(run, {"sum": 1}) == "limit.amount"


@pytest.mark.parametrize(
    ("per", "same", "other"),
    [
        ("tenant", {"principal": "bo"}, {"tenant": "globex"}),
        ("principal", {"agent": "b"}, {"principal": "bo"}),
        ("principal", {}, {"tenant": "globex"}),
        ("agent", {"tenant": "globex"}, {"agent": "b"}),
    ],
)
def test_each_holder_has_one_allowance_on_all_replicas(load, attempt, per, same, other):
    one, two = (load({"limits": {"calls": 1, "per": per}}) for _ in range(2))
    who = {"tenant": "acme", "principal": "ana", "agent": "a"}
    assert attempt(one.run("Pay", **who)) == "ran"
    assert attempt(two.run("Pay", **who | same)) == "limit.calls"
    assert attempt(two.run("Pay", **who | other)) == "ran"


def test_a_rate_holds_in_every_window(load, attempt, clock):
    guard, start = load({"limits": {"calls": 2, "every": "minute"}}), clock.now
    for second, expected in [(30, "ran"), (59, "ran"), (61, "limit.calls"), (92, "ran"), (93, "limit.calls")]:
        clock.now = start + second
        assert attempt(guard.run("Pay")) == expected, second


def test_a_server_shares_one_limit(load, attempt):
    tools = {"git__push": {}, "git__tag": {}, "gitlab__push": {}}
    run = load(tools=tools, limits={"git": {"server": "git", "calls": 1}}).run("Go")
    assert [attempt(run, tool=tool) for tool in tools] == ["ran", "limit.calls", "ran"]


def test_two_limits_on_one_counter_count_a_call_once(load, attempt):
    run = load({"limits": [{"calls": 5}, {"calls": 2}]}).run("Pay")
    assert [attempt(run) for _ in range(3)] == ["ran", "ran", "limit.calls"]


def test_a_stored_run_keeps_its_count_after_a_restart(load, attempt):
    found = [attempt(load({"limits": {"calls": 1}}).run("Pay", id=id)) for id in ("a", "a", "b")]
    assert found == ["ran", "limit.calls", "ran"]


def test_the_breaker_opens_after_failures_in_a_row(load, attempt, clock):
    guard = load(breaker={"failures": 2, "seconds": 30})
    run, fails = guard.run("Pay"), {"handler": lambda: 1 / 0}
    found = [attempt(run, **how) for how in (fails, {}, fails, fails, {})]
    assert found == ["ZeroDivisionError", "ran", "ZeroDivisionError", "ZeroDivisionError", "breaker.open"]
    assert attempt(guard.run("Pay")) == "ran"
    clock.now += 31
    assert attempt(run) == "ran"


def test_a_tool_that_nothing_counts_needs_no_transaction():
    tools = {"plain": {"effect": "destroy", "timeout": 1}, "costly": {"effect": "read", "cost": 1}}
    guard = Guard.load({"tools": tools, "budgets": {"run": {"money": 5, "tokens": 5}}})
    assert [name for name, tool in guard.tools.items() if tool.controls] == ["costly"]


def tool(**keys):
    return {"tools": {"pay": {"effect": "spend", **keys}}}


@pytest.mark.parametrize(
    ("spec", "key", "says"),
    [
        (tool(retries=1), "tools.pay.retries", "idempotent: true"),
        (tool(cost=-1), "tools.pay.cost", "out of bounds"),
        (tool(timeout=0), "tools.pay.timeout", "out of bounds"),
        (tool(limits={"cals": 1}), "tools.pay.limits.cals", "calls"),
        (tool(limits={"calls": 1, "per": "minute"}), "tools.pay.limits.per", "tenant"),
        (tool(limits={"per": "run"}), "tools.pay.limits", "Nothing is capped"),
        (tool(limits={"amount": 5}), "tools.pay.limits", "no amount"),
        (
            tool(idempotency={"key": ["ordr"]}, schema={"type": "object", "properties": {"order": {}}}),
            "tools.pay.idempotency",
            "`order`",
        ),
        ({"budgets": {"b": {"money": float("nan")}}}, "budgets.b.money", ""),
        ({"budgets": {"b": {"tokens": -1}}}, "budgets.b.tokens", "out of bounds"),
        ({"budgets": {"b": {"every": "day"}}}, "budgets.b", "Nothing is capped"),
        ({"prices": {"m": {"input": -1, "output": 1}}}, "prices.m.input", "out of bounds"),
        (
            {"tools": {"github__a": {"effect": "read"}}, "limits": {"l": {"server": "githb", "calls": 1}}},
            "limits",
            "`github`",
        ),
    ],
)
def test_a_faulty_control_fails_the_load(spec, key, says):
    with pytest.raises(SpecError) as caught:
        Guard.load(spec)
    assert [(problem.key, says in str(problem)) for problem in caught.value.problems] == [(key, True)]
