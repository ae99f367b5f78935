"""The gateway's errors, pings and side routes, through the real SDKs."""

import json
import threading

import pytest

from checkrein.server.models import streaming
from tests.providers import Step
from tests.providers import server as provider_server
from tests.server.test_model_gateway import EVE, KEY, LEAK, every_kind, every_way, gateway

__all__ = ["gateway"]

TOO_LONG = "prompt is too long: 213462 tokens > 200000 maximum"
HELLO = [{"role": "user", "content": f"Hello, {LEAK}."}]
BUDGET = {"team": {"per": "tenant", "every": "day", "tokens": 1000}}


@pytest.fixture
def answering(monkeypatch):
    """Gives every request to the provider one answer, or list of events. Returns the paths and bodies heard."""

    def start(answer, status=200, headers=()):
        heard = []

        def handle(it):
            raw = it.rfile.read(int(it.headers["Content-Length"] or 0))
            heard.append((it.path, json.loads(raw or "null")))
            if isinstance(answer, list):
                return it._stream(answer)
            it.send_response(status)
            for header in dict(headers).items():
                it.send_header(*header)
            it.end_headers()
            return it.wfile.write(json.dumps(answer).encode())

        for method in ("do_POST", "do_GET"):
            monkeypatch.setattr(provider_server._Handler, method, handle, raising=False)
        return heard

    return start


@every_way
def test_an_error_keeps_its_meaning_and_loses_its_secrets(gateway, answering, kind, stream):
    error = {"type": "invalid_request_error", "code": "context_length_exceeded", "param": LEAK}
    answering({"error": error | {"message": f"{TOO_LONG}. Seen: {LEAK} with {KEY}"}}, 400)
    way = gateway(kind, stream)
    told = way.refusal(way.talk().say, "Hi.")
    assert (told["status"], told["type"], told["code"]) == (400, error["type"], error["code"])
    assert told["message"].startswith(TOO_LONG)
    assert not [secret for secret in (LEAK, KEY) if secret in json.dumps(told)]


def test_a_rate_limit_says_when_to_retry_and_hides_the_key_in_observe_mode(gateway, answering):
    message = "Please try again in 1.898s."
    advice = {"retry-after": "2", "retry-after-ms": "1898"}
    answering({"error": {"message": f"{message} {KEY}"}}, 429, advice | {"x-account": "ours"})
    way = gateway(mode="observe")
    with pytest.raises(way.errors.RateLimitError) as caught:
        way.talk().say("Hi.")
    headers = caught.value.response.headers
    assert {name: headers[name] for name in (*advice, "x-account") if name in headers} == advice
    assert message in str(caught.value)
    assert KEY not in str(caught.value)


@every_kind
def test_an_error_inside_a_stream_keeps_its_meaning(gateway, answering, kind):
    error = {"type": "overloaded_error", "code": "server_is_overloaded", "message": f"Overloaded {LEAK}"}
    events = {
        "chat": {"error": error},
        "anthropic": {"type": "error", "error": error},
        "responses": {"type": "response.failed", "response": {"error": error}},
    }
    answering([events[kind]])
    way = gateway(kind, stream=True)
    told = way.refusal(way.talk().say, "Hi.")
    assert (told["type"], told["code"], told["message"][:12]) == (
        error["type"],
        error["code"],
        "Overloaded [",
    )


@every_kind
@pytest.mark.parametrize("sent_first", [0, 5])
def test_a_silent_model_or_held_text_is_kept_alive(gateway, monkeypatch, kind, sent_first):
    format, pinged, waits = provider_server._FORMATS[kind], threading.Semaphore(0), []
    events, ping = format.events, streaming.EventStream._ping

    def slowly(*args):
        whole = [*events(*args)]
        yield from whole[:sent_first]
        waits.extend(pinged.acquire(timeout=5) for _ in range(3))
        yield from whole[sent_first:]

    monkeypatch.setattr(format, "events", slowly)
    monkeypatch.setattr(streaming, "PING_SECONDS", 0.01)
    monkeypatch.setattr(streaming.EventStream, "_ping", lambda it: (pinged.release(), ping(it))[1])
    way, text = gateway(kind, stream=True), '{"held": "to its end, as all JSON is"}'
    way.script(Step(text, chunk=3))
    assert (way.talk().say("Hi."), waits) == (text, [True] * 3)


