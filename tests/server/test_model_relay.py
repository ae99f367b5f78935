"""What a client gets is what the provider sent, but for masks and withheld calls."""

import json

import pytest

from tests.providers import Step
from tests.providers import server as provider_server
from tests.server.test_model_gateway import ANA, FETCH, LEAK, TOOLS, every_way, gateway  # noqa: F401

PATHS = {"chat": "chat/completions", "responses": "responses", "anthropic": "messages"}
ASK = {"role": "user", "content": "Read the page and send it to ana@example.org."}
DONE = "[DONE]"


@pytest.fixture
def way_to(gateway):  # noqa: F811
    return gateway


def post(way, messages=(ASK,), **more):
    key = "input" if way.kind == "responses" else "messages"
    body = {"model": "test-model", key: [*messages], "stream": way.stream}
    body |= {"max_tokens": 99} if way.kind == "anthropic" else {}
    body |= {"stream_options": {"include_usage": True}} if way.kind == "chat" and way.stream else {}
    answer = way.server.client("agent").post(f"/v1/{PATHS[way.kind]}", json=body | more)
    if not (way.stream and answer.is_success):
        return [answer.json()]
    lines = [line[6:] for line in answer.text.splitlines() if line.startswith("data: ")]
    return [line if line == DONE else json.loads(line) for line in lines]


def answer_with(monkeypatch, way, events):
    format = provider_server._FORMATS[way.kind]
    monkeypatch.setattr(
        format, *(("events", lambda *_: events) if way.stream else ("whole", lambda *_: events[0]))
    )
    way.script(Step())


def scripted(way, step, novel):
    """The step's events, with a field that no format knows in each object that holds text or a call."""
    format = provider_server._FORMATS[way.kind]
    body = {"model": "test-model", "stream_options": {"include_usage": True}}
    events = [*format.events(step, 1, body)] if way.stream else [format.whole(step, 1, body)]

    def extended(fields):
        return fields | {"novel": novel} if {"id", "role", "text"} & fields.keys() else fields

    return json.loads(json.dumps(events), object_hook=extended)


@every_way
@pytest.mark.parametrize("novel", [{"note": "Kept as it is.", "n": [1, None]}, 7])
def test_with_nothing_to_mask_or_stop_the_client_gets_what_the_provider_sent(
    way_to, monkeypatch, kind, stream, novel
):
    way = way_to(kind, stream)
    events = scripted(
        way, Step("Some words come first. " * 20, [FETCH, ANA], thinking="The page first."), novel
    )
    answer_with(monkeypatch, way, events)
    assert post(way, top_k=3, client_metadata={"a": "b"}) == events
    assert (way.sent[0]["top_k"], way.sent[0]["client_metadata"]) == (3, {"a": "b"})


@every_way
def test_an_unknown_field_is_masked(way_to, monkeypatch, kind, stream):
    way = way_to(kind, stream)
    answer_with(monkeypatch, way, scripted(way, Step("Hello there.", [FETCH]), {"id": LEAK, LEAK: [LEAK]}))
    got = json.dumps(post(way))
    assert ("novel" in got, LEAK in got) == (True, False)


def chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


@pytest.mark.parametrize("field", ["novel", "reasoning"])
def test_a_secret_in_pieces_beside_the_text_is_not_delivered(way_to, monkeypatch, field):
    way, words = way_to("chat", stream=True), "Some words come first. " * 10
    pieces = [LEAK[n : n + 4] for n in range(0, len(LEAK), 4)]
    answer_with(monkeypatch, way, [*(chunk(content=words, **{field: piece}) for piece in pieces), DONE])
    deltas = [event["choices"][0]["delta"] for event in post(way)[:-1]]
    assert "".join(delta["content"] for delta in deltas) == words * len(pieces)
    assert "Q7" not in "".join(delta.get(field, "") for delta in deltas)


@every_way
def test_a_withheld_call_leaves_no_trace_and_no_gap(way_to, kind, stream):
    way = way_to(kind, stream)
    way.script(*[Step("Looking.", [("unlisted", {"a": "MARK"}), FETCH], thinking=LEAK)] * 2)
    assert "MARK" not in json.dumps(post(way))
    (talk := way.talk()).say("Read.")
    assert talk.calls == [FETCH]


@pytest.mark.parametrize(("kind", "key"), [("responses", "output"), ("anthropic", "content")])
def test_an_unknown_item_is_refused_by_name(way_to, monkeypatch, kind, key):
    way, item = way_to(kind), {"type": "novel_call", "command": "MARK"}
    answer_with(monkeypatch, way, [{key: [item]}])
    for messages in ([ASK], [ASK, item if kind == "responses" else {"role": "user", "content": [item]}]):
        (got,) = post(way, messages)
        assert "`novel_call`" in got["error"]["message"]
    assert len(way.sent) == 1


def test_namespaced_and_built_in_calls_are_held_to_manifests(way_to, monkeypatch):
    way = way_to(
        "responses", tools={**TOOLS, "crm.find": {"effect": "read"}, "apply_patch": {"effect": "write"}}
    )
    find, fetch = ({"type": "function", "name": name} for name in ("find", "fetch"))
    calls = [
        {"type": "function_call", "call_id": "a", "namespace": "crm", "name": "find", "arguments": "{}"},
        {"type": "apply_patch_call", "call_id": "b", "operation": {"type": "delete_file", "path": "a.txt"}},
        {"type": "function_call", "call_id": "c", "namespace": "crm", "name": "fetch", "arguments": "{}"},
        {"type": "local_shell_call", "call_id": "d", "action": {"command": ["ls"]}},
    ]
    answer_with(monkeypatch, way, [{"output": calls}])
    space, patch = {"type": "namespace", "name": "crm", "tools": [find, fetch]}, {"type": "apply_patch"}
    (got,) = post(way, tools=[space, patch, {"type": "local_shell"}])
    assert (got["output"], way.sent[0]["tools"]) == (calls[:2], [space | {"tools": [find]}, patch])


