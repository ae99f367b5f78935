import math
from types import MappingProxyType

import pytest


@pytest.mark.parametrize(
    ("tool", "args", "verdict"),
    [
        ("read", {"pair": (1, 2)}, "allow"),
        ("read", MappingProxyType({"pair": (1, 2)}), "allow"),
        ("refund", {"amount": 20}, "ask"),
        ("unknown", {}, "deny"),
        ("send", {"to": math.inf}, "deny"),
        ("send", {"to": object()}, "deny"),
    ],
)
def test_every_call_runs_unchanged_and_its_verdict_is_recorded(
    load, call, handler, trail, tool, args, verdict
):
    guard = load(mode="observe")
    assert call(guard.run(approver=lambda request: False), tool, args, handler) == "done"
    assert (handler.calls, trail(guard)) == ([args], [verdict, "ok"])
    assert next(guard.store.audit.records())["enforced"] is False


def test_a_function_runs_with_no_manifest_no_run_and_any_argument(load, trail, caplog):
    guard, thing = load(mode="observe"), object()

    @guard.tool
    def echo(value: int):
        return value

    assert echo(thing) is thing
    with guard.run():
        assert echo(thing) is thing
    assert trail(guard) == ["deny", "deny", "ok"]
    assert "observe mode" in caplog.text


def test_a_result_that_would_be_withheld_is_returned(load, call):
    stream = iter("abc")
    assert call(load(mode="observe").run(), "read", {}, lambda: stream) is stream


def test_calls_run_with_no_store_and_their_records_wait(load, call, handler, trail, tmp_path):
    (tmp_path / "blocked").touch()
    guard = load(tmp_path / "blocked" / "state", mode="observe")
    assert call(guard.run(), "refund", {}, handler) == "done"
    (tmp_path / "blocked").unlink()
    guard.close()
    assert trail(guard) == ["ask", "ok"]
