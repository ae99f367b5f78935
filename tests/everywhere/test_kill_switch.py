"""What an operator has stopped does not run, whichever entry point it comes through."""

from contextlib import closing, suppress

import pytest

from checkrein import Denied, Guard
from checkrein.integrations.adapter import Identity
from checkrein.testing.conformance import Plan, Step
from checkrein.workflows import Workflows
from tests.everywhere.office import PROMPT, READ, SEND, SPEC, Office, Script, functions, until, verdict
from tests.everywhere.ways import ADAPTERS, WAYS, agent_token, driver_of, step_of

LOOK, ANA = (READ, {}), (SEND, {"to": "ana@example.org"})
STOPPED = "deny switch.stopped"
NAMELESS = ("hook", "mcp_without_task")  # their runs have no agent
ON_THE_STORE = [name for name in WAYS if name != "replay"]  # a replay has a scratch store
IN_PROCESS = ["call_sync", "call_async", "decorator", "workflow", "chat", "chat_async", *ADAPTERS]


def stopped(place):
    """The tools, or None for a model call, whose denial by the switch is on record."""
    return until(
        lambda: {
            one.get("tool")
            for one in place.records()
            if one["type"] == "decision" and verdict(one) == STOPPED
        }
    )


@pytest.mark.parametrize("name", ON_THE_STORE)
def test_a_stopped_tool_is_denied_and_others_go_on(place, name):
    place.guard.switches.stop(tool=SEND, by="ana")
    with WAYS[name](place) as way:
        seen = place.play(way, Script([LOOK, ANA]))
    if seen.verdicts is None:
        assert (place.office.ran, stopped(place)) == (1, {SEND})
    else:
        assert seen.verdicts == ["allow", STOPPED]


@pytest.mark.parametrize("name", ON_THE_STORE)
def test_a_stopped_agent_does_nothing(place, name):
    place.guard.switches.stop(**{"everything": True} if name in NAMELESS else {"agent": "lead"}, by="ana")
    with WAYS[name](place) as way:
        seen = place.play(way, Script([LOOK], agent="lead"), may_raise=True)
    assert place.office.ran == 0
    assert stopped(place) if seen.verdicts is None else seen.verdicts == [STOPPED]


@pytest.mark.parametrize("switch", [{"tool": READ}, {"agent": "lead"}, {"tenant": "acme"}], ids=repr)
def test_dry_runs_deny_too(place, switch):
    place.guard.switches.stop(**switch, by="ana")
    server = place.serve(SPEC)
    client = server.client(token=agent_token(server, "lead"))
    client.post("/v1/runs", json={"id": "dry"}).raise_for_status()
    assert verdict(client.post("/v1/runs/dry/check", json={"tool": READ, "args": {}}).json()) == STOPPED

    run = place.guard.run(PROMPT, agent="lead", tenant="acme")
    assert [reason.code for reason in run.check(*LOOK).objections] == ["switch.stopped"]
    place.guard.switches.resume(**switch, by="ana")
    assert not run.check(*LOOK).objections


@pytest.mark.parametrize("name", IN_PROCESS)
def test_a_run_that_a_tool_started_stops_with_the_tools_agent(place, name):
    outcomes = []

    def delegate():
        child = place.guard.run("Read the page.", agent="helper")
        outcomes.append(child.call(READ, {}, lambda: "ran"))
        place.guard.switches.stop(agent="lead", by="ana")
        try:
            outcomes.append(child.call(READ, {}, lambda: "ran"))
        except Denied as denial:
            outcomes.extend(reason.code for reason in denial.decision.objections)
        return "Done."

    with WAYS[name](place) as way:
        place.play(way, Script([LOOK], [delegate], agent="lead"), may_raise=True)
    assert outcomes == ["ran", "switch.stopped"]


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_sub_agent_stops_with_the_agent_that_delegated_to_it(place, name):
    spec = SPEC | {"tools": SPEC["tools"] | {"helper": {"effect": "read", "egress": False}}}
    with closing(Guard.load(spec)) as guard:
        office = Office(Script([], [lambda: str(guard.switches.stop(agent="lead", by="ana"))]), place.state)
        steps = [step_of(LOOK), step_of(LOOK), Step("Done.")]
        helper = Plan("helper", steps, [functions(office.answer)[READ]])
        lead = Plan("lead", [step_of(("helper", {"task": "Read it twice."})), Step("Done.")], [], [helper])
        with suppress(Exception):  # each framework raises the denial of a model call in its own way
            driver_of(name)(guard, lead, Identity(), "async").send(PROMPT)
    assert (office.ran, len(helper.requests)) == (1, 1)
    assert stopped(place)


def test_a_child_workflow_stops_with_its_parents_agent():
    with closing(Guard.load(SPEC | {"workflows": {"poll_seconds": 0.02}})) as guard:
        workflows = Workflows(guard)

        @guard.tool()
        def office__read() -> bool:
            return guard.switches.stop(agent="lead", by="ana")

        @workflows.workflow
        def child(_: None) -> list:
            first = office__read()
            try:
                return [first, office__read()]
            except Denied as denial:
                return [first, *(reason.code for reason in denial.decision.objections)]

        @workflows.workflow
        def parent(_: None) -> list:
            return child.child(None, agent="helper").result()

        with workflows:
            assert parent.start(None, agent="lead").result(20) == [True, "switch.stopped"]
