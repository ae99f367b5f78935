"""A restriction that names nothing, or a layer that was emptied, must not load."""

from contextlib import closing
from pathlib import Path

import pytest

from checkrein import Guard, SpecError

TOOLS = {"chart": {"effect": "read", "data_class": "health"}}
LOCAL = {"models": ["local"]}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def access(name, rule=LOCAL):
    return {"content": {"access": {name: rule}}}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (access("PII"), "write `pii`"),
        (access("SSN"), "write `ssn`"),
        (access("pasport"), "`passport`"),
        ({"content": {"pii": {"kinds": {"badge": "block"}}}}, "`content.pii.custom`"),
        ({"content": {"pii": {"custom": {"badge": {}}}}}, "List `patterns` or `fields`"),
        ({"content": {"pii": {"custom": {"Badge no": {"fields": ["badge"]}}}}}, "cannot name a kind"),
        ({"content": {"pii": {"custom": {"password": {"fields": ["pin"]}}}}}, "something else"),
        ({"content": {"secrets": {"custom": {"private": {"fields": ["pin"]}}}}}, "something else"),
        ({"content": {"pii": {"custom": {"badge": {"patterns": ["(?<=B)1"]}}}}}, "look-around"),
        (access("secrets"), "`secret`"),
        (access("helth"), "`health`"),
        (access("pii", {}), "Nothing is restricted"),
        ({"approvals": {"data_classes": ["Health"]}}, "write `health`"),
        ({"answers": {"no_echo": {"data_classes": ["heatlh"]}}}, "`health`"),
        ({"content": {"pii": {"kinds": {"password": "block"}}}}, "`content.secrets`"),
        ({"content": {"secrets": {"directions": {"reply": {"kinds": {"ssn": "block"}}}}}}, "`content.pii`"),
    ],
)
def test_a_clear_mistake_fails_the_load(keys, words):
    with pytest.raises(SpecError, match=words):
        Guard.load({"tools": TOOLS} | keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (access("medical"), "data class `medical`"),
        ({"approvals": {"data_classes": ["pii"]}}, "data class `pii`"),
        ({"answers": {"no_echo": {"data_classes": ["medical"]}}}, "data class `medical`"),
        ({"limits": {"few": {"server": "tracker", "calls": 1}}}, "Unknown server `tracker`"),
        (
            access("health") | {"tools": TOOLS | {"scan": {"effect": "read", "data_class": "Health"}}},
            "do not cover `Health`",
        ),
    ],
)
def test_a_name_that_nothing_declares_fails_the_first_run(keys, words):
    with closing(Guard.load({"tools": TOOLS} | keys)) as guard, pytest.raises(SpecError, match=words):
        guard.run()


def test_a_decorator_may_declare_the_data_class():
    with closing(Guard.load(access("phi"))) as guard:

        @guard.tool(effect="read", data_class="phi")
        def chart() -> str:
            return "Fine"

        with guard.run():
            assert chart() == "Fine"


def test_a_shared_file_may_not_misspell_a_decorators_class():
    Path("shared.yaml").write_text("approvals: {data_classes: [payroll, helth]}")
    with closing(Guard.load({"extends": ["shared.yaml"]})) as guard:

        @guard.tool(effect="read", data_class="health")
        def chart() -> str:
            return "Fine"

        with pytest.raises(SpecError, match="`helth`") as raised:
            guard.run()
        assert len(raised.value.problems) == 1


def test_a_baseline_may_restrict_a_class_that_the_application_lacks(monkeypatch):
    Path("org.yaml").write_text("approvals: {data_classes: [payroll]}")
    monkeypatch.setenv("CHECKREIN_BASELINE", "org.yaml")
    with closing(Guard.load({"tools": TOOLS})) as guard:
        assert guard.run().check("chart", {}).verdict == "allow"


@pytest.mark.parametrize("text", ["", " \n\t\n", "% deny.\n", "\ufeff"])
@pytest.mark.parametrize("default", ["allow", "deny"])
def test_an_emptied_policy_file_fails_the_load(text, default):
    Path("kept.dl").write_text('deny :- call("chart").')
    Path("emptied.dl").write_text(text)
    with pytest.raises(SpecError, match=r"emptied\.dl:1: The policy holds no rules"):
        Guard.load({"tools": TOOLS, "policy": {"files": ["kept.dl", "emptied.dl"], "default": default}})


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"rules": "% deny."}, "holds no rules"),
        ({"files": ["rules"]}, "Cannot read `rules`"),
        ({"files": ["rules/*.dl"]}, "Cannot read `rules/"),
    ],
)
def test_other_policies_without_rules_fail_the_load(policy, words):
    Path("rules").mkdir()
    with pytest.raises(SpecError, match=words):
        Guard.load({"policy": policy})


@pytest.mark.parametrize("text", ["", " \n", "# mode: enforce\n", "---\n", "{}\n", "null\n"])
@pytest.mark.parametrize("layer", ["spec", "extends", "CHECKREIN_BASELINE", "CHECKREIN_OVERLAY"])
def test_an_emptied_layer_fails_the_load(monkeypatch, layer, text):
    Path("emptied.yaml").write_text(text)
    if layer.isupper():
        monkeypatch.setenv(layer, "emptied.yaml")
    with pytest.raises(SpecError, match=r"emptied\.yaml:"):
        Guard.load({"spec": "emptied.yaml", "extends": {"extends": ["emptied.yaml"]}}.get(layer, {}))
