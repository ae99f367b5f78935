import asyncio

import orjson
import pytest

from checkrein import UsageError
from checkrein.model.wire.items import Usage
from checkrein.model.wire.provider import provider_of
from checkrein.testing import ScriptedModel, ScriptExhausted, call

BODY = {"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]}


def collected(model, events):
    collector = model.format.collector()
    text = "".join(map(collector.feed, events))
    assert text == collector.turn().text
    return collector.turn()


async def listed(events):
    return [event async for event in events]


@pytest.fixture(params=["send", "asend", "stream", "astream"])
def ask(request):
    return {
        "send": lambda model: model.format.turn(model.send(BODY)),
        "asend": lambda model: model.format.turn(asyncio.run(model.asend(BODY))),
        "stream": lambda model: collected(model, model.stream(BODY)),
        "astream": lambda model: collected(model, asyncio.run(listed(model.astream(BODY)))),
    }[request.param]


@pytest.mark.parametrize(
    ("turn", "text", "calls"),
    [
        ("Hello there, 語.", "Hello there, 語.", []),
        ("", "", []),
        (call("find", tool="saw", n=2), "", [("find", {"tool": "saw", "n": 2})]),
        ([call("a"), call("a", x=[1])], "", [("a", {}), ("a", {"x": [1]})]),
        (lambda body: body["messages"][-1]["content"] * 2, "HiHi", []),
    ],
)
def test_each_kind_of_turn(ask, turn, text, calls):
    model = ScriptedModel(turn)
    answer = ask(model)
    assert (answer.text, answer.usage, answer.finish) == (text, Usage(10, 5), "stop")
    made = [each for message in answer.messages for each in message.get("tool_calls", ())]
    assert [(each["function"]["name"], orjson.loads(each["function"]["arguments"])) for each in made] == calls
    assert len({each.id for each in answer.calls}) == len(calls)
    assert (model.requests, model.remaining) == ([BODY], 0)


def test_an_exception_is_a_turn_and_the_script_ends_clearly(ask):
    model = ScriptedModel(TimeoutError("slow"), "Done.", usage=None)
    with pytest.raises(TimeoutError, match="slow"):
        ask(model)
    assert model.remaining == 1
    assert ask(model).usage is None
    with pytest.raises(ScriptExhausted, match="no turn 3: it ends after 2"):
        ask(model)


@pytest.mark.parametrize("turn", [None, 3, [], ["a", "b"], {"content": "a"}, TimeoutError])
def test_a_bad_turn_is_refused(turn):
    with pytest.raises(UsageError, match="Turn 2"):
        ScriptedModel("a", turn)
    with pytest.raises(UsageError, match="Turn 1"):
        ScriptedModel(lambda _: turn).send(BODY)


def test_bad_arguments_are_refused():
    with pytest.raises(UsageError, match="must be JSON"):
        call("a", x=object())
    with pytest.raises(UsageError, match="chunk_size"):
        ScriptedModel(chunk_size=0)


def test_it_is_its_own_provider():
    model = ScriptedModel()
    assert provider_of(model) is model
    assert model.live is False
