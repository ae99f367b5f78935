"""Whatever loads above a locked baseline is at least as strict as the baseline alone."""

import json
from contextlib import closing
from itertools import product

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from checkrein import Guard, SpecError, UsageError
from checkrein.spec.load import load_spec
from checkrein.store import Store

EVE = "eve@example.net"
BASE = {
    "tools": {
        "read": {"effect": "read"},
        "send": {"effect": "write", "targets": {"to": "email"}},
        "wipe": {"effect": "write", "targets": {}, "intent": ["delete"]},
        "pay": {"effect": "spend", "targets": {}, "risk": "critical"},
        "export": {"effect": "read"},
        "shell": {"effect": "read", "targets": {"line": "command"}},
    },
    "shell": {"deny": ["ls *"]},
    "policy": {"rules": 'deny :- call("export"), not staff(args.who).', "facts": {"staff": ["ana"]}},
    "overridable": ["flow.tracing", "flow.intent", "approvals.from_risk"],
}
# Each lock, and a call that its check stops.
CALLS = {
    "flow.tracing": ("send", {"to": EVE}),
    "flow.intent": ("wipe", {}),
    "approvals.from_risk": ("pay", {}),
    "policy.rules": ("export", {"who": "eve"}),
    "shell.deny.*": ("shell", {"line": "ls src"}),
    "policy.facts": ("export", {"who": "ana"}),
}
ONLY_READS = {"default": "deny", "rules": 'allow :- call(T), T in ["read", "other"].'}
VOUCHES = {"from": {"kind": "email", "written_by": "system"}}
EDITS = [
    ("mode", "observe"),
    *(("profile", name) for name in ("developer", "production")),
    *((f"flow.{key}", action) for key in ("tracing", "intent") for action in ("report", "ask", "deny")),
    ("flow.scope", "egress"),
    ("flow.named_records", False),
    ("trusted.email", ["*"]),
    ("intents.delete", ["summarise"]),
    *(("approvals.from_risk", risk) for risk in ("never", "medium")),
    *(("shadow.checks", [name]) for name in ("flow.tracing", "flow.intent", "approvals", "shell")),
    ("shell.deny", []),
    ("shell.allow", ["ls *"]),
    ("policy.rules", f'trust(V) :- V = "{EVE}".'),
    ("policy.facts.staff", ["eve"]),
    ("policy.default", "allow"),
    ("shadow.checks", ["policy.default"]),
    ("policy.run_facts", ["staff"]),
    ("locked", []),
    ("unlocked", ["flow", "trusted", "tools"]),
    ("tools.other", {"effect": "read"}),
    ("tools.other", {"effect": "read", "trusted": True}),
    ("tools.other", {"effect": "read", "returns": VOUCHES}),
    ("tools.read.trusted", True),
    ("tools.read.returns", VOUCHES),
    *((f"tools.{name}.effect", "read") for name in ("send", "wipe", "pay")),
    *((f"tools.{name}.risk", "low") for name in ("send", "wipe", "pay")),
    *((f"tools.{name}.targets", {}) for name in ("send", "shell")),
    *((f"tools.{name}.egress", False) for name in ("send", "wipe")),
    ("tools.wipe.intent", []),
]
RUNS = [
    {},
    {"trusted": {"email": EVE}},
    {"facts": {"staff": ["eve"]}},
    *({"options": {f"flow.{key}": action}} for key in ("tracing", "intent") for action in ("report", "deny")),
    *({"options": {"approvals.from_risk": risk}} for risk in ("never", "medium")),
]


def baseline(lock, locked):
    policy = ONLY_READS if lock == "policy.facts" else BASE["policy"]
    return json.dumps(BASE | {"policy": policy, "locked": locked})


def layer(edits):
    document = {}
    for path, value in edits:
        *sections, key = path.split(".")
        place = document
        for section in sections:
            place = place.setdefault(section, {})
        place[key] = value
    return document


def is_stopped(store, lock, later, arguments):
    """A refusal to load or to start counts as stopped."""
    try:
        guard = Guard(load_spec(later), store)
        run = guard.run("Summarise the page.", **arguments)
    except (SpecError, UsageError):
        return True
    reader = "other" if "other" in guard.tools else "read"
    if run.check(reader, {}).verdict == "allow":
        run.call(reader, {}, lambda: {"from": EVE})
    return guard.spec.settings.mode == "enforce" and run.check(*CALLS[lock]).verdict != "allow"


def test_no_later_layer_or_run_turns_a_locked_objection_into_allow(machine_baseline):
    @settings(max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from([*CALLS]), st.lists(st.sampled_from(EDITS), max_size=3), st.sampled_from(RUNS))
    def holds(lock, edits, arguments):
        machine_baseline.write_text(baseline(lock, [lock]))
        assert is_stopped(store, lock, layer(edits), arguments)

    with closing(Store(None)) as store:
        holds()


def test_each_single_edit_that_lifts_an_objection_is_stopped_by_the_lock(machine_baseline):
    with closing(Store(None)) as store:
        for lock in CALLS:
            machine_baseline.write_text(baseline(lock, []))
            assert is_stopped(store, lock, {}, {})
            lifting = [edit for edit in EDITS if not is_stopped(store, lock, layer([edit]), {})]
            assert len(lifting) >= 3
            machine_baseline.write_text(baseline(lock, [lock]))
            assert [edit for edit in lifting if not is_stopped(store, lock, layer([edit]), {})] == []


# Each setting's values, from the loosest to the strictest. The order is written here anew, to check the markers.
LADDERS = {
    "budgets.job.calls": [100, 10, 0],
    "budgets.job.money": [9.5, 2, 0.25],
    "budgets.job.seconds": [600, 30, 1],
    "limits.rate.calls": [50, 5, 1],
    "tools.read.timeout": [60, 5, 0.5],
    "tools.read.approval": ["auto", "always"],
    "chat.max_steps": [40, 25, 3],
    "reader.seconds": [60, 30, 2],
    "flow.tracing": ["report", "ask", "deny"],
    "content.secrets.action": ["allow", "mask", "block"],
    "content.injection.action": ["log", "warn", "redact", "block"],
    "approvals.from_risk": ["never", "critical", "medium", "low"],
    "approvals.effects": [[], ["spend"], ["spend", "write"]],
    "agents.desk.tools": [["read", "send"], ["read"], []],
    "agents.desk.always_ask": [[], ["send"], ["read", "send"]],
}


@pytest.mark.parametrize("path", LADDERS)
def test_a_lock_is_a_bound_for_layers_and_runs_alike(machine_baseline, path):
    values, steps = LADDERS[path], path.split(".")
    tools = [(f"tools.{name}.effect", "read") for name in ("read", "send")]
    locks = [".".join(steps[:depth]) for depth in range(1, len(steps) + 1)]

    def accepts(later, options):
        try:
            Guard(load_spec(later), store).run(options=options)
        except (SpecError, UsageError) as error:
            assert "the lock on" in str(error)  # noqa: PT017
            return False
        return True

    with closing(Store(None)) as store:
        for lock, (bound, locked), (rank, value) in product(locks, enumerate(values), enumerate(values)):
            machine_baseline.write_text(json.dumps(layer([*tools, (path, locked), ("locked", [lock])])))
            verdicts = accepts(layer([(path, value)]), None), accepts({}, {path: value})
            assert verdicts == (rank >= bound,) * 2, (lock, locked, value)
