import asyncio
import json
import threading

import pytest

from checkrein.core.errors import UsageError
from checkrein.model.wire import provider as providers
from checkrein.model.wire.items import Definition, Request, Result, Usage
from checkrein.model.wire.provider import provider_of
from tests.providers import KINDS, Step, serve

MODES = ["send", "stream", "asend", "astream", "thread-asend", "thread-astream"]
TOOLS = [Definition("look", "Look up.", {"type": "object", "properties": {"q": {"type": "string"}}})]
CALLS = [("look", {"q": "café", "snake_case": None}), ("look", {})]


@pytest.fixture(params=KINDS)
def server(request):
    with serve(request.param) as server:
        yield server


def ask(server, mode, more=(), **fields):
    provider = provider_of(server.async_client() if mode.startswith("a") else server.client())
    format = provider.format
    messages = [format.text_message("system", "Be brief."), format.text_message("user", "Hi"), *more]
    body = format.body(Request(server.model, messages, tools=TOOLS, stream="stream" in mode, **fields))
    if mode.endswith("send"):
        return format.turn(provider.send(body) if mode == "send" else asyncio.run(provider.asend(body)))

    async def gather():
        return [event async for event in provider.astream(body)]

    collector = format.collector()
    text = "".join(map(collector.feed, provider.stream(body) if mode == "stream" else asyncio.run(gather())))
    assert text == collector.turn().text
    return collector.turn()


def data(call):
    return json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments


@pytest.mark.parametrize("mode", MODES)
def test_parallel_calls_and_thinking_go_round(server, mode):
    server.script(Step("Let me look.", CALLS, thinking="Pondering this."), Step("Found it.", usage=(30, 2)))
    first = ask(server, mode)
    assert (first.text, first.usage, first.finish, first.attached) == (
        "Let me look.",
        Usage(10, 5),
        "stop",
        [],
    )
    assert [(call.tool, data(call)) for call in first.calls] == CALLS
    assert len({call.id for call in first.calls} - {None, ""}) == 2
    format = provider_of(server.client()).format
    results = [Result(call.id, f"answer {n}", call.tool, bool(n)) for n, call in enumerate(first.calls)]
    more = [format.rewrite(each, lambda _, value: value) for each in first.messages + format.results(results)]
    assert more == first.messages + format.results(results)
    second = ask(server, mode, more, volatile="It is noon.", instruction="Cite.", max_tokens=99)
    assert (second.text, second.calls, second.usage) == ("Found it.", [], Usage(30, 2))
    sent = json.dumps(server.requests[1])
    assert all(
        sent.count(each) == 1 for each in ("Pondering this.", "answer 1", "Cite.", "Be brief.", ": 99")
    )
    assert sent.index("answer 1") < sent.index("It is noon.")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("chunk", [1, 1000])
def test_streamed_equals_whole(kind, chunk, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda _: next(ids))
    turns = []
    for mode in ("send", "stream"):
        ids = iter("ab")
        with serve(kind) as server:
            server.script(Step("Grüße 🌍\nbye", CALLS, chunk=chunk, thinking="Hm."))
            turns.append(ask(server, mode))
    assert turns[0] == turns[1]


@pytest.mark.parametrize("mode", MODES[:4])
def test_endings_and_errors(server, mode):
    server.script(Step("a", usage=None), Step("a", finish="length"), Step(finish="filtered"))
    assert [(turn.usage, turn.finish) for turn in (ask(server, mode) for _ in range(3))] == [
        (None, "stop"),
        (Usage(10, 5), "length"),
        (Usage(10, 5), "filtered"),
    ]
    for status in (429, 500):
        server.script(Step(status=status))
        with pytest.raises(Exception, match=str(status)) as caught:
            ask(server, mode)
        assert type(caught.value).__module__.split(".")[0] in ("openai", "anthropic", "google")
    assert len(server.requests) == 5


@pytest.mark.parametrize("mode", ["stream", "astream"])
def test_a_cut_stream(server, mode):
    server.script(Step("Half a rep", CALLS, cut=True))
    turn = ask(server, mode)
    assert (turn.text, turn.finish, turn.usage) == ("Half a rep", "cut", None)


@pytest.mark.parametrize("mode", ["send", "stream"])
def test_broken_arguments_stay_broken(server, mode):
    server.script(Step(calls=[("look", '{"q": "x')]), Step("Sorry."))
    turn = ask(server, mode)
    if server.kind == "google":
        assert (turn.calls, turn.finish) == ([], "cut")
        return
    assert turn.calls[0].arguments == '{"q": "x'
    results = provider_of(server.client()).format.results([Result(turn.calls[0].id, "Bad.", "look", True)])
    assert ask(server, mode, turn.messages + results).text == "Sorry."


def test_the_server_wants_a_result_for_each_call(server):
    server.script(Step(calls=CALLS), Step("Unreached."))
    turn = ask(server, "send")
    results = provider_of(server.client()).format.results([Result(turn.calls[0].id, "ok", "look")])
    with pytest.raises(Exception, match="400"):
        ask(server, "send", turn.messages + results)


def test_a_schema_reaches_the_provider(server):
    server.script(Step("{}"))
    ask(server, "send", schema={"type": "object", "properties": {"verdict": {"type": "string"}}})
    assert "verdict" in json.dumps(server.requests[0])


def test_an_async_client_needs_achat(server):
    with pytest.raises(UsageError, match="achat"):
        provider_of(server.async_client()).send({})


@pytest.mark.parametrize("is_async", [False, True])
def test_leaving_a_stream_closes_the_connection(server, is_async):
    hung_up = threading.Event()

    class Endless(Step):
        def pieces(self, text):
            try:
                while text:
                    yield text
            finally:
                if text:
                    hung_up.set()

    server.script(Endless("word"))
    provider = provider_of(server.async_client() if is_async else server.client())
    request = Request(server.model, [provider.format.text_message("user", "Hi")], stream=True)

    async def leave():
        events, collector = provider.astream(provider.format.body(request)), provider.format.collector()
        while not collector.feed(await anext(events)):
            pass
        await events.aclose()
        return await asyncio.to_thread(hung_up.wait, 5)

    assert asyncio.run(leave())


@pytest.mark.parametrize("mode", MODES)
def test_test_mode_allows_only_loopback(server, mode, monkeypatch):
    monkeypatch.setenv("CHECKREIN_TEST_MODE", "1")
    server.script(Step("Local."))
    assert ask(server, mode).text == "Local."
    monkeypatch.setattr(providers, "_is_loopback", lambda host: False)
    with pytest.raises(UsageError, match="Test mode"):
        ask(server, mode)
    assert len(server.requests) == 1


def test_what_counts_as_loopback():
    hosts = [
        "localhost",
        "127.0.0.1",
        "::1",
        "127.0.0.1.example.org",
        "localhost.example.org",
        "192.0.2.1",
        "",
    ]
    assert list(filter(providers._is_loopback, hosts)) == hosts[:3]


def test_other_objects_are_no_clients():
    with pytest.raises(UsageError, match="not str"):
        provider_of("a model")
