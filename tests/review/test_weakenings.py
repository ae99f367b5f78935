from contextlib import closing
from typing import get_args

import pytest
from pydantic import BaseModel

from checkrein import Guard
from checkrein.review.checkup.weakenings import weakenings
from checkrein.review.doctor import examine, is_ready, protection
from checkrein.spec.load import load_spec
from checkrein.spec.models import Settings
from checkrein.spec.section import Tighter
from checkrein.spec.shadow import CHECKS


def nested(key, value):
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


def found(spec):
    return {one.subject: one.severity for one in weakenings(load_spec(spec))}


def examined(spec):
    with closing(Guard.load(spec)) as guard:
        return examine(guard)


@pytest.mark.parametrize(
    ("profile", "key", "value", "severity"),
    [
        ("production", "flow.publishing", "report", "error"),
        ("production", "content.injection.action", "log", "error"),
        ("production", "content.secrets.action", "allow", "error"),
        ("production", "content.wrap", "none", "error"),
        ("production", "flow.secrets", "ask", "warning"),
        ("production", "flow.scope", "egress", "warning"),
        ("production", "content.secrets.kinds.password", "allow", "warning"),
        ("production", "content.secrets.directions.reply", {"action": "allow"}, "warning"),
        ("production", "content.injection.allow_patterns", ["ignore"], "warning"),
        ("production", "unpriced_models", "report", "warning"),
        ("production", "mcp.require_https", False, "warning"),
        ("production", "chat.max_steps", 100, "note"),
        ("production", "trusted.email", ["*@acme.example"], "note"),
        ("production", "content.wrap", "fence", None),
        ("production", "flow.tracing", "deny", None),
        ("production", "flow.trifecta", "report", None),
        ("production", "prices.house", {"input": 0, "output": 0}, None),
        ("production", "tools.send", {"effect": "write"}, None),
        ("high_assurance", "flow.trifecta", "report", "error"),
        ("high_assurance", "require.digests", False, "error"),
        ("high_assurance", "approvals.effects", [], "warning"),
        ("high_assurance", "network.allow", ["api.acme.example"], None),
        ("regulated", "approvals.from_risk", "high", "warning"),
    ],
)
def test_a_setting_is_ranked_against_the_profile(profile, key, value, severity):
    assert found({"profile": profile} | nested(key, value)) == ({key: severity} if severity else {})


def loosest_choices(section, path=()):
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            yield from loosest_choices(value, (*path, name))
        elif path and isinstance(value, str | bool) and Tighter.NEITHER not in field.metadata:
            choices = get_args(field.annotation) or (False, True)
            if (loosest := choices[0 if Tighter.HIGHER in field.metadata else -1]) != value:
                yield ".".join((*path, name)), loosest


@pytest.mark.parametrize(("key", "value"), [*loosest_choices(Settings())])
def test_every_loosest_choice_is_found_and_its_fix_undoes_it(key, value):
    (finding,) = weakenings(load_spec(nested(key, value)))
    assert (finding.subject, finding.counts_from("warning")) == (key, True)
    fixed = finding.suggestion.split("`")[1].removeprefix(f"{key}: ")
    assert found(nested(key, {"true": True, "false": False}.get(fixed, fixed))) == {}


def test_every_shadowed_check_is_found():
    ranks = found({"shadow": {"checks": [*CHECKS, "budgets.turn"], "rules": ["Too much."]}})
    assert ranks.keys() == {*CHECKS, "budgets.turn", "Too much."}
    assert [ranks[name] for name in ("flow.tracing", "approvals", "network")] == ["error"] * 3
    assert [ranks[name] for name in ("flow.trifecta", "digests", "limits")] == ["warning"] * 3
    assert found({"profile": "high_assurance", "shadow": {"checks": ["digests"]}}) == {"digests": "error"}


@pytest.mark.parametrize(
    ("spec", "enforced", "ready"),
    [
        ({}, "full", True),
        ({"profile": "regulated"}, "full", True),
        ({"chat": {"max_steps": 100}}, "full", True),
        ({"flow": {"secrets": "ask"}}, "weakened", True),
        ({"profile": "developer"}, "weakened", False),
        ({"shadow": {"checks": ["flow.intent"]}}, "weakened", False),
        ({"mode": "observe"}, "off", False),
        (
            {
                "flow": {"intent": "report"},
                "doctor": {"acknowledged": {"weakened": {"flow.intent": "A batch job."}}},
            },
            "weakened",
            True,
        ),
    ],
)
def test_protection_and_readiness(spec, enforced, ready):
    findings = examined(spec)
    assert (protection(findings), is_ready(findings)) == (enforced, ready)


def test_a_weakening_does_not_fail_start_up():
    with closing(Guard.load({"flow": {"intent": "report"}, "doctor": {"startup": "fail"}})) as guard:
        assert guard.run("Hello.").check("unknown", {}).objections
