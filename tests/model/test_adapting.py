from contextlib import closing

import pytest

from checkrein import Denied, Guard, Unguardable
from checkrein.model.client_call import ClientCall
from checkrein.model.wire.items import Call, Definition
from checkrein.runtime.adapter import Adapter

READ = Call("c1", "read", {})


@pytest.fixture
def context(guard):
    return Adapter(guard).open("thread", "clerk", None)


def denials(guard):
    records = [record for record in guard.store.audit.records() if record.get("verdict") == "deny"]
    return [(record["tool"], reason["code"]) for record in records for reason in record["reasons"]]


def test_an_admitted_call_does_not_leave_a_run_that_has_ended(context, codes):
    call = ClientCall(context, READ)
    call.hand_over()
    call.require_unstopped()
    context._run.close()
    with pytest.raises(Denied) as denied:
        call.require_unstopped()
    assert codes(denied.value.decision) == ["run.closed"]


def test_a_run_that_has_ended_takes_no_message(context, codes):
    context.framework_said("Handed over.")
    context._run.close()
    with pytest.raises(Denied) as denied:
        context.framework_said("Handed back.")
    assert codes(denied.value.decision) == ["run.closed"]


def test_an_adapters_own_objection_is_recorded_and_told(guard, context):
    outcome = context.tool_call(READ).deny(Denied.because("hook.objected", "Not today.", suggestion="Wait."))
    assert outcome.refused
    assert "Not today." in outcome.text
    assert denials(guard) == [("read", "hook.objected")]


@pytest.mark.parametrize(("has_tool", "code"), [(True, "schema.invalid"), (False, "manifest.unknown_tool")])
def test_a_call_that_the_framework_turns_away_is_recorded(guard, context, has_tool, code):
    context.tool_call(READ).turned_away(has_tool=has_tool)
    assert denials(guard) == [("read", code)]


def test_a_runs_options_narrow_what_its_model_is_offered():
    spec = {
        "tools": {"read": {"effect": "read"}, "web_search": {"effect": "read"}},
        "agents": {"clerk": {}},
        "overridable": ["agents.*.tools"],
    }
    with closing(Guard.load(spec)) as guard, guard.run("Hi", options={"agents.clerk.tools": ["read"]}):
        context = Adapter(guard).open(None, "clerk", None)
        assert [name for name in spec["tools"] if context.offer(Definition(name, None, None))] == ["read"]
        with pytest.raises(Unguardable, match="web_search"):
            context.admit_hosted("web_search")
