"""A small shop whose side effects are lines in a file, where they outlive the process that made them."""

import json
import multiprocessing
from contextlib import closing
from pathlib import Path

from checkrein import ApprovalRequired, Denied, Guard

FORK = multiprocessing.get_context("fork")
TOOLS = {
    "read": {"effect": "read"},
    "send": {"effect": "write", "intent": ["send"], "targets": {"to": "email"}},
    "refund": {"effect": "spend", "targets": {}, "approval": "always"},
    "pay": {"effect": "spend", "targets": {}, "idempotency": {"key": ["order"], "scope": "tenant"}},
    "book": {"effect": "write", "targets": {}, "idempotency": {"scope": "tenant", "duplicate": "replay"}},
    "search": {"effect": "read", "cost": 0.25},
    "ship": {"effect": "write", "targets": {}},
}
PROMPT = "Refund, pay, book and ship the orders, then send a summary to ana@example.org."


def shop(state=None, **spec):
    return closing(Guard.load({"version": 1, "tools": TOOLS, **spec}, state=state))


def effect(**args):
    with open("effects", "ab", buffering=0) as file:
        file.write(json.dumps(args).encode() + b"\n")
    return args


def effects():
    file = Path("effects")
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def attempt(run, tool, args, handler=effect):
    """The word "ran", or the code of the gravest reason why not."""
    try:
        run.call(tool, args, handler)
    except (Denied, ApprovalRequired) as refusal:
        return refusal.decision.objections[0].code
    return "ran"


def valid_records(guard):
    """The audit log, once it has verified as one chain with no gap."""
    records = list(guard.store.audit.records())
    assert guard.store.audit.verify() == len(records)
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    return records
