from itertools import product
from typing import get_args

import pytest

from checkrein import Guard, SpecError
from checkrein.controls.required import requirements
from checkrein.spec.levels import level_of, needs_approval, tier_of
from checkrein.spec.load import load_spec
from checkrein.spec.models import Approvals, Effect, Manifest, Risk

PAY = {"effect": "spend", "risk": "high", "approval": "always", "idempotency": True}
TOOLS = {"read": {"effect": "read"}, "note": {"effect": "write", "risk": "low"}, "pay": PAY}
BEST = {
    "tools": TOOLS | {"wipe": {"effect": "destroy", "risk": "critical"}},
    "agents": {"a": {"tools": [*TOOLS]}},
    "policy": {"default": "deny"},
    "evals": {"main": {"files": ["cases.yaml"]}},
}


def delegating(helper):
    return {"agents": {"a": {"tools": [], "delegates": ["b"]}, "b": helper}}


@pytest.mark.parametrize(
    ("change", "number", "missing"),
    [
        ({"mode": "observe"}, 0, "`mode: enforce`"),
        ({"profile": "developer"}, 0, "`flow.tracing`"),
        ({"content": {"injection": {"enabled": False}}}, 0, "`content.injection`"),
        ({"content": {"secrets": {"directions": {"reply": {"action": "allow"}}}}}, 0, "`content.secrets`"),
        ({"shadow": {"checks": ["flow.intent"]}}, 0, "`flow.intent` out of"),
        ({"agents": {}}, 1, "List the agent"),
        ({"agents": {"a": {}}}, 1, "`agents.a.tools`"),
        (delegating({}), 1, "`agents.b.tools`"),
        ({"budgets": {"turn": {"soft": True, "tokens": 9}}}, 1, "budget"),
        ({"shadow": {"checks": ["budgets.turn"]}}, 1, "budget"),
        ({"policy": {}}, 1, "`policy`"),
        ({"policy": {"files": ["p.dl"]}, "shadow": {"rules": ["p.dl"]}}, 1, "`policy`"),
        ({"tools": TOOLS | {"pay": PAY | {"approval": "auto"}}}, 2, "`tools.pay.approval: always`"),
        ({"tools": TOOLS | {"pay": PAY | {"idempotency": False}}}, 2, "`tools.pay.idempotency: true`"),
        (delegating({"tools": ["wipe"]}), 2, "`tools.wipe.idempotency: true`"),
        ({"shadow": {"checks": ["approvals"]}}, 2, "`approvals` out of"),
        ({"evals": {}}, 3, "`evals`"),
        ({"evals": {"main": {"files": ["cases.yaml"], "agents": []}}}, 3, "`evals`"),
        ({"evals": {"main": {"files": ["cases.yaml"], "min_caught": 0}}}, 3, "`evals`"),
    ],
)
def test_what_holds_an_agent_back(change, number, missing):
    level = level_of(load_spec(BEST | change).settings, "a")
    assert level.number == number
    assert missing in " ".join(level.missing)


def test_the_top_level_and_the_default():
    level = level_of(load_spec(BEST).settings, "a")
    assert (level.number, level.name, level.missing) == (4, "evaluated", ())
    assert level_of(load_spec({}).settings, None).name == "content guarded"


@pytest.mark.parametrize(
    ("change", "tier"),
    [
        ({}, "high"),
        ({"agents": {"a": {"tools": []}}}, "low"),
        ({"agents": {"a": {"tools": [], "risk": "medium"}}}, "medium"),
        (delegating({"tools": ["wipe"]}), "critical"),
    ],
)
def test_tiers(change, tier):
    assert tier_of(load_spec(BEST | change).settings, "a") == tier


@pytest.mark.parametrize("tier", ["low", "medium", "high"])
def test_an_agent_below_its_required_level_fails_the_load(tier):
    assert load_spec(BEST | {"require_level": {tier: 4}})
    with pytest.raises(SpecError) as caught:
        load_spec(BEST | {"require_level": {tier: 4}, "policy": {}, "evals": {}})
    (problem,) = caught.value.problems
    assert problem.key == "agents.a"
    assert "at L1 (content guarded)" in problem.message
    assert "`policy`" in problem.suggestion
    assert "`evals`" in problem.suggestion


def test_a_higher_tier_does_not_bind_a_lower():
    assert load_spec(BEST | {"require_level": {"critical": 4}, "mode": "observe"})


def test_listing_no_agents_is_no_way_out():
    with pytest.raises(SpecError, match="List the agent"):
        load_spec({"tools": TOOLS, "require_level": {"high": 2}})


def test_a_decorated_tool_counts():
    guard = Guard.load(BEST | {"agents": {"a": {"tools": ["send"]}}, "require_level": {"medium": 3}})

    def send(): ...

    with pytest.raises(SpecError, match=r"tools\.send\.approval"):
        guard.tool(send, effect="write")
    assert "send" not in guard.tools
    guard.tool(send, effect="write", approval="always", idempotency=True)
    assert "send" in guard.tools


def test_levels_and_the_pipeline_agree_on_what_needs_approval():
    rules = [Approvals(from_risk=risk) for risk in (*get_args(Risk), "never")]
    rules += [Approvals(effects=["spend"]), Approvals(data_classes=["health"])]
    cases = product(rules, get_args(Effect), (None, *get_args(Risk)), ("auto", "always"), (None, "health"))
    for rule, effect, risk, approval, data_class in cases:
        tool = Manifest(effect=effect, risk=risk, approval=approval, data_class=data_class)
        assert needs_approval(tool, rule) == any(requirements("t", tool, rule))
