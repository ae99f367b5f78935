from contextlib import closing

import pytest

from checkrein import Answer, ApprovalRequired, Denied, Guard, SpecError

TOOLS = {"send": {"effect": "write", "targets": {"to": "email"}}, "read": {"effect": "read"}}
AGENTS = {
    "lead": {"delegates": ["desk", "clerk"]},
    "desk": {"always_ask": ["send"], "delegates": ["writer", "clerk"], "grants": [{"tool": "send"}]},
    "writer": {},
    "clerk": {},
}
ANA = {"to": "ana@example.org"}


def load(agents=AGENTS):
    return closing(Guard.load({"tools": TOOLS, "agents": agents}))


@pytest.mark.parametrize(
    ("lead", "agent", "verdict"),
    [
        ("desk", None, "ask"),
        ("desk", "writer", "ask"),
        ("lead", "desk", "ask"),
        ("lead", "writer", "ask"),
        (None, "desk", "ask"),
        ("lead", None, "allow"),
        ("lead", "clerk", "allow"),
        ("writer", None, "allow"),
    ],
)
def test_it_binds_the_agent_and_whoever_works_for_it(lead, agent, verdict):
    with load() as guard:
        run = guard.run("Send it to ana@example.org.", agent=lead)
        assert run.check("send", ANA, agent=agent).verdict == verdict
        assert run.check("read", {}, agent=agent).verdict == "allow"


@pytest.mark.parametrize("id", [None, "child"])
def test_it_binds_child_runs(id):
    with load() as guard:
        run = guard.run(agent="lead")
        child = run.call(
            "read", {}, lambda: guard.run(agent="clerk", id=id).check("send", ANA).verdict, agent="desk"
        )
        assert child == "ask"
        assert guard.run(agent="clerk", parent=guard.run(agent="desk")).check("send", ANA).verdict == "ask"


def test_no_grant_or_remembered_approval_lifts_it():
    asked = []

    def approver(request):
        asked.append([reason.code for reason in request.decision.objections])
        return Answer(approved=True, remember=True)

    with load() as guard:
        run = guard.run(agent="desk", grants=[{"tool": "send", "args": ANA}], approver=approver)
        assert [run.call("send", ANA, lambda to: "Sent.") for _ in range(2)] == ["Sent."] * 2
        assert asked == [["agent.always_ask"]] * 2


def test_the_users_confirmation_does_not_settle_it():
    with load({"desk": {"always_ask": ["send"], "confirm": "user"}}) as guard:
        with pytest.raises(ApprovalRequired):
            guard.run("Send it to ana@example.org.").call("send", ANA, pytest.fail)
        assert len(guard.approvals.pending()) == 1


def test_an_unattended_agent_is_refused_and_told_why():
    with load({"desk": {"always_ask": ["send"], "unattended": True}}) as guard:
        run = guard.run("Send it to ana@example.org.")
        with pytest.raises(Denied):
            run.call("send", ANA, pytest.fail)
        assert "when `desk` or one of its delegates" in run.close()[0].steps[0]


def test_its_names_are_checked():
    with pytest.raises(SpecError, match=r"always_ask.*Did you mean `send`"):
        load({"desk": {"always_ask": ["sedn"]}})
    with load({"desk": {"always_ask": ["teleport"]}}) as guard, pytest.raises(SpecError, match="teleport"):
        guard.run()
