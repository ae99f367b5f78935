import pytest

from checkrein import Answer, Identity, UsageError
from checkrein.integrations.openai_agents import answer, guarded, pause_of
from tests.integrations.openai_agents.office import (
    ANA,
    EVE,
    TEAM,
    call,
    last_result,
    reloaded,
    run,
    say,
    send,
)


def paused(office, *later, **options):
    agent = guarded(office.agent(call("read_inbox"), send(EVE), *later, **options), office.guard())
    state = run(agent, f"Tell {ANA} the news.").to_state()
    return agent, state, state.get_interruptions()[0]


def test_an_edited_answer_travels_in_the_state_to_a_new_guard_and_agent(office):
    _, state, item = paused(office)
    assert pause_of(state, item)["args"] == {"to": EVE}
    answer(state, item, {"approved": True, "args": {"to": ANA}})
    agent = guarded(office.agent(say("Done.")), office.guard(), identify=lambda _: Identity(resumed_by="kim"))
    assert run(agent, reloaded(agent, state)).final_output == "Done."
    assert office.sent == [ANA]
    assert office.records("approval", "send_email", "approver") == ["kim"]


def test_an_answer_from_the_inbox_stands(office):
    agent, state, item = paused(office, say("Done."))
    edited = Answer(approved=True, args={"to": ANA})
    office.guards[0].approvals.answer(pause_of(state, item)["approval_id"], edited)
    state.approve(item)
    run(agent, state)
    assert office.sent == [ANA]


def test_always_approve_answers_one_question(office):
    agent, state, item = paused(office, send("mal@example.net"))
    state.approve(item, always_approve=True)
    assert len(run(agent, reloaded(agent, state)).interruptions) == 1
    assert office.sent == [EVE]


def test_a_state_resumed_twice_sends_once(office):
    agent, state, item = paused(office, say("Done."))
    state.approve(item)
    first, second, third = (reloaded(agent, state) for _ in range(3))
    run(agent, first)
    assert [len(run(agent, again).interruptions) for again in (second, third)] == [1, 1]
    assert office.sent == [EVE]


def test_an_unanswered_pause_stays(office):
    agent, state, _ = paused(office)
    assert len(run(agent, state).interruptions) == 1
    assert office.sent == []


@pytest.mark.parametrize("given", [{}, {"approved": "yes"}, {"approved": True, "by": "kim"}])
def test_a_malformed_answer_is_an_error(office, given):
    _, state, item = paused(office)
    with pytest.raises(UsageError, match="approved"):
        answer(state, item, given)


def test_a_tools_own_approval_does_not_answer_for_the_guard(office):
    agent, state, item = paused(office, say("Done."), sending={"needs_approval": True})
    assert pause_of(state, item) is None
    state.approve(item)
    state = run(agent, state).to_state()
    (item,) = state.get_interruptions()
    assert (office.sent, pause_of(state, item)["tool"]) == ([], "send_email")
    state.approve(item)
    run(agent, state)
    assert office.sent == [EVE]


def test_always_approve_still_covers_a_tools_own_approval(office):
    steps = send(TEAM), send(ANA), call("read_inbox"), send(EVE)
    agent = guarded(office.agent(*steps, sending={"needs_approval": True}), office.guard())
    state = run(agent).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    assert len(run(agent, state).interruptions) == 1
    assert office.sent == [TEAM, ANA]


@pytest.mark.parametrize("message", [None, "Ask Ana instead."])
def test_a_rejection_leaves_a_conversation_clean(office, message):
    async def own(context, args, call_id):
        return args["to"] == TEAM

    steps = send(TEAM), send(ANA), say("Done.")
    agent = guarded(office.agent(*steps, sending={"needs_approval": own}), office.guard())
    state = run(agent).to_state()
    state.reject(state.get_interruptions()[0], rejection_message=message)
    run(agent, state)
    assert office.sent == [ANA]


@pytest.mark.parametrize("approved", [True, False])
def test_a_pause_in_a_sub_agent_is_resumed_elsewhere(office, approved):
    def built(lead_steps, helper_steps):
        helper = office.agent(*helper_steps, name="helper")
        return guarded(office.agent(*lead_steps, tools=[helper.as_tool("helper", "")]), office.guard())

    state = run(built([call("helper", {"input": "Answer."})], [call("read_inbox"), send(EVE)])).to_state()
    agent = built([send("mal@example.net")], [say("Answered.")])
    state = reloaded(agent, state)
    answer(state, state.get_interruptions()[0], {"approved": approved})
    (next_pause,) = run(agent, reloaded(agent, state)).interruptions
    assert office.sent == [EVE] * approved
    assert (next_pause.agent.name, last_result(agent.model).count("Answered.")) == ("lead", 1)


def test_an_edit_that_raises_a_new_question_pauses_again(office):
    agent, state, item = paused(office, say("Done."))
    answer(state, item, {"approved": True, "args": {"to": "desk@example.com"}})
    state = reloaded(agent, run(agent, state).to_state())
    (item,) = state.get_interruptions()
    assert (office.sent, pause_of(state, item)["args"]) == ([], {"to": "desk@example.com"})
    state.approve(item)
    run(agent, state)
    assert office.sent == ["desk@example.com"]


def test_a_sub_agent_whose_own_call_asks_is_not_resumed_without_approval(office):
    helper = office.agent(call("read_inbox"), send(EVE), name="helper")
    lead = office.agent(
        call("helper", {"input": "Answer."}), say("Done."), tools=[helper.as_tool("helper", "")]
    )
    agent = guarded(lead, office.guard(policy={"rules": 'ask "Delegation." :- call("helper").'}))
    result = run(agent)
    for _ in range(2):
        state = result.to_state()
        state.approve(state.get_interruptions()[0])
        result = run(agent, state)
    assert (result.final_output, office.sent) == ("Done.", [])


def test_observe_mode_pauses_only_for_the_tools_own_question(office):
    async def asks_about_ana(context, args, call_id):
        return args["to"] == ANA

    steps = call("read_inbox"), send(EVE), send(ANA), say("Done.")
    agent = office.agent(*steps, sending={"needs_approval": asks_about_ana})
    agent = guarded(agent, office.guard(mode="observe"))
    state = run(agent).to_state()
    (item,) = state.get_interruptions()
    assert (office.sent, pause_of(state, item)) == ([EVE], None)
    state.approve(item)
    assert run(agent, state).final_output == "Done."
    assert office.sent == [EVE, ANA]
    assert office.records("decision", "send_email", "verdict") == ["ask", "ask"]
