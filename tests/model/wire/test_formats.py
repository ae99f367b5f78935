import base64
import copy
import json

import pytest

from checkrein.model.wire.formats import FORMATS, read_definitions, read_message
from checkrein.model.wire.items import (
    Attachment,
    Call,
    Definition,
    Message,
    Request,
    Result,
    Usage,
    WireError,
)

MARK = "mira@example.org"
ENCODED, CLEAN = (base64.b64encode(text.encode()).decode() for text in (MARK, "[gone]"))
TEXT, ARGS = {"type": "text", "text": MARK}, json.dumps({"to": MARK})


def scrub(item, value):
    return json.loads(json.dumps(value).replace(MARK, "[gone]"))


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def parts(role, *parts):
    return {"role": role, "parts": list(parts)}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("openai_chat", {"role": "user", "name": MARK, "content": MARK, "novel": [{"id": MARK}]}),
        ("openai_chat", user(TEXT, {"type": "image_url", "image_url": {"url": f"https://a.example/{MARK}"}})),
        ("openai_chat", user({"type": "file", "file": {"file_data": f"data:text/csv;base64,{ENCODED}"}})),
        ("openai_chat", user({"type": "novel", "note": f"data:image/png;base64,AAAA {MARK}"})),
        ("openai_chat", {"role": "tool", "tool_call_id": "1", "content": [TEXT, TEXT]}),
        (
            "openai_chat",
            {"role": "assistant", "refusal": MARK, "function_call": {"name": "a", "arguments": ARGS}},
        ),
        (
            "openai_chat",
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": MARK, "arguments": ARGS}}]},
        ),
        (
            "openai_responses",
            user({"type": "input_text", "text": MARK}, {"type": "input_file", "filename": MARK}),
        ),
        ("openai_responses", {"type": "function_call", "call_id": "1", "name": "a", "arguments": ARGS}),
        ("openai_responses", {"type": "function_call_output", "call_id": "1", "output": MARK}),
        ("openai_responses", {"type": "reasoning", "summary": [TEXT]}),
        ("openai_responses", {"type": "web_search_call", "action": {"query": MARK}}),
        (
            "anthropic",
            user({**TEXT, "citations": [{"cited_text": MARK}]}, {"type": "thinking", "thinking": MARK}),
        ),
        (
            "anthropic",
            user({"type": "tool_result", "tool_use_id": "1", "content": [TEXT, {"type": "x", "y": MARK}]}),
        ),
        (
            "anthropic",
            user(
                {
                    "type": "document",
                    "source": {"type": "base64", "media_type": "text/plain", "data": ENCODED},
                }
            ),
        ),
        (
            "anthropic",
            user({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": MARK}}),
        ),
        (
            "anthropic",
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "a", "input": {"id": MARK}}],
            },
        ),
        (
            "google",
            parts("user", {"text": MARK}, {"inline_data": {"mime_type": "text/plain", "data": ENCODED}}),
        ),
        (
            "google",
            parts("model", {"text": MARK, "thought_signature": "c2ln"}, {"executable_code": {"code": MARK}}),
        ),
        ("google", parts("model", {"function_call": {"name": "a", "args": {"to": MARK}}})),
        ("google", parts("user", {"function_response": {"name": "a", "response": {"output": MARK}}})),
        ("google", parts("user", {"function_response": {"name": "a", "response": {"to": MARK, "n": 1}}})),
    ],
)
def test_rewrite_reaches_every_marker_and_changes_nothing_else(name, message):
    before = copy.deepcopy(message)
    expected = json.loads(json.dumps(message).replace(MARK, "[gone]").replace(ENCODED, CLEAN))
    assert FORMATS[name].rewrite(message, scrub) == expected
    assert message == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "openai_chat",
            user({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}),
        ),
        ("openai_chat", user({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}})),
        ("openai_responses", {"type": "reasoning", "summary": [TEXT], "encrypted_content": "c2ln"}),
        (
            "anthropic",
            {"role": "assistant", "content": [{"type": "thinking", "thinking": MARK, "signature": "c2ln"}]},
        ),
        ("google", parts("model", {"text": MARK, "thought": True, "thought_signature": "c2ln"})),
        ("google", parts("user", {"inline_data": {"mime_type": "image/png", "data": "AAAA"}})),
    ],
)
def test_rewrite_leaves_bytes_and_signed_thinking(name, message):
    assert FORMATS[name].rewrite(message, lambda item, value: "edited") == message


