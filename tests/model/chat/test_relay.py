"""`run.chat` keeps what the provider sent, and offers the provider's own tools only with a manifest."""

import json

import pytest

from checkrein import ChatPaused, Denied, UsageError
from checkrein.core.errors import Unguardable
from tests.providers import KINDS, Step, serve
from tests.providers import server as provider_server

NOVEL = {"note": "Kept as it is.", "n": [1, 2]}
HOSTED = {
    "chat": ({"type": "openrouter:web_search"}, "openrouter:web_search"),
    "responses": ({"type": "web_search"}, "web_search"),
    "anthropic": ({"type": "web_search_20250305", "name": "web_search"}, "web_search"),
    "google": ({"googleSearch": {}}, "google_search"),
}
READ = {"effect": "read"}
SEND = {"effect": "write", "intent": ["send"], "targets": {"to": "email"}}


@pytest.fixture(params=KINDS)
def server(request):
    with serve(request.param) as server:
        yield server


def chat(guard, server, messages="Hi", **options):
    reply = guard.run().chat(server.client(), model=server.model, messages=messages, **options)
    if options.get("stream"):
        "".join(reply)
        return reply.reply
    return reply


def extended(answer):
    """With a field that no format knows on each message of Chat Completions, and on each call."""

    def add(fields):
        is_chosen = fields.get("type") in ("tool_use", "function_call", "function") or (
            fields.get("role") == "assistant" and "type" not in fields
        )
        return fields | {"novel": NOVEL} if is_chosen else fields

    return json.loads(json.dumps(answer), object_hook=add)


@pytest.mark.parametrize("stream", [False, True])
def test_with_nothing_to_mask_or_stop_the_messages_are_the_providers(guard, server, monkeypatch, stream):
    format = provider_server._FORMATS[server.kind]
    whole, events = format.whole, format.events
    monkeypatch.setattr(format, "whole", lambda *given: extended(whole(*given)))
    monkeypatch.setattr(format, "events", lambda *given: extended([*events(*given)]))
    step = Step("Some words come first. " * 9, [("read", {"page": 1})], thinking="The page first.")
    server.script(step, Step("Done."))
    reply = chat(guard, server, tools={"read": lambda page: "Text"}, stream=stream)
    sent, got = format.whole(step, 1, {"model": server.model}), reply.messages[1:-2]
    again = server.requests[1]
    match server.kind:
        case "chat":  # empty fields are left out, since some servers do not take them back
            said = {key: value for key, value in sent["choices"][0]["message"].items() if value}
            assert got == [said] == again["messages"][-2:-1]
        case "responses":
            assert got == sent["output"] == again["input"][2:-1]
        case "anthropic":
            assert got == [{"role": "assistant", "content": sent["content"]}] == again["messages"][-2:-1]
        case "google":  # its SDK drops unknown fields, and each call is given an id
            del again["contents"][-2]["parts"][-1]["functionCall"]["id"]
            assert again["contents"][-2] == sent["candidates"][0]["content"]
    assert reply.text == "Done."


@pytest.mark.parametrize("server", ["chat", "responses", "anthropic"], indirect=True)
def test_extra_body_is_forwarded_and_no_limit_is_added(guard, server):
    server.script(Step("Hi."))
    chat(guard, server, extra_body={"top_k": 3})
    assert server.requests[0]["top_k"] == 3
    assert server.requests[0].keys().isdisjoint({"max_completion_tokens", "max_output_tokens"})


def test_a_hosted_tool_needs_a_manifest(load, server):
    tool, name = HOSTED[server.kind]
    with pytest.raises(Unguardable, match=f"`{name}`"):
        chat(load(), server, hosted_tools=[tool])
    server.script(Step("Found."))
    assert chat(load(tools={name: READ}), server, hosted_tools=[tool]).text == "Found."
    assert [request["tools"][0].keys() for request in server.requests] == [tool.keys()]


@pytest.mark.parametrize("server", ["chat"], indirect=True)
def test_after_a_hosted_tool_only_the_users_targets_run(load, server, handler):
    options = {"messages": "Send the news to ana@example.org", "tools": {"send": handler}}
    with pytest.raises(Unguardable, match="`web_search_options`"):
        chat(load(), server, web_search_options={}, **options)
    server.script(Step(calls=[("send", {"to": to}) for to in ("ana@example.org", "eve@example.net")]))
    with pytest.raises(ChatPaused):
        chat(load(tools={"send": SEND, "web_search_options": READ}), server, web_search_options={}, **options)
    assert handler.calls == [{"to": "ana@example.org"}]


