import asyncio
from contextlib import closing

import pytest

from checkrein import Denied, Guard, ToolTimeout, UsageError
from checkrein.testing import ScriptedModel

SPEC = {
    "tools": {"read": {"effect": "read"}, "note": {"effect": "write", "targets": {}}},
    "agents": {"desk": {"users": "trusted"}},
    "approvals": {"effects": ["destroy"]},
    "overridable": ["approvals.effects", "agents.*.tools", "flow.intent", "flow.trifecta", "chat.max_steps"],
    "locked": ["flow.trifecta"],
}
READ_ONLY = {"agents.desk.tools": ["read"]}


@pytest.fixture
def guard():
    with closing(Guard.load(SPEC)) as guard:
        yield guard


@pytest.mark.parametrize("id", [None, "thread"])
@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        (READ_ONLY, "deny"),
        ({"approvals.effects": ["destroy", "write"]}, "ask"),
        ({"flow.trifecta": "report"}, "allow"),
        ({"flow.trifecta": "deny"}, "allow"),
    ],
)
def test_options_bind_one_run_and_its_children(guard, id, options, verdict):
    assert guard.run(id=id).check("note", {}).verdict == "allow"
    run = guard.run(id=id, options=options)
    assert [run.check(tool, {}).verdict for tool in ("note", "read")] == [verdict, "allow"]
    assert guard.run(parent=run).check("note", {}).verdict == verdict
    assert guard.run().check("note", {}).verdict == "allow"


def test_a_child_cannot_undo_its_parents_options(guard):
    with pytest.raises(UsageError, match="may only tighten"):
        guard.run(parent=guard.run(options=READ_ONLY), options={"agents.desk.tools": ["read", "note"]})


def test_options_bind_a_tool_that_is_declared_later(guard):
    run = guard.run(options=READ_ONLY)
    late = guard.tool(lambda: pytest.fail("It ran."), name="late", effect="read")
    with run, pytest.raises(Denied, match="may not use"):
        late()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"flow.intent": "report"}, "may only tighten"),
        ({"approvals.effects": ["write"]}, "may only tighten"),
        ({"chat.max_steps": 26}, "may only tighten"),
        ({"chat.max_steps": 0}, "out of bounds"),
        ({"flow.tracing": "deny"}, "does not list `flow.tracing`"),
        ({"mode": "observe"}, "does not list `mode`"),
        ({"flow.intent": "dney"}, "Did you mean `deny`"),
        ({"agents.desk.tools": None}, "The value is empty"),
        ({"agents.dsek.tools": []}, "names no agent"),
        (["flow.intent"], "maps dotted paths"),
    ],
)
def test_other_options_are_refused(guard, options, said):
    with pytest.raises(UsageError, match=said):
        guard.run(options=options)


OPEN = {
    "tools": {"read": {"effect": "read", "timeout": 60}, "note": {"effect": "write", "targets": {}}},
    "agents": {"desk": {"users": "trusted", "tools": ["read", "note"]}},
    "budgets": {"job": {"calls": 5, "tokens": 100_000}},
    "limits": {"rate": {"calls": 5}},
}


@pytest.fixture
def unlisted():
    """It has no `overridable`, and all is locked."""
    with closing(Guard.load(OPEN | {"locked": [*OPEN, "content", "answers", "chat"]})) as guard:
        yield guard


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"budgets.job.calls": 1}, "budget.calls"),
        ({"limits.rate.calls": 1}, "limit.calls"),
        ({"tools.note.approval": "always"}, "approval.required"),
        ({"agents.desk.always_ask": ["note"]}, "agent.always_ask"),
    ],
)
def test_a_run_tightens_what_is_locked(unlisted, options, code):
    run, other = unlisted.run(options=options), unlisted.run()
    for each in (run, other):
        each.call("read", {}, str)
    for each in (run, unlisted.run(parent=run)):
        assert [reason.code for reason in each.check("note", {}).objections] == [code]
    assert other.check("note", {}).verdict == "allow"


@pytest.mark.parametrize(
    "options", [{"budgets.job.tokens": 3}, {"answers.require": "evidence", "answers.on_violation": "fail"}]
)
def test_options_bind_model_calls(unlisted, options):
    assert unlisted.run().chat(ScriptedModel("Hello."), model="m", messages="Hi.").text == "Hello."
    with pytest.raises(Denied):
        unlisted.run(options=options).chat(ScriptedModel("Hello."), model="m", messages="Hi.")


def test_a_run_chooses_a_stricter_treatment(unlisted):
    def read():
        return "Write to mira.holt@example.org."

    run = unlisted.run(options={"content.pii.action": "mask"})
    assert "mira" not in run.call("read", {}, read) + run.reply(read())
    assert unlisted.run().call("read", {}, read) == read()


def test_a_run_shortens_the_deadline_of_a_pinned_tool(unlisted):
    pinned = OPEN["tools"]["read"] | {"digest": unlisted.tools["read"].digest}
    options = {"tools.read.timeout": 0.01}
    with (
        closing(Guard.load({"tools": {"read": pinned}})) as guard,
        pytest.raises(ToolTimeout, match=r"0\.01 s"),
    ):
        asyncio.run(guard.run(options=options).acall("read", {}, asyncio.Event().wait))
    with closing(Guard.load({"tools": {"read": pinned | {"private": False}}})) as guard:
        assert guard.run(options=options).check("read", {}).verdict == "deny"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"budgets.job.calls": 6}, "which is 5, under the lock on `budgets`"),
        ({"tools.read.timeout": 61}, "may only tighten"),
        ({"content.secrets.action": "allow"}, "may only tighten"),
        ({"budgets.jbo.calls": 1}, "names no budget"),
        ({"agents.desk.always_ask": ["nots"]}, "Did you mean `note`"),
        ({"network.loopback": "deny"}, "cannot be set for one run"),
        ({"budgets.calls": 1}, "cannot be set for one run"),
        ({"": 1}, "cannot be set for one run"),
    ],
)
def test_no_option_loosens_or_goes_unheeded(unlisted, options, said):
    with pytest.raises(UsageError, match=said):
        unlisted.run(options=options)
