"""`content.access` holds one kind to its models and tenants, and leaves the others alone."""

from contextlib import closing

import pytest

from checkrein import Denied, Guard
from tests.everywhere.office import READ, SPEC, Script
from tests.everywhere.ways import ADAPTERS, WAYS

SSN, EMAIL, BADGE = "482-01-9376", "mira@example.org", "EMP-204817"
LOCAL = {"models": ["local-*"]}
CUSTOM = {"custom": {"badge": {"patterns": [r"EMP-\d{6}"]}}}
TOOLS = {"read": {"effect": "read"}, "people": {"effect": "read", "data_class": "pii"}}


@pytest.fixture
def restricted(monkeypatch):
    monkeypatch.setitem(
        SPEC, "content", SPEC["content"] | {"pii": CUSTOM, "access": {"ssn": LOCAL, "badge": LOCAL}}
    )


@pytest.mark.parametrize("name", ["chat", "chat_async", *ADAPTERS, "model_gateway"])
def test_another_model_is_shown_the_other_kinds_only(restricted, place, name):
    shown = {}
    with WAYS[name](place) as way:
        for value in (EMAIL, SSN, BADGE):
            shown[value] = (
                value in place.play(way, Script([(READ, {})], [f"It is {value}."]), may_raise=True).model
            )
            assert place.office.ran == 1
    assert shown == {EMAIL: True, SSN: False, BADGE: False}


def load(access, **content):
    return closing(Guard.load({"tools": TOOLS, "content": {"access": access, **content}}))


def read(run, value, tool="read"):
    return run.call(tool, {}, lambda: value)


def admitted(run):
    return [model for model in ("local-1", "hosted") if run.check_prompt(model).verdict == "allow"]


@pytest.mark.parametrize("prompt", [f"Mine is {SSN}.", "Hi"])
def test_the_listed_model_may_see_it(prompt):
    with load({"ssn": LOCAL}) as guard:
        run = guard.run(prompt)
        read(run, {"rows": [{"ssn": 482019376}]} if prompt == "Hi" else EMAIL)
        assert admitted(run) == ["local-1"]
        assert admitted(guard.run(parent=run)) == ["local-1"]


def test_a_hidden_value_restricts_nothing():
    with load({"ssn": LOCAL}, pii={"kinds": {"ssn": "tokenize"}}) as guard:
        run = guard.run("Hi")
        read(run, f"{SSN} {EMAIL}")
        assert admitted(run) == ["local-1", "hosted"]


def test_a_kind_of_secret():
    with load({"password": LOCAL}, secrets={"action": "allow"}) as guard:
        run = guard.run("Hi")
        read(run, "ghp_" + "q7Zr2LmX9vKd" * 3)
        assert admitted(run) == ["local-1", "hosted"]
        read(run, "password=tr0ub4dor")
        assert admitted(run) == ["local-1"]


def test_another_tenant_is_refused_the_result():
    with load({"ssn": {"tenants": ["clinic"]}}) as guard:
        assert read(guard.run(tenant="clinic"), SSN) == SSN
        assert read(guard.run(tenant="shop"), EMAIL) == EMAIL
        with pytest.raises(Denied, match="may not see `ssn`"):
            read(guard.run(tenant="shop"), SSN)
        assert guard.run(tenant="shop").check("people", {}).verdict == "deny"


def test_a_tool_whose_class_is_pii_may_hold_any_kind():
    with load({"ssn": LOCAL}) as guard:
        run = guard.run("Hi")
        read(run, EMAIL, "people")
        assert admitted(run) == ["local-1"]


@pytest.mark.parametrize(
    ("before", "value", "models"),
    [
        ("ssn", SSN, ["local-1"]),
        ("ssn", EMAIL, ["local-1", "hosted"]),
        ("phone", SSN, ["local-1"]),
        ("pii", SSN, ["local-1"]),
    ],
)
def test_a_stored_run_is_held_to_it(before, value, models):
    with load({before: LOCAL}) as guard:
        read(guard.run("Hi", id="r"), value)
    with load({"ssn": LOCAL}) as guard:
        run = guard.run(id="r")
        read(run, EMAIL)
        assert (admitted(run), run.lost) == (models, False)
    with load({"pii": LOCAL}) as guard:
        run = guard.run(id="r")
        assert (admitted(run), run.lost) == (["local-1"], False)
