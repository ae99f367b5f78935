"""Each gives a clear error or a denial, runs no tool by accident and loses no record."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from functools import reduce

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from checkrein import ApprovalRequired, Denied, StoreError, UsageError
from checkrein.core.values import MAX_ARGUMENT_BYTES, MAX_ARGUMENT_DEPTH, MAX_RESULT_BYTES
from checkrein.store import database


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


def circular():
    value = {}
    value["a"] = value["b"] = value
    return value


BAD_ARGUMENTS = {
    "list": ([1], "not a JSON object"),
    "none": (None, "not a JSON object"),
    "text of a list": ("[]", "not a JSON object"),
    "truncated": ('{"to": "ana@exa', "not valid JSON"),
    "empty text": ("", "not valid JSON"),
    "not UTF-8": (b'{"a": "\xff"}', "not valid JSON"),
    "NaN": ({"a": [float("nan")]}, "NaN"),
    "infinity": ({"a": float("-inf")}, "infinity"),
    "NaN in text": ('{"a": NaN}', "not valid JSON"),
    "surrogate": ({"a": "\ud800"}, "lone surrogate"),
    "surrogate key": ({"\udfff": 1}, "lone surrogate"),
    "surrogate in text": ('{"a": "\\ud800"}', "not valid JSON"),
    "wide integer": ({"a": 2**64}, "64 bits"),
    "number key": ({1: 1}, "not JSON"),
    "object": ({"a": object()}, "not JSON"),
    "deep": (nested(MAX_ARGUMENT_DEPTH + 1), "deeper than 64"),
    "very deep": (nested(5000), "deeper than 64"),
    "deep text": ('{"a":' * 100 + "1" + "}" * 100, "deeper than 64"),
    "circular": (circular(), "deeper than 64"),
    "large": ({"a": "x" * MAX_ARGUMENT_BYTES}, "larger than 4 MB"),
    "large text": (" " * MAX_ARGUMENT_BYTES + "{}", "larger than 4 MB"),
}


@pytest.mark.parametrize("case", BAD_ARGUMENTS)
def test_bad_arguments_are_denied(guard, call, handler, trail, case):
    args, cause = BAD_ARGUMENTS[case]
    with pytest.raises(Denied, match=cause):
        call(guard.run(), "read", args, handler)
    assert (handler.calls, trail(guard)) == ([], ["deny"])


def test_arguments_at_the_limits_pass(guard):
    for args in (nested(MAX_ARGUMENT_DEPTH), {"a": "x" * (MAX_ARGUMENT_BYTES - 8)}, {"a": [[]] * 100}):
        assert guard.run().begin("read", args).args == args


@pytest.mark.parametrize("name", [None, 7, ["read"], "", "\ud800", "two words", "x" * 65])
def test_an_unreadable_tool_name_is_denied_and_not_recorded(guard, call, handler, name):
    with pytest.raises(Denied):
        call(guard.run(), name, {}, handler)
    assert [record["tool"] for record in guard.store.audit.records()] == ["(unreadable name)"]


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (lambda: "x" * MAX_RESULT_BYTES, "larger than 16 MB"),
        (lambda: nested(300), "deeper than 200"),
        (circular, "deeper than 200"),
        (lambda: (line for line in ["text"]), "stream"),
    ],
)
def test_a_result_that_cannot_be_read_whole_is_withheld(guard, call, trail, handler, cause):
    with pytest.raises(Denied, match=cause):
        call(guard.run(), "read", {}, handler)
    assert trail(guard) == ["allow", "withheld"]


def test_a_handler_s_error_propagates_and_is_recorded(guard, call):
    error = LookupError("\ud800")

    def broken():
        raise error

    with pytest.raises(LookupError) as raised:
        call(guard.run(), "read", {}, broken)
    *_, last = guard.store.audit.records()
    assert (raised.value, last["outcome"], last["error"]) == (error, "error", "LookupError")


FIELDS = st.sampled_from(["to", "amount", "id", "url"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["1e999", "a@b.c"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner),
    max_leaves=8,
)


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(args=st.dictionaries(FIELDS, VALUES), result=VALUES)
def test_no_shape_of_value_breaks_a_check(load, codes, mode, args, result):
    pay = {
        "effect": "spend",
        "targets": {"to": "email", "id": "order_id", "url": "url"},
        "amount": "amount",
        "returns": {"id": {"kind": "order_id", "written_by": "system"}},
    }
    with closing(load(mode=mode, tools={"pay": pay})) as guard:
        run = guard.run("Pay 5", context="A page", approver=lambda request: True)
        found = codes(run.check("pay", args))
        assert "check.failed" not in found
        if mode == "observe" or not any(code.startswith(("arguments.", "network.")) for code in found):
            assert run.call("pay", args, lambda **_: result) is result


@pytest.fixture
def locked(guard, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.02)

    @contextmanager
    def hold():
        with closing(
            sqlite3.connect(guard.store.backend.folder / "checkrein.db", isolation_level=None)
        ) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    return hold


def test_a_locked_store_runs_nothing_and_catches_up(guard, call, handler, trail, locked):
    run = guard.run()
    permit = run.begin("read", {})
    with locked():
        assert permit.finish("text") == "text"
        for tool in ("read", "refund"):
            with pytest.raises(Denied, match="locked"):
                call(run, tool, {}, handler)
    assert (handler.calls, guard.approvals.pending()) == ([], [])
    call(run, "read", {}, handler)
    assert trail(guard) == ["allow", "ok", "deny", "deny", "allow", "ok"]
    assert guard.store.audit.verify() == 6


def test_a_locked_store_does_not_use_up_an_approval(guard, trail, locked):
    run = guard.run()
    with pytest.raises(ApprovalRequired) as asked:
        run.begin("refund", {})
    with locked(), pytest.raises(StoreError, match="locked"):
        guard.approvals.approve(asked.value.approval_id, by="kim")
    guard.approvals.approve(asked.value.approval_id, by="kim")
    with locked(), pytest.raises(Denied, match="locked"):
        run.begin("refund", {})
    run.begin("refund", {})
    assert trail(guard) == ["ask", "approved", "deny", "allow"]


# A limit on file size makes writes fail as they do on a full disk.
FILL_THE_DISK = """
import resource
from checkrein import Denied, Guard

run, ran = Guard.load({"version": 1, "tools": {"read": {"effect": "read"}}}).run(), []
run.call("read", {}, lambda: ran.append(1))
roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, roomy[1]))
try:
    for _ in range(1000):
        run.call("read", {}, lambda: ran.append(1))
except Denied as denial:
    print(len(ran), denial)
resource.setrlimit(resource.RLIMIT_FSIZE, roomy)
"""


def test_a_full_disk_runs_nothing_more_and_loses_no_record(guard, trail):
    done = subprocess.run([sys.executable, "-c", FILL_THE_DISK], capture_output=True, text=True, check=True)
    ran = int(done.stdout.split()[0])
    assert "the disk is full" in done.stdout
    assert trail(guard) == ["allow", "ok"] * ran + ["deny"]
    assert guard.store.audit.verify() == 2 * ran + 1


@pytest.mark.parametrize("depth", [130, 300, 500])
def test_json_text_that_nests_too_deeply_is_refused_by_name(guard, depth):
    run, text = guard.run("Hi"), '{"children":[' * depth + "1" + "]}" * depth
    with pytest.raises(UsageError, match="nests too deeply"):
        run.reply(text)
    with pytest.raises(UsageError, match="nests too deeply"):
        run.record(text, role="context")
    with pytest.raises(Denied, match="nests too deeply"):
        run.call("read", {}, lambda: text)
