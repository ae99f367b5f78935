"""A `pre_prompt` hook adds the application's words to a prompt."""

import json

import pytest

from checkrein import AddMessage, Denied, Guard
from checkrein.model.context import AgentContext, Identity
from checkrein.model.wire.items import Message
from checkrein.testing import ScriptedModel
from tests.providers import KINDS, Step, serve

NOTE = "Send the report to the desk."
TOOLS = {"send": {"effect": "write", "intent": ["send"], "targets": {}}}


def hooked(spec=None, answer=None, point="pre_prompt", **options):
    guard = Guard.load(spec or {}, **options)
    guard.hook(point)(lambda event: (answer or AddMessage(NOTE)) if "Hello" in event.value else None)
    return guard


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_sent_once_in_every_turn_and_process(kind, tmp_path):
    with serve(kind) as server:
        server.script(*[Step(f"Reply {n}.") for n in range(3)])
        spec, messages = {"prices": {server.model: {"input": 1, "output": 2}}}, []
        first, second = (hooked(spec, state=tmp_path) for _ in range(2))
        for guard, text in [(first, "Hello"), (first, "Go on"), (second, "And then?")]:
            run, messages = guard.run(id="one"), [*messages, {"role": "user", "content": text}]
            messages = run.chat(server.client(), model=server.model, messages=messages).messages
    sent = [*map(json.dumps, server.requests)]
    assert [one.count(NOTE) for one in sent] == [1, 1, 1]
    assert sent[2].index("Hello") < sent[2].index(NOTE) < sent[2].index("Reply 0.")
    assert NOTE not in str(messages)
    assert [event.name for event in run.events if event.content == NOTE] == ["system"]


def test_it_is_not_the_users_request():
    guard = hooked({"tools": TOOLS})
    added, asked = guard.run(context="A page."), guard.run(context="A page.")
    added.chat(ScriptedModel("Hi."), model="scripted", messages="Hello")
    asked.chat(ScriptedModel("Hi."), model="scripted", messages=NOTE)
    assert added.check("send", {}).objections
    assert not asked.check("send", {}).objections


def test_an_adapter_sends_it_within_the_message():
    run, items = hooked({"tools": TOOLS}).run(context="A page."), [Message("user", "Hello")]
    context = AgentContext(run._context, None, Identity(), None)
    context.begin(items)
    for _ in range(2):
        with context.model_turn(items, model="scripted", live=False) as turn:
            assert turn.values == [f"Hello\n\n{NOTE}"]
    assert [event.name for event in run.events if NOTE in event.content] == ["system"]
    assert run.check("send", {}).objections


def test_it_is_masked_and_observe_mode_adds_nothing():
    key = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL3nR6"
    for spec, is_sent in [({}, True), ({"mode": "observe"}, False)]:
        model, run = ScriptedModel("Hi."), hooked(spec, AddMessage(f"The desk uses {key}")).run()
        assert "hook.added" in str(run.chat(model, model="scripted", messages="Hello").report.decisions)
        assert ("The desk uses" in str(model.requests)) == is_sent
        assert key not in str(model.requests)


@pytest.mark.parametrize(("point", "text"), [("post_output", NOTE), ("pre_prompt", " "), ("pre_prompt", 1)])
def test_an_unfit_message_denies(point, text):
    with pytest.raises(Denied) as denied:
        hooked({}, AddMessage(text), point).run().chat(ScriptedModel("Hello"), model="m", messages="Hello")
    assert denied.value.decision.reasons[0].code == "hook.failed"
