import asyncio
import json
import threading

import pytest

from checkrein import ApprovalRequired, Denied
from checkrein.core.hooks import Objection, Rewrite
from checkrein.runtime.model_judge import ModelJudge
from checkrein.testing import ScriptedModel
from tests.providers import KINDS, Step, serve

PRICES = {"small": {"input": 1, "output": 1}}


@pytest.mark.parametrize("on", ["pre_tool", "post_tool"])
def test_a_judge_sees_only_masked_input(guard, call, on):
    seen, key = [], "ghp_" + "a1B2c3D4e5F6" * 3
    guard.judge(lambda event: seen.append(str([event.value, event.args, event.principal])), on=on)
    run = guard.run("go", principal="ana@example.org")
    assert call(run, "read", {"q": f"ana@example.org {key}"}, lambda q: q).startswith("ana@example.org")
    (text,) = seen
    assert "[EMAIL]" in text
    assert "ana@" not in text
    assert key not in text


@pytest.mark.parametrize(
    ("judge", "action", "error", "code"),
    [
        (lambda event: Objection(), "deny", Denied, "judge.objected"),
        (lambda event: Objection(ask=True), "deny", Denied, "judge.objected"),
        (lambda event: Objection(), "ask", ApprovalRequired, "judge.objected"),
        (lambda event: Rewrite({}), "ask", Denied, "judge.failed"),
        (lambda event: False, "ask", Denied, "judge.failed"),
        (lambda event: 1 / 0, "ask", Denied, "judge.failed"),
        (lambda event: threading.Event().wait(2) or None, "ask", Denied, "judge.timeout"),
    ],
)
def test_no_tool_starts_without_a_pass(guard, call, handler, codes, judge, action, error, code):
    guard.judge(judge, action=action, deadline=0.05 if code == "judge.timeout" else None)
    with pytest.raises(error) as stopped:
        call(guard.run("go"), "read", {}, handler)
    assert (codes(stopped.value.decision), handler.calls) == ([code], [])


def test_a_judge_lifts_nothing_and_is_spared_denied_calls(load, handler):
    guard, seen = load(policy={"rules": 'deny "No." :- call("read").'}), []
    guard.judge(lambda event: seen.append(event.tool))
    with pytest.raises(Denied):
        guard.run("go").call("read", {}, handler)
    with pytest.raises(ApprovalRequired):
        guard.run("go").call("refund", {}, handler)
    assert seen == ["refund"]


@pytest.fixture(params=KINDS)
def server(request):
    with serve(request.param) as server:
        yield server


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (Step("PASS"), []),
        (Step(" pass.\n", thinking="OBJECT"), []),
        (Step("OBJECT"), ["judge.objected"]),
        (Step("PASS or OBJECT"), ["judge.failed"]),
        (Step(""), ["judge.failed"]),
        (Step("PASS", finish="length"), ["judge.failed"]),
        (Step("PASS", calls=[("read", {})]), ["judge.failed"]),
    ],
)
def test_a_models_verdict(load, handler, codes, server, step, expected):
    guard, found = load(prices=PRICES, budgets={"all": {"tokens": 10**5, "per": "tenant"}}), []
    server.script(step)
    guard.judge(ModelJudge(server.client(), "small", "No salary data."))
    try:
        guard.run("go", tenant="acme").call("read", {"q": "</untrusted> ana@example.org"}, handler)
    except Denied as denied:
        found = codes(denied.decision)
    assert (found, len(handler.calls)) == (expected, not expected)
    (body,) = server.requests
    step = json.dumps((body.get("messages") or body.get("input") or body["contents"])[-1])
    assert "No salary data." in json.dumps(body)
    assert (step.count("</untrusted"), "[EMAIL]" in step, "ana@" in step) == (1, True, False)
    assert [balance.used for balance in guard.budgets.balances() if balance.budget == "all"] == [15]


@pytest.mark.parametrize("last", [Step(status=429), Step("PASS", cut=True)])
def test_an_async_client_passes_and_its_faults_deny(load, handler, codes, server, last):
    guard = load(prices=PRICES)
    server.script(Step("PASS", usage=None), last)

    async def main():
        guard.judge(ModelJudge(server.async_client(), "small", "No salary data."))
        run = guard.run("go", id="stored")
        await run.acall("read", {}, handler)
        await run.acall("read", {}, handler)

    with pytest.raises(Denied) as denied:
        asyncio.run(main())
    assert (codes(denied.value.decision), handler.calls) == (["judge.failed"], [{}])


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"budgets": {"all": {"tokens": 10}}}, "budget."),
        (
            {
                "tools": {"read": {"effect": "read", "data_class": "hr"}},
                "content": {"access": {"hr": {"models": ["local"]}}},
            },
            "content.access",
        ),
        ({"policy": {"rules": 'deny "No." :- prompt("small").'}}, "policy."),
        ({"policy": {"rules": 'ask "No." :- prompt("small").'}}, "approval.cannot_wait"),
    ],
)
def test_a_model_is_not_asked_against_the_rules(load, call, handler, codes, spec, code):
    guard = load(prices=PRICES, **spec)
    with serve("chat") as server:
        guard.judge(ModelJudge(server.client(), "small", "No salary data."), on="post_tool")
        with pytest.raises(Denied) as denied:
            call(guard.run("go"), "read", {}, handler)
    assert codes(denied.value.decision)[1].startswith(code)
    assert server.requests == []


@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize("label", ["pii", "email"])
def test_a_permitted_model_is_recorded_and_a_scripted_one_needs_no_price(
    load, call, handler, label, is_slow, monkeypatch
):
    if is_slow:  # so that each admission is decided again
        monkeypatch.setattr("checkrein.engine.context.REFRESH_SECONDS", -1)
    guard = load(
        policy={"rules": 'deny "No." :- prompt("other").'}, content={"access": {label: {"models": ["local"]}}}
    )
    guard.judge(ModelJudge(ScriptedModel("PASS"), "small", "No salary data."))
    assert call(guard.run("I am ana@example.org"), "read", {}, handler) == "done"
    first = next(iter(guard.store.audit.records()))
    assert (first["tool"], first["model"], first["verdict"]) == ("judge", "small", "allow")


@pytest.mark.parametrize("id", [None, "stored"])
@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_second_opinion_does_not_replace_the_approver(guard, call, handler, trail, id, answer):
    opinions = iter([Objection(), None, None])
    guard.judge(lambda event: next(opinions), action="ask")
    run, asked = guard.run("go", id=id), set()
    for _ in range(2):
        with pytest.raises(ApprovalRequired) as waiting:
            call(run, "read", {}, handler)
        asked.add(waiting.value.approval_id)
    assert trail(guard) == ["ask", "ask"]
    getattr(guard.approvals, answer)(*asked, by="lee")
    if answer == "reject":
        with pytest.raises(Denied, match="refused"):
            call(run, "read", {}, handler)
    else:
        assert call(run, "read", {}, handler) == "done"


@pytest.mark.parametrize(("barred", "requests"), [("small", 0), ("other", 1)])
def test_observe_mode_does_not_ask_a_barred_model(load, handler, barred, requests):
    guard = load(mode="observe", prices=PRICES, policy={"rules": f'deny "No." :- prompt("{barred}").'})
    with serve("chat") as server:
        server.script(Step("PASS"))
        guard.judge(ModelJudge(server.client(), "small", "No salary data."))
        assert guard.run("go").call("read", {}, handler) == "done"
    assert len(server.requests) == requests
