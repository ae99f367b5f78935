"""The yardstick: one cedarpy decision over 20 stateless rules, with policies and entities parsed once."""

import json
from collections.abc import Callable
from functools import partial

import cedarpy

RULE_PAIR = """
permit(principal in Role::"staff", action == Action::"tool{0}", resource)
when {{ context.amount < 500 }};
forbid(principal, action == Action::"tool{0}", resource)
when {{ context.to like "*@blocked.example" }};
"""
ENTITIES = [
    {"uid": {"type": "User", "id": "ana"}, "attrs": {}, "parents": [{"type": "Role", "id": "staff"}]},
    {"uid": {"type": "Role", "id": "staff"}, "attrs": {}, "parents": []},
]
REQUEST = {
    "principal": 'User::"ana"',
    "action": 'Action::"tool9"',
    "resource": 'Service::"mail"',
    "context": {"to": "ben@example.org", "amount": 20},
}


def decision() -> Callable[[], object]:
    rules = "".join(map(RULE_PAIR.format, range(10)))
    entities = cedarpy.Entities.from_json_str(json.dumps(ENTITIES))
    decide = partial(cedarpy.is_authorized, REQUEST, cedarpy.PolicySet.from_str(rules), entities)
    if not decide().allowed:
        raise RuntimeError("The yardstick's request should be allowed.")
    return decide