def test_a_compatible_servers_quirks_work(way_to, monkeypatch):
    way = way_to("chat", stream=True)
    said, call = (
        chunk(content=[{"type": "text", "text": "Hi."}]),
        {"index": 0, "id": "a", "function": {"name": "fetch"}},
    )
    answer_with(monkeypatch, way, [said, chunk(tool_calls=[call]), DONE])
    first, second, end = post(way, [{"role": "system", "content": "Be brief."}, ASK])
    assert (first, end) == (said, DONE)
    assert second["choices"][0]["delta"]["tool_calls"][0]["function"] == {"name": "fetch", "arguments": "{}"}
    assert [message["role"] for message in way.sent[0]["messages"]] == ["system", "user"]
    assert "max_completion_tokens" not in way.sent[0]


def test_empty_fields_that_a_server_fills_in_are_no_calls(way_to, monkeypatch):
    way, function = way_to("chat"), {"name": "fetch", "arguments": "{}"}
    call = {"id": "a", "type": "function", "function": function, "custom": {"name": "", "input": ""}}
    blank = {"function_call": {"name": "", "arguments": ""}, "audio": {"data": "", "expires_at": 0}}
    said = {"role": "assistant", "content": "", "tool_calls": [call], **blank}
    answer_with(monkeypatch, way, events := [{"choices": [{"index": 0, "message": said}]}])
    assert post(way) == events


@pytest.mark.parametrize(
    "cover", [{"extra_body": {"previous_response_id": False}}, {"previousResponseId": False}]
)
def test_a_second_spelling_does_not_hide_a_refused_option(way_to, cover):
    way = way_to("responses")
    (got,) = post(way, previous_response_id="resp_1", **cover)
    assert ("`previous_response_id`" in got["error"]["message"], way.sent) == (True, [])


@pytest.mark.parametrize("cover", [{"extra_body": {"max_tokens": 1}}, {"maxTokens": 1}])
def test_a_second_spelling_does_not_lower_what_is_reserved(way_to, cover):
    way = way_to(budgets={"team": {"per": "tenant", "every": "day", "tokens": 9000}})
    assert post(way, max_tokens=10_000, **cover)[0]["error"]["code"].startswith("budget.")
    way.script(Step("Hi."))
    post(way, **cover)
    assert way.sent[0]["max_completion_tokens"] == 4096


def test_tools_that_a_search_has_loaded_are_held_to_manifests(way_to):
    way, tools = way_to("responses"), [{"type": "function", "name": name} for name in ("fetch", "unlisted")]
    way.script(Step("Found."))
    post(way, [ASK, {"type": "tool_search_output", "execution": "server", "tools": tools}])
    assert way.sent[0]["input"][-1]["tools"] == tools[:1]


def test_a_budget_limits_the_output(way_to):
    way = way_to(budgets={"team": {"per": "tenant", "every": "day", "tokens": 9000}})
    way.script(Step("Hi."))
    post(way)
    assert way.sent[0]["max_completion_tokens"] == 4096


def test_a_paused_turn_is_delivered(way_to, monkeypatch):
    way, search = (
        way_to("anthropic"),
        {"type": "server_tool_use", "id": "a", "name": "web_search", "input": {}},
    )
    answer_with(monkeypatch, way, events := [{"content": [search], "stop_reason": "pause_turn"}])
    assert post(way) == events


@pytest.mark.parametrize("kind", PATHS)
def test_the_text_of_an_option_is_masked(way_to, kind):
    way = way_to(kind)
    way.script(Step("Hi."))
    post(way, prediction={"type": "content", "content": f"id = {LEAK}"}, novel=[LEAK])
    assert way.sent[0]["prediction"]["content"].startswith("id = ")
    assert LEAK not in json.dumps(way.sent)


def test_a_thread_that_the_provider_keeps_is_refused(way_to):
    way = way_to("anthropic")
    (got,) = post(way, thread={"type": "continue", "previous_message_id": "msg_1"})
    assert "`thread`" in got["error"]["message"]
    assert way.sent == []


@pytest.mark.parametrize("in_compaction", [False, True])
def test_a_hosted_tool_that_a_message_defines_needs_a_manifest(way_to, in_compaction):
    way, search = way_to("anthropic"), {"type": "web_search_20250305", "name": "web_search"}
    block = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": search}}
    block = {"type": "compaction", "content": "So far.", "tool_changes": [block]} if in_compaction else block
    (got,) = post(way, [{"role": "assistant" if in_compaction else "system", "content": [block]}, ASK])
    assert "`web_search`" in got["error"]["message"]
    assert way.sent == []


@pytest.mark.parametrize("mark", [{"execution": "server"}, {"environment": {"type": "container_auto"}}])
def test_a_function_call_cannot_pass_for_the_providers_own(way_to, monkeypatch, mark):
    way = way_to("responses")
    call = {"type": "function_call", "call_id": "a", "name": "unlisted", "arguments": "{}"}
    answer_with(monkeypatch, way, [{"output": [call | mark]}])
    (got,) = post(way)
    assert got["error"]["code"] == "manifest.unknown_tool"
