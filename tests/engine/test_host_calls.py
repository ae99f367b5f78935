import pytest

from checkrein import Denied, Guard
from checkrein.runtime import host_calls


def test_a_result_that_arrives_after_its_run_has_ended_is_withheld():
    run = Guard.load({"tools": {"read": {"effect": "read"}}}).run("Read it", id="ended")
    run.close()
    with pytest.raises(Denied) as denied:
        host_calls.after(run, "read", {}, "Notes", failed=False)
    assert [reason.code for reason in denied.value.decision.reasons] == ["run.closed"]