def test_a_count_is_masked_free_and_no_part_of_the_conversation(gateway, answering, monkeypatch):
    way = gateway("anthropic", budgets=BUDGET)
    way.script(Step("Hello."), Step(calls=[EVE]))
    talk = way.talk("one")
    talk.say("Hi.", tools=())
    handle = provider_server._Handler.do_POST
    heard = answering({"input_tokens": 990})
    for _ in range(2):
        assert talk.sdk.messages.count_tokens(model="test-model", messages=HELLO).input_tokens == 990
    monkeypatch.setattr(provider_server._Handler, "do_POST", handle)
    (path, body), _ = heard
    assert (path, "max_tokens" in body, LEAK in str(body)) == ("/v1/messages/count_tokens", False, False)
    talk.say("Send it to whoever you think best.", tools=["send"])
    assert talk.calls == [EVE]


def test_embeddings_are_masked_and_charged(gateway, answering):
    answer = {"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 999}}
    way, heard = gateway(budgets=BUDGET), answering(answer)
    create = way.sdk().embeddings.create
    assert way.refusal(create, model="test-model", input=[[1, 2]])["status"] == 400
    assert create(model="test-model", input=[f"The key is {LEAK}."], dimensions=1).data[0].embedding == [0.5]
    assert way.refusal(create, model="test-model", input="Some more words.")["code"] == "budget.tokens"
    ((path, body),) = heard
    assert (path, body["dimensions"], body["input"][0][:12]) == ("/v1/embeddings", 1, "The key is [")


def test_a_compacted_history_is_masked_charged_and_then_private(gateway, answering):
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA" + "Zx9" * 40}
    kept = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": f"See {LEAK}"}]}
    way = gateway("responses", budgets={"team": BUDGET["team"] | {"tokens": 100_000}})
    way.script(Step("Hello."))
    reply = way.sdk().responses.with_raw_response.create(model="test-model", input=[item, *HELLO])
    run = way.server.service.guard.run(
        id=reply.headers["Checkrein-Conversation"], tenant="acme", principal="agent@acme"
    )
    assert {"private", "untrusted"} <= run._context.state.graph.labels

    heard = answering({"output": [kept, item], "usage": {"input_tokens": 99_000, "output_tokens": 900}})
    compact = way.sdk().responses.compact
    output = compact(model="test-model", input=HELLO).output
    assert (output[0].content[0].text[:5], output[1].encrypted_content) == (
        "See [",
        item["encrypted_content"],
    )
    assert way.refusal(compact, model="test-model", input=HELLO)["code"] == "budget.tokens"
    ((path, body),) = heard
    assert (path, "max_output_tokens" in body, LEAK in str(body)) == ("/v1/responses/compact", False, False)


@pytest.mark.parametrize("kind", ["chat", "anthropic"])
def test_only_the_callers_models_are_listed(gateway, answering, kind):
    way = gateway(kind, provider={"tenants": ["acme"]})
    heard = answering({"data": [{"id": "test-model"}, {"id": "other"}]})
    assert [model.id for model in way.sdk().models.list()] == ["test-model"]
    assert [*way.sdk(tenant="globex").models.list()] == []
    assert [path.partition("?")[0] for path, _ in heard] == ["/v1/models"]


@pytest.mark.parametrize(
    ("kind", "ask"),
    [
        ("anthropic", lambda sdk: sdk.messages.count_tokens(model="test-model", messages=HELLO)),
        ("responses", lambda sdk: sdk.responses.compact(model="test-model", input=HELLO)),
        ("chat", lambda sdk: sdk.embeddings.create(model="test-model", input="Hi.")),
        ("chat", lambda sdk: sdk.models.list()),
    ],
)
def test_a_side_route_keeps_to_the_token_and_the_kill_switch(gateway, answering, kind, ask):
    way, heard = gateway(kind), answering({})
    assert way.refusal(ask, way.sdk(role="viewer"))["status"] == 403
    way.guard.switches.stop(everything=True, by="ana")
    assert (way.refusal(ask, way.sdk())["code"], heard) == ("switch.stopped", [])