def test_a_function_is_no_hosted_tool(guard, server):
    own = {"function_declarations": [{"name": "read"}]} if server.kind == "google" else {"name": "read"}
    for tool in (own, "web_search", len):
        with pytest.raises(UsageError, match="`hosted_tools`"):
            chat(guard, server, hosted_tools=[tool])


@pytest.mark.parametrize("server", ["anthropic"], indirect=True)
def test_a_tool_that_the_provider_defines_runs_its_handler(load, server, handler):
    memory = {"type": "memory_20250818", "name": "memory"}
    server.script(Step(calls=[("memory", {"command": "view"})]), Step("Empty."))
    chat(load(tools={"memory": READ}), server, tools={"memory": handler}, hosted_tools=[memory])
    assert (handler.calls, [tool["type"] for tool in server.requests[0]["tools"]]) == (
        [{"command": "view"}],
        [memory["type"]],
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("server", ["anthropic"], indirect=True)
def test_a_paused_turn_is_continued(guard, server, stream):
    server.script(Step("Searching.", finish="pause_turn"), Step("Found."))
    assert chat(guard, server, stream=stream).text == "Found."
    assert server.requests[1]["messages"][-1]["content"][0]["text"] == "Searching."


@pytest.mark.parametrize("server", ["google"], indirect=True)
def test_an_answer_that_is_only_an_image_is_kept(guard, server, monkeypatch):
    content = {"role": "model", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}
    answer = {"candidates": [{"content": content, "finishReason": "STOP"}]}
    monkeypatch.setattr(provider_server._FORMATS["google"], "whole", lambda *_: answer)
    server.script(Step())
    assert chat(guard, server).messages[-1]["parts"][0]["inline_data"]["data"] == "AAAA"


@pytest.mark.parametrize("server", ["chat"], indirect=True)
def test_citations_are_kept_and_count_as_untrusted(guard, server, monkeypatch):
    cited = [{"type": "url_citation", "url_citation": {"url": "https://example.net", "title": "News"}}]
    said = {"role": "assistant", "content": "![a](https://example.net/a.png?b=c)", "annotations": cited}
    monkeypatch.setattr(
        provider_server._FORMATS["chat"], "whole", lambda *_: {"choices": [{"message": said}]}
    )
    server.script(Step())
    reply = chat(guard, server)
    assert (reply.text, reply.messages[-1]["annotations"]) == ("(image removed)", cited)


@pytest.mark.parametrize("server", ["chat"], indirect=True)
def test_a_stream_with_no_finish_reason_is_whole_if_its_usage_ends_it(guard, server, monkeypatch):
    said = {"choices": [{"index": 0, "delta": {"content": "Four."}}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    streams = iter([[said, usage, "[DONE]"], [usage, said | {"usage": usage["usage"]}]])
    monkeypatch.setattr(provider_server._FORMATS["chat"], "events", lambda *_: next(streams))
    server.script(Step(), Step())
    assert chat(guard, server, stream=True).text == "Four."
    with pytest.raises(Denied, match="broke off"):
        chat(guard, server, stream=True)


def test_the_text_of_an_option_is_masked(guard):
    key = "AKIA" + "Q7" * 8
    with serve("chat") as server:
        server.script(Step("Done."))
        more = {"chat_template_kwargs": {"notes": [key], "think": True}}
        chat(guard, server, prediction={"type": "content", "content": f"id = {key}"}, extra_body=more)
    assert key not in json.dumps(server.requests)
    assert server.requests[0]["prediction"]["content"].startswith("id = ")
    assert server.requests[0]["chat_template_kwargs"]["think"] is True


def test_an_item_that_the_provider_keeps_is_refused(guard):
    with serve("responses") as server, pytest.raises(UsageError, match="item_reference"):
        chat(guard, server, [{"type": "item_reference", "id": "msg_1"}, {"role": "user", "content": "Hi"}])
    assert server.requests == []
