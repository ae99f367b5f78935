import hashlib

import pytest

from checkrein.spec.digest import definition_digest
from checkrein.spec.load import load_spec
from checkrein.spec.models import Manifest

CHANGES = {
    "runs_code": True,
    "restores": {},
    "clean": {"to": "html"},
    "category": "web",
    "clean_result": "html",
    "approver_role": "finance",
    "timeout": 1,
    "retries": 1,
    "idempotent": True,
    "idempotency": True,
    "limits": {"calls": 1},
    "cost": 1,
    "breaker": {},
    "effect": "write",
    "description": "Other.",
    "schema": {},
    "tenants": [],
    "risk": "high",
    "approval": "always",
    "data_class": "health",
    "intent": ["send"],
    "targets": {},
    "amount": "total",
    "egress": False,
    "publishes": True,
    "follows": ["search"],
    "trusted": {"argument": "repo", "when": ["own/*"]},
    "private": False,
    "shared": True,
    "confirm": "user",
    "currency": "unit",
    "unsent": ["question"],
    "records": "items",
    "returns": {"id": {"kind": "file_id", "written_by": "system"}},
    "named_by": "title",
    "owner": {"field": "customer"},
    "secret": ["pin"],
}


def digest(name="tool", **keys):
    return definition_digest(name, Manifest.model_validate({"effect": "read"} | keys))


def test_the_hashed_form_is_fixed():
    expected = hashlib.sha256(b'{"manifest":{"effect":"read"},"name":"tool"}').hexdigest()
    assert digest() == f"sha256:{expected}"


@pytest.mark.parametrize(
    "key",
    sorted(
        {f.alias or name for name, f in Manifest.model_fields.items()}
        - {"digest", "enabled", "audience", "creates"}
    ),
)
def test_every_key_is_covered(key):
    assert digest(**{key: CHANGES[key]}) != digest()


def test_what_leaves_the_digest_alone():
    class Later(Manifest):
        added: int = 5

    assert digest("other") != digest()
    assert digest(enabled=False, digest=digest(), private=True, intent=[]) == digest()
    assert digest(schema={"a": 1, "b": 2}) == digest(schema={"b": 2, "a": 1})
    assert definition_digest("tool", Later(effect="read")) == digest()


def test_the_spec_digest_follows_the_effective_settings():
    assert load_spec({}).digest == load_spec({"profile": "production", "flow": {"intent": "ask"}}).digest
    assert load_spec({}).digest != load_spec({"flow": {"intent": "deny"}}).digest