@pytest.mark.parametrize("data", ["not base64!", base64.b64encode("é".encode("utf-16")).decode()])
def test_an_unreadable_text_document_is_refused(data):
    with pytest.raises(WireError, match="UTF-8"):
        FORMATS["google"].rewrite(
            parts("user", {"inlineData": {"mimeType": "text/csv", "data": data}}), scrub
        )


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("option", ["tools", "system", "n", "logprobs", "previous_response_id"])
def test_options_that_bypass_the_checks_are_refused(name, option):
    with pytest.raises(WireError, match=f"`{option}` cannot"):
        FORMATS[name].body(Request("m", [], options={option: 2}))
    with pytest.raises(WireError, match=f"`({option}|extra_body)` cannot"):
        FORMATS[name].body(Request("m", [], options={"extra_body": {option: 2}}))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("google", {"http_options": {"base_url": "http://127.0.0.1:1"}}, "http_options"),
        ("google", {"httpOptions": {"baseUrl": "http://127.0.0.1:1"}}, "http_options"),
        ("openai_chat", {"extra_headers": {"HOST": "other.example"}}, "HOST"),
        ("openai_chat", {"extra_body": {"model": "other"}}, "model"),
        ("openai_chat", {"extra_body": {"preset": "@preset/other"}}, "preset"),
        (
            "openai_chat",
            {"extra_body": {"extra_body": {"google": {"cached_content": "a"}}}},
            "cached_content",
        ),
        ("openai_responses", {"extra_body": {"include": ["message.output_text.logprobs"]}}, "logprobs"),
        ("openai_responses", {"extra_body": {"max_output_tokens": None}}, "max_output_tokens"),
        ("anthropic", {"extra_body": {"system": None}}, "system"),
    ],
)
def test_no_option_redirects_a_request_or_undoes_the_guards_part(name, options, cause):
    with pytest.raises(WireError, match=f"`{cause}` cannot"):
        FORMATS[name].body(Request("m", [], options=options))


@pytest.mark.parametrize("name", ["openai_chat", "openai_responses", "anthropic"])
def test_unknown_options_pass(name):
    options = {"top_k": 3, "extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}
    assert FORMATS[name].body(Request("m", [], options=options)).items() >= options.items()


def test_anthropic_marks_the_static_prefix_without_touching_the_messages():
    messages = [{"role": "system", "content": [{"type": "text", "text": "A"}]}, user("B")]
    body = FORMATS["anthropic"].body(
        Request("m", messages, volatile="C", max_tokens=9, options={"max_tokens": 5})
    )
    assert body["system"] == [{"type": "text", "text": "A", "cache_control": {"type": "ephemeral"}}]
    assert (body["messages"], body["max_tokens"]) == ([user("B"), {"role": "user", "content": "C"}], 5)
    assert messages == [{"role": "system", "content": [{"type": "text", "text": "A"}]}, user("B")]


@pytest.mark.parametrize("name", ["anthropic", "google"])
@pytest.mark.parametrize(("leading", "role"), [(True, "system"), (False, "user")])
def test_late_system_messages_become_the_users(name, leading, role):
    format = FORMATS[name]
    assert format.normalize({"role": "developer", "content": "A"}, leading=leading) == format.text_message(
        role, "A"
    )


def test_sdk_objects_become_json():
    from google.genai import types

    content = types.Content(
        role="user", parts=[types.Part.from_bytes(data=MARK.encode(), mime_type="text/plain")]
    )
    assert read_message(FORMATS["google"].normalize(content, leading=False)) == [
        Attachment("inline_data", MARK)
    ]


def test_cached_and_reasoning_tokens_count():
    counts = {
        "input_tokens": 1,
        "cache_read_input_tokens": 2,
        "cache_creation_input_tokens": 4,
        "output_tokens": 3,
    }
    assert FORMATS["anthropic"].turn({"usage": counts}).usage == Usage(
        7, 3, {"cache_read_tokens": 2, "cache_write_tokens": 4}
    )
    counts = {"promptTokenCount": 7, "candidatesTokenCount": 1, "thoughtsTokenCount": 2}
    answer = {"usageMetadata": counts, "candidates": [{"finishReason": "STOP"}]}
    assert FORMATS["google"].turn(answer).usage == Usage(7, 3, {"output_reasoning_tokens": 2})


def test_repeated_call_ids_are_made_unique():
    call = {"id": "same", "function": {"name": "a", "arguments": "{}"}}
    turn = FORMATS["openai_chat"].turn({"choices": [{"message": {"tool_calls": [call, call]}}]})
    assert len({call.id for call in turn.calls}) == 2
    assert read_message(turn.messages[0]) == turn.calls


def test_any_format_reads_google():
    called = parts(
        "model",
        {"text": "Hm", "thought": True},
        {"text": "Ok"},
        {"functionCall": {"name": "a", "args": {"myKey": 1}}},
    )
    assert read_message(called) == [Message("assistant", "Ok"), Call(None, "a", {"myKey": 1})]
    failed = parts("user", {"functionResponse": {"name": "a", "response": {"error": "No"}}})
    assert read_message(failed) == [Result(None, "No", "a", failed=True)]
    tool = {
        "functionDeclarations": [{"name": "a", "parametersJsonSchema": {"type": "object"}}, {"name": "b"}]
    }
    assert read_definitions(tool) == [Definition("a", None, {"type": "object"}), Definition("b", None, None)]
    assert read_definitions({"googleSearch": {}}) == []
